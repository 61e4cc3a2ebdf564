//! Gridmoot's vocabulary: jobs, resources, summaries, sync messages and errors.
//! The `client` feature adds a typed client for the REST API.

pub mod accounting;
pub mod admin;
pub mod array;
pub mod audit;
#[cfg(feature = "client")]
pub mod client;
pub mod cluster;
pub mod ending;
pub mod explain;
pub mod files;
#[cfg(test)]
mod fuzz;
pub mod id;
pub mod job;
pub mod json;
pub mod limits;
pub mod name;
pub mod problem;
pub mod script;
pub mod share;
pub mod site;
pub mod spec;
pub mod summary;
pub mod sync;
pub mod tally;
pub mod units;
pub mod workflow;

/// A moment on the scheduling clock, in whole seconds: Unix time in the services, virtual time in the simulator.
pub type Time = i64;

/// A length of time on the scheduling clock.
pub type Seconds = i64;

/// A wall-clock moment, as stored and shown.
pub type Timestamp = chrono::DateTime<chrono::Utc>;
