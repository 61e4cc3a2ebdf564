//! The meta-broker: the REST API, its store, and the loop round `MetaCore`.
//!
//! `routes` answers requests, asking `auth` who calls. It reads through `store`, changes sites, VOs and tokens
//! through `registry`, and leaves every change of a job to `engine`, which `failover` runs in one process at a time.
//! `dashboard` shows the same data as pages.

mod app;
mod arrays;
mod auth;
mod comparison;
mod config;
mod dashboard;
mod engine;
mod failover;
mod files;
mod jobs;
mod metrics;
mod peering;
mod registry;
mod retention;
mod routes;
mod service;
mod store;
mod tes;
mod watchers;
mod workflows;

pub use self::comparison::{Score, Simulator};
pub use self::config::{Config, Limits, PeerConfig, Retention};
pub use self::files::FilesConfig;
pub use self::service::{ADMIN_TOKEN_FILE, start};
pub use self::workflows::WorkflowSettings;
