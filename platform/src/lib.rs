//! What Gridmoot's services share: PostgreSQL, HTTP set-up, files of settings and secrets, and telemetry.

pub mod config;
pub mod database;
pub mod http;
pub mod objects;
pub mod outside;
pub mod secret;
pub mod service;
pub mod state_dir;
pub mod telemetry;
mod tls;
