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

/// The engine without HTTP or PostgreSQL, for the fault simulation.
#[doc(hidden)]
pub mod parts {
    pub use crate::engine::{Host, calls};
    pub use crate::failover::relay::Relay;
    pub use crate::peering::Peers;
    pub use crate::store::attempts::Attempt;
    pub use crate::store::batch::{Batch, Ended, JobChange};
    pub use crate::store::jobs::Description;
    pub use crate::store::peering::{Guest, Letter, Position};
    pub use crate::store::records::{PeerPost, Records, Tasks};
    pub use crate::store::sites::{Contact, Registration};
    pub use crate::store::submissions::NewJob;
    pub use crate::store::workflows::{Layout, NewTask, NewWorkflow};
}

pub use self::comparison::{Score, Simulator};
pub use self::config::{Config, Limits, PeerConfig, Retention};
pub use self::dashboard::endpoints as dashboard_endpoints;
pub use self::files::FilesConfig;
pub use self::service::{ADMIN_TOKEN_FILE, start};
pub use self::workflows::WorkflowSettings;
