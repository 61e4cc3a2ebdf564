//! What runs on compute nodes: the job runner, the files it shares with its site broker, and the executor that
//! keeps runners going for the built-in scheduler.

pub mod account;
pub mod executor;
pub mod hardware;
mod processes;
pub mod runner;
pub mod spool;
