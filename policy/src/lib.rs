//! Every Gridmoot scheduling decision, as pure code.

pub mod backfill;
pub mod prediction;
pub mod timeline;
