//! Every Gridmoot scheduling decision, as pure code.

pub mod aggregation;
mod array;
pub mod backfill;
pub mod cluster;
pub mod fit;
mod job;
pub mod meta;
mod misfit;
pub mod prediction;
pub mod selection;
pub mod site;
pub mod timeline;
pub mod workflow;

pub use job::{Job, Placing, Steer};
