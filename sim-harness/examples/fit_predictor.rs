//! Fits the weights of the `auto` predictor to traces, and prints them:
//! `cargo run --release --example fit_predictor TRACE... > weights.json`.

use std::path::Path;

use gridmoot_policy::backfill::Backfilling;
use gridmoot_policy::prediction::{Lessons, Prediction};
use gridmoot_sim_harness::replay::Replay;
use gridmoot_sim_harness::trace::{Trace, TraceError};

/// A longer trace is sampled, so that it does not outweigh the others.
const JOBS_PER_TRACE: f64 = 70_000.0;

fn main() -> Result<(), TraceError> {
    let mut lessons = Lessons::default();
    for path in std::env::args_os().skip(1) {
        let trace = Trace::read(Path::new(&path))?;
        lessons.begin_trace(JOBS_PER_TRACE / trace.jobs.len() as f64);
        let replay = Replay { cpus: trace.cpus(), policy: Backfilling::Predictive, predictor: Prediction::Auto };
        replay.run_with(&trace.jobs, &mut lessons);
    }
    print!("{}", lessons.fit());
    Ok(())
}
