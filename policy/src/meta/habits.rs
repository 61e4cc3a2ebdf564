//! The time scales of jobs: how much a user's next job minds waiting, and how long CPUs tend to stay taken.
//!
//! A second's wait adds one over its run time to a job's slowdown. The mean of that is ruled by the chance of a very
//! short run, such as a crash, which a prediction of the likely run time does not show.

use std::collections::VecDeque;

use gridmoot_api::spec::Resources;
use gridmoot_api::{Seconds, Time};

use super::health::Fading;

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
/// The typical run before any has ended, and the half-life of those that have.
const ASSUMED_RUN_S: Seconds = 3600;
const RUN_HALF_LIFE: Seconds = 7 * 86_400;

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

/// The mean of recent runs, each weighted by its length, so that a flood of tiny jobs counts for little.
#[derive(Default)]
pub struct TypicalRun {
    seconds: Fading,
    squares: Fading,
    mean: Option<Seconds>,
}

impl TypicalRun {
    pub fn learn(&mut self, at: Time, run: Seconds) {
        let run = run.max(1) as f64;
        let mean = self.squares.add(at, RUN_HALF_LIFE, run * run) / self.seconds.add(at, RUN_HALF_LIFE, run);
        self.mean = Some(mean as Seconds);
    }

    pub fn get(&self) -> Seconds {
        self.mean.unwrap_or(ASSUMED_RUN_S)
    }
}
