//! What runs on compute nodes: the job runner, the files it shares with its site broker, the executor that keeps
//! runners going for the built-in scheduler, and the agent that joins a machine to it.

pub mod account;
pub mod affinity;
pub mod agent;
pub mod executor;
pub mod gpus;
pub mod hardware;
pub mod image;
mod processes;
pub mod runner;
pub mod spool;
pub mod staging;
