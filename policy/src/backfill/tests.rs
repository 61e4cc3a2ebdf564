//! What every policy promises, and what sets each apart.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::timeline::Span;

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
fn each_policy_lets_its_own_jobs_overtake() {
    let jobs = [(8, 50), (10, 50), (2, 500), (2, 100), (2, 60), (2, 30)];
    for (policy, expected) in [
        (Backfilling::Fcfs, &[][..]),
        (Backfilling::Easy, &[3, 4]),
        (Backfilling::Conservative, &[4, 5]),
        (Backfilling::Sjbf, &[6, 5]),
        (Backfilling::Predictive, &[6, 5]),
    ] {
        assert_eq!(busy_queue(policy, &jobs).pass(0), expected, "{policy}");
    }
    assert_eq!(busy_queue(Backfilling::JobRank, &[(10, 50), (4, 500)]).pass(0), [2]);
}

#[test]
fn a_job_that_outlives_its_prediction_falls_back_to_its_walltime_and_then_to_a_grace() {
    let mut queue = Queue::new(Backfilling::EasyPlusPlus, Amount::cpus(1));
    queue.submit(0, Request { predicted: 10, ..Request::new(Amount::cpus(1), 0, 100) });
    queue.pass(0);
    let starts = [5, 10, 100, 150].map(|now| queue.expected_start(now, Amount::cpus(1), 1));
    assert_eq!(starts, [10, 100, 110, 200].map(Some));
}

#[test]
fn a_vetoed_head_is_overtaken_only_until_the_cluster_drains() {
    let mut queue = busy_queue(Backfilling::Easy, &[(2, 50), (1, 101), (1, 100)]);
    queue.pass_with(0, |key, _| *key != 1);
    assert_eq!([1, 2, 3].map(|key| queue.is_waiting(&key)), [true, true, false]);
}

#[test]
fn a_job_too_large_for_the_nodes_that_are_up_holds_nobody_back() {
    for &policy in Backfilling::VARIANTS {
        let mut queue = busy_queue(policy, &[(10, 50), (2, 500)]);
        queue.set_capacity(Amount::cpus(8));
        assert_eq!(queue.pass(0), [2], "{policy}");
        queue.set_capacity(Amount::cpus(10));
        queue.remove(&0).and(queue.remove(&2)).unwrap();
        assert_eq!(queue.pass(1), [1], "{policy}");
    }
}

#[test]
fn a_newcomer_is_expected_in_a_gap_or_behind_the_queue() {
    let mut queue = busy_queue(Backfilling::Easy, &[(10, 50); 1000]);
    let starts = [(4, 100), (4, 101), (11, 1)].map(|(cpus, time)| queue.expected_start(0, Amount::cpus(cpus), time));
    assert_eq!(starts, [Some(0), Some(100 + 50 * 1000), None]);
}

/// When a job for all 8 CPUs starts, amid an endless stream of narrow ones that are each predicted to take a second.
fn start_amid_a_stream(run: Seconds) -> Time {
    let narrow = |at| Request { predicted: 1, ..Request::new(Amount::cpus(1), at, 2 * run) };
    let mut jobs: Vec<_> = (0..400).map(|step| (narrow(step * run / 4), run)).collect();
    jobs.insert(1, (Request::new(Amount::cpus(8), 1, 3600), 1));
    schedule(Queue::new(Backfilling::Predictive, Amount::cpus(8)), &jobs, |_, _| {})[&1].start
}

#[test]
fn predictive_starves_no_wide_job_however_wrong_its_predictions() {
    assert!(start_amid_a_stream(40_000) <= 96 * 3600 + 2 * 40_000);
}

#[test]
fn predictive_is_less_patient_where_jobs_are_short() {
    assert!(start_amid_a_stream(8) < 600);
}

#[test]
fn predictive_probes_a_burst_and_lets_it_through_if_it_proves_short() {
    let request = |cpus, walltime| Request { owner: Some(Label(1)), ..Request::new(Amount::cpus(cpus), 0, walltime) };
    let mut jobs = vec![(request(1, 20_000), 5000); 3];
    jobs.extend([(request(1, 50_000), 5); 8]);
    let spans = schedule(Queue::new(Backfilling::Predictive, Amount::cpus(1)), &jobs, |_, _| {});
    assert_eq!(spans[&0].start, 8 * 5);
}

#[test]
fn predictive_keeps_headroom_only_while_short_jobs_come() {
    let mut queue = Queue::new(Backfilling::Predictive, Amount::cpus(100));
    queue.started(0, Request::new(Amount::cpus(1), 0, 60), 0);
    queue.remove(&0);
    (1..=100).for_each(|key| queue.submit(key, Request::new(Amount::cpus(1), 5, 500_000)));
    assert_eq!(queue.pass(5).len(), 98);
    assert_eq!(queue.pass(queue.next_wake().unwrap()).len(), 2);
}

const CAPACITY: Amount = Amount { cpus: 8, memory_mb: 16, gpus: 2 };

/// Jobs in order of submission, each with its true run time.
fn workload() -> impl Strategy<Value = Vec<(Request, Seconds)>> {
    let need = (1..=8i64, 0..=12i64, -3..=2i64).prop_map(|(cpus, memory_mb, gpus)| Amount {
        cpus,
        memory_mb,
        gpus: gpus.max(0),
    });
    let job =
        (need, 0..200i64, 1..60i64, 1..60i64, 1..60i64).prop_map(|(need, submitted, walltime, predicted, run)| {
            let [submitted, walltime, predicted, run] = [submitted, walltime, predicted, run].map(|time| time * 1000);
            (
                Request { predicted: predicted.min(walltime), ..Request::new(need, submitted, walltime) },
                run.min(walltime),
            )
        });
    prop::collection::vec(job, 1..40).prop_map(|mut jobs| {
        jobs.sort_by_key(|(request, _)| request.submitted);
        jobs
    })
}

/// The span in which each job ran. `watch` sees the queue after every pass.
fn schedule(
    mut queue: Queue<usize>,
    jobs: &[(Request, Seconds)],
    mut watch: impl FnMut(&mut Queue<usize>, Time),
) -> BTreeMap<usize, Span> {
    let mut spans = BTreeMap::<usize, Span>::new();
    let mut next = Some(0);
    while let Some(now) = next {
        spans.iter().filter(|(_, span)| span.end == now).for_each(|(key, _)| assert!(queue.remove(key).is_some()));
        jobs.iter()
            .enumerate()
            .filter(|(_, job)| job.0.submitted == now)
            .for_each(|(key, job)| queue.submit(key, job.0));
        spans.extend(queue.pass(now).into_iter().map(|key| (key, Span::lasting(now, jobs[key].1, jobs[key].0.need))));
        let events = jobs.iter().map(|job| job.0.submitted).chain(spans.values().map(|span| span.end));
        next = events.filter(|time| *time > now).chain(queue.next_wake()).min();
        watch(&mut queue, now);
    }
    spans
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn every_job_runs_within_capacity_and_clear_of_advance_reservations(
        jobs in workload(),
        (start, duration, cpus) in (0..300_000i64, 1..100_000i64, 0..=8i64),
    ) {
        let reservation = Span::lasting(start, duration, Amount::cpus(cpus));
        for &policy in Backfilling::VARIANTS {
            let mut queue = Queue::new(policy, CAPACITY);
            queue.set_reservations(vec![reservation]);
            let mut spans: Vec<_> = schedule(queue, &jobs, |_, _| {}).into_values().collect();
            prop_assert_eq!(spans.len(), jobs.len(), "{}", policy);
            spans.push(reservation);
            for Span { start, .. } in &spans {
                let running = spans.iter().filter(|span| (span.start..span.end).contains(start));
                let used = running.fold(Amount::ZERO, |used, span| used + span.amount);
                prop_assert!(used.fits_in(CAPACITY), "{policy} uses {used:?} at {start}");
            }
        }
    }

    #[test]
    fn no_backfill_delays_the_head(jobs in workload()) {
        for policy in [Backfilling::Fcfs, Backfilling::Easy, Backfilling::Sjbf] {
            let mut promises = BTreeMap::new();
            let spans = schedule(Queue::new(policy, CAPACITY), &jobs, |queue, now| {
                // The head's start as it stood before this pass backfilled anything.
                let Some((&head, request)) = queue.waiting().next() else { return };
                let mut before = crate::timeline::Timeline::new(now, CAPACITY);
                queue.running().filter(|(key, _, span)| span.start < now || **key < head).for_each(|job| before.add(job.2));
                promises.entry(head).or_insert(before.earliest_fit(request.need, request.walltime));
            });
            for (key, promise) in promises {
                prop_assert!(Some(spans[&key].start) <= promise, "{policy} delayed job {key}");
            }
        }
    }

    #[test]
    fn conservative_starts_each_job_by_the_time_it_reserved_on_arrival(jobs in workload()) {
        let spans = schedule(Queue::new(Backfilling::Conservative, CAPACITY), &jobs, |_, _| {});
        for (key, (request, _)) in jobs.iter().enumerate() {
            let mut promise = None;
            schedule(Queue::new(Backfilling::Conservative, CAPACITY), &jobs[..key], |queue, now| {
                if now <= request.submitted {
                    let mut plan = queue.committed(now);
                    plan.advance(request.submitted);
                    promise = plan.earliest_fit(request.need, request.walltime).zip(Some(plan.horizon()));
                }
            });
            // An end in the job's own second moves others up first, which may close a gap but never lengthens the plan.
            let is_quiet = spans.values().all(|span| span.end != request.submitted);
            let latest = promise.map(|(start, horizon)| if is_quiet { start } else { horizon });
            prop_assert!(latest.is_none_or(|latest| spans[&key].start <= latest), "job {key}");
        }
    }
}
