//! The commands that run until they are stopped.

pub mod comparison;
pub mod meta;
pub mod node;
pub mod runner;
pub mod site;

use anyhow::Result;
use gridmoot_platform::service::{Service, termination};
use gridmoot_platform::telemetry;
use tracing::level_filters::LevelFilter;

/// Sets telemetry up, starts a service, and runs it until SIGTERM or SIGINT. `name` is its name in traces.
pub fn run(name: &'static str, start: impl Future<Output = Result<Service>>) -> Result<()> {
    let _telemetry = telemetry::init(name, LevelFilter::INFO)?;
    tokio::runtime::Runtime::new()?.block_on(async {
        let mut signal = std::pin::pin!(termination()?);
        tokio::select! {
            service = start => service?.run_until(signal).await,
            () = &mut signal => Ok(()),
        }
    })
}
