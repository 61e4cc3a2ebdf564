//! Expectations of a running service. The meta-broker's own tests use this file too.

use std::time::{Duration, Instant};

use gridmoot_api::client::ClientError;
use gridmoot_api::problem::Problem;

/// Far above any honest wait, so that a loaded machine fails no test.
const DEADLINE: Duration = Duration::from_secs(180);

/// Polls until `probe` gives a value.
pub async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = probe().await {
            return value;
        }
        assert!(start.elapsed() < DEADLINE, "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(40)).await;
    }
}

/// The problem document of a call that must be refused.
#[track_caller]
pub fn refusal<T>(answer: Result<T, ClientError>) -> Problem {
    match answer {
        Err(ClientError::Refused(problem)) => problem,
        Err(error) => panic!("expected a refusal, but: {error:?}"),
        Ok(_) => panic!("expected a refusal, but the call succeeded"),
    }
}
