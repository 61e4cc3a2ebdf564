//! One file for each page, or for a list and its entries.

pub mod job;
pub mod jobs;
pub mod log;
pub mod overview;
pub mod policies;
pub mod predictions;
pub mod reference;
pub mod sites;
pub mod usage;
pub mod workflows;

/// The entries on one page of a list.
const PAGE: u32 = 50;
