//! What every policy promises, and what sets each apart.

use proptest::test_runner::{Config, RngSeed};

use super::*;

/// The same cases on every run.
pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// Ten CPUs, of which six are busy until 100, and these (CPUs, walltime) waiting under keys from 1.
fn busy_queue(policy: Backfilling, jobs: &[(i64, Seconds)]) -> Queue<usize> {
    let mut queue = Queue::new(policy, Amount::cpus(10));
    queue.started(0, Request::new(Amount::cpus(6), 0, 100), 0);
    for (index, &(cpus, walltime)) in jobs.iter().enumerate() {
        queue.submit(index + 1, Request::new(Amount::cpus(cpus), 0, walltime));
    }
    queue
}

#[test]
fn easy_backfills_before_the_shadow_or_within_the_extra_cpus() {
    let jobs = [(9, 50), (2, 101), (1, 500), (1, 500), (2, 100)];
    assert_eq!(busy_queue(Backfilling::Easy, &jobs).pass(0), [3, 5]);
    assert!(busy_queue(Backfilling::Fcfs, &jobs).pass(0).is_empty());
}
