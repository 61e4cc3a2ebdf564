//! How well a schedule served its jobs.

mod curves;
mod spread;

pub use curves::{Curve, Curves};
use gridmoot_api::{Seconds, Time};
use serde::Serialize;
pub use spread::{Spread, jain_index};

/// Runs shorter than this count as this long, so that they do not swamp a mean slowdown.
const SLOWDOWN_THRESHOLD: Seconds = 10;

/// What became of one job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outcome {
    pub submit: Time,
    pub start: Time,
    pub run: Seconds,
    pub cpus: u32,
}

impl Outcome {
    pub fn wait(&self) -> Seconds {
        self.start - self.submit
    }

    pub fn end(&self) -> Time {
        self.start + self.run
    }

    /// Bounded slowdown.
    pub fn bsld(&self) -> f64 {
        ((self.wait() + self.run) as f64 / self.run.max(SLOWDOWN_THRESHOLD) as f64).max(1.0)
    }
}

/// Figures over a set of jobs, with no warm-up cut. All are 0 for no jobs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Metrics {
    pub jobs: usize,
    pub mean_bsld: f64,
    pub p95_bsld: f64,
    pub mean_wait_s: f64,
    pub median_wait_s: Seconds,
    pub p95_wait_s: Seconds,
    pub max_wait_s: Seconds,
}

impl Metrics {
    pub fn of(outcomes: impl IntoIterator<Item = Outcome>) -> Self {
        let (mut waits, mut slowdowns): (Vec<_>, Vec<_>) =
            outcomes.into_iter().map(|outcome| (outcome.wait(), outcome.bsld())).unzip();
        let Some(&max_wait_s) = waits.iter().max() else { return Self::default() };
        let rank = |percent: usize| (slowdowns.len() * percent).div_ceil(100) - 1;
        let (median, p95) = (rank(50), rank(95));
        Self {
            jobs: waits.len(),
            mean_bsld: mean(slowdowns.iter().copied()),
            mean_wait_s: mean(waits.iter().map(|wait| *wait as f64)),
            p95_bsld: *slowdowns.select_nth_unstable_by(p95, f64::total_cmp).1,
            median_wait_s: *waits.select_nth_unstable(median).1,
            p95_wait_s: *waits.select_nth_unstable(p95).1,
            max_wait_s,
        }
    }
}

/// The arithmetic mean; 0 of nothing.
pub fn mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let (sum, count) = values.into_iter().fold((0.0, 0usize), |(sum, count), value| (sum + value, count + 1));
    sum / count.max(1) as f64
}

/// The share of `cpus` that was busy, from the first submission to the last end.
pub fn utilization(outcomes: impl IntoIterator<Item = Outcome>, cpus: u64) -> f64 {
    let (mut first, mut last, mut work) = (Time::MAX, Time::MIN, 0.0);
    for outcome in outcomes {
        (first, last) = (first.min(outcome.submit), last.max(outcome.end()));
        work += outcome.run as f64 * f64::from(outcome.cpus);
    }
    work / (last.saturating_sub(first).max(1) as f64 * cpus.max(1) as f64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_runs_are_bounded_and_nothing_is_below_one() {
        let outcomes = [(0, 5), (95, 5), (100, 100)].map(|(start, run)| Outcome { submit: 0, start, run, cpus: 2 });
        assert_eq!(outcomes.map(|outcome| outcome.bsld()), [1.0, 10.0, 2.0]);
        let metrics = Metrics::of(outcomes);
        assert_eq!((metrics.mean_bsld, metrics.mean_wait_s), (13.0 / 3.0, 65.0));
        assert_eq!((metrics.median_wait_s, metrics.p95_wait_s, metrics.p95_bsld), (95, 100, 10.0));
        assert_eq!(utilization(outcomes, 2), 0.55);
        assert_eq!(Metrics::of([]), Metrics::default());
    }
}
