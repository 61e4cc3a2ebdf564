//! The Gridmoot simulator: traces, virtual time and reports round the production policies.

pub mod cluster;
pub mod export;
pub mod federation;
#[cfg(test)]
mod fuzz;
pub mod generator;
pub mod metrics;
pub mod replay;
pub mod report;
pub mod scenario;
pub mod study;
pub mod trace;
pub mod workflow;

/// A folder of the real workloads that some tests need, if they are at hand.
#[cfg(test)]
fn test_data(folder: &str) -> Option<std::path::PathBuf> {
    let root = std::env::var_os("GRIDMOOT_TEST_DATA").or_else(|| {
        eprintln!("skipped: GRIDMOOT_TEST_DATA is not set");
        None
    })?;
    Some(std::path::Path::new(&root).join(folder))
}
