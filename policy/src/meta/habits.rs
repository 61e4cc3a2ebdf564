//! How much a user's next job minds waiting.
//!
//! A second's wait adds one over its run time to a job's slowdown. The mean of that is ruled by the chance of a very
//! short run, such as a crash, which a prediction of the likely run time does not show.

use std::collections::VecDeque;

use gridmoot_api::Seconds;
use gridmoot_api::spec::Resources;

/// Runs remembered for each user.
const MEMORY: usize = 24;
/// Each run counts this much of the next.
const RECENCY: f64 = 0.85;
/// A run of another width, or of another walltime, counts this much of one that is the same.
const UNLIKE: f64 = 0.25;
/// A job of which nothing is known counts as one run of this length, with this weight.
const PRIOR: (f64, f64) = (200.0, 0.1);
/// Slowdown counts no run as shorter.
const LEAST_RUN_S: f64 = 10.0;

/// A user's last runs, newest first: CPUs, walltime, and one over the run time.
#[derive(Default)]
pub struct Habits(VecDeque<(u32, u32, f32)>);

impl Habits {
    pub fn learn(&mut self, asked: &Resources, run: Seconds) {
        self.0.truncate(MEMORY - 1);
        self.0.push_front((asked.total_cpus(), asked.walltime_s, (run as f64).max(LEAST_RUN_S).recip() as f32));
    }

    /// The wait that is expected to add 1 to the job's slowdown.
    pub fn tolerance(&self, asked: &Resources) -> f64 {
        let likeness = |same: bool| if same { 1.0 } else { UNLIKE };
        let (mut sum, mut weights, mut recency) = (PRIOR.1 / PRIOR.0, PRIOR.1, 1.0);
        for &(cpus, walltime_s, rate) in &self.0 {
            let weight = recency * likeness(cpus == asked.total_cpus()) * likeness(walltime_s == asked.walltime_s);
            (sum, weights, recency) = (sum + weight * f64::from(rate), weights + weight, recency * RECENCY);
        }
        (weights / sum).min(f64::from(asked.walltime_s).max(LEAST_RUN_S))
    }
}
