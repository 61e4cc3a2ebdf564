//! An upper bound on a job's wait, after Nurmi, Brevik and Wolski's QBETS: an order statistic of the recent waits
//! of like jobs, which assumes nothing of their distribution.

use std::collections::VecDeque;
use std::sync::LazyLock;

use gridmoot_api::Seconds;
use rustc_hash::FxHashMap;

use super::memory::remember;

const QUANTILE: f64 = 0.95;
const CONFIDENCE: f64 = 0.95;
const HISTORY: usize = 1000;

/// For each n, the least k with BinomialCDF(k - 1; n, quantile) >= confidence. There is none below n = 59.
static RANKS: LazyLock<Vec<Option<usize>>> = LazyLock::new(|| (0..=HISTORY).map(rank).collect());

/// The waits of started jobs, by rough size.
#[derive(Default)]
pub struct WaitBounds {
    by_size: FxHashMap<(u32, u32), VecDeque<Seconds>>,
    all: VecDeque<Seconds>,
}

impl WaitBounds {
    /// Takes in a job that has just started.
    pub fn record(&mut self, cpus: u32, walltime: Seconds, wait: Seconds) {
        remember(self.by_size.entry(size(cpus, walltime)).or_default(), wait, HISTORY);
        remember(&mut self.all, wait, HISTORY);
    }

    /// The wait that 95% of such jobs stay within, with 95% confidence; `None` until 59 jobs have started.
    pub fn bound(&self, cpus: u32, walltime: Seconds) -> Option<Seconds> {
        let like = self.by_size.get(&size(cpus, walltime));
        // Too few like jobs for a bound of their own can still show that the general one is too low.
        let worst_like = || like.and_then(|waits| waits.iter().max().copied()).unwrap_or(0);
        like.and_then(bound).or_else(|| Some(bound(&self.all)?.max(worst_like())))
    }
}

/// The greater of the bounds from the whole history and from its latest part, so that it rises at once and falls slowly.
fn bound(waits: &VecDeque<Seconds>) -> Option<Seconds> {
    let of_latest = |count: usize| {
        let mut latest: Vec<_> = waits.iter().take(count).copied().collect();
        let rank = RANKS[latest.len()]?;
        Some(*latest.select_nth_unstable(rank - 1).1)
    };
    of_latest(HISTORY).max(of_latest(59))
}

fn size(cpus: u32, walltime: Seconds) -> (u32, u32) {
    (cpus.max(1).ilog(4), walltime.max(1).ilog(8))
}

fn rank(n: usize) -> Option<usize> {
    // Summed down from P(X = n), as the terms near 0 underflow.
    let (mut term, mut tail) = (QUANTILE.powi(n as i32), 0.0);
    let is_confident = |&k: &usize| {
        tail += term;
        term *= k as f64 / (n - k + 1) as f64 * (1.0 - QUANTILE) / QUANTILE;
        tail <= 1.0 - CONFIDENCE
    };
    (1..=n).rev().take_while(is_confident).last()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_are_those_of_the_tables_of_tolerance_limits() {
        assert_eq!([58, 59, 92, 93, 124].map(rank), [None, Some(59), Some(92), Some(92), Some(122)]);
    }

    #[test]
    fn like_jobs_set_the_bound_once_there_are_enough() {
        let mut bounds = WaitBounds::default();
        (1..=58).for_each(|wait| bounds.record(1, 600, wait));
        assert_eq!(bounds.bound(1, 600), None);
        bounds.record(1, 600, 59);
        bounds.record(512, 600, 9000);
        assert_eq!([1, 512].map(|cpus| bounds.bound(cpus, 600)), [Some(59), Some(9000)]);
    }
}
