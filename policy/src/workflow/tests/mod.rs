//! Arrays and workflows, driven with real site cores.

mod bench;

use gridmoot_api::array::ArraySpec;
use gridmoot_api::ending::{Ending, Usage};
use gridmoot_api::job::JobState;
use gridmoot_api::tally::Tally;
use gridmoot_api::workflow::WorkflowPolicy::{self, Dls, Greedy, Heft, Reliable};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use strum::VariantArray;

use self::bench::{Bench, id, job, site};
use super::{FlowAction, Outlook};
use crate::Job;
use crate::meta::MetaEvent;

fn last_state(bench: &Bench) -> Option<JobState> {
    bench.log.iter().rev().find_map(|(_, action)| match action {
        FlowAction::Workflow { state, .. } => Some(*state),
        _ => None,
    })
}

fn array_tallies(bench: &Bench) -> impl Iterator<Item = Tally> {
    bench.log.iter().filter_map(|(_, action)| match action {
        FlowAction::Array { elements, .. } => Some(*elements),
        _ => None,
    })
}

fn declare(bench: &mut Bench, number: usize, count: u32, max_running: Option<u32>) {
    let spec = ArraySpec { count: Some(count), indices: None, max_running };
    bench.core.declare_array(id(number), &spec, Tally { waiting: count, ..Tally::default() });
}

fn recall(bench: &mut Bench, job: &Job, at: &str, run_s: i64, ending: Ending, usage: Option<Usage>) {
    bench
        .core
        .handle(0, MetaEvent::PastRun { job: job.clone(), site: site(at), started: -run_s, ended: 0, ending, usage });
}

#[test]
fn in_any_graph_a_task_runs_after_its_parents_succeed_and_is_cancelled_otherwise() {
    for (seed, &policy) in (0..40).zip(WorkflowPolicy::VARIANTS.iter().cycle()) {
        let (mut random, mut bench) = (Pcg64::seed_from_u64(seed), Bench::new(&[("slow", 3, 1.0), ("fast", 2, 2.0)]));
        let parents: Vec<Vec<_>> =
            (0..25).map(|task| (0..task).filter(|_| random.random_bool(0.1)).collect()).collect();
        let tasks = (0..25).map(|task| Job { retries: 1, ..job(task, "a", random.random_range(1..9)) });
        bench.add(policy, tasks.zip(parents.clone()).collect());
        let failures: Vec<u32> = (0..25).map(|_| random.random_range(0..16u32).saturating_sub(13)).collect();
        bench.failures = (0..25).map(id).zip(failures.clone()).collect();
        bench.run_until(600);

        for (task, parents) in parents.iter().enumerate() {
            let (starts, ends) = (bench.starts(id(task)), parents.iter().map(|&parent| bench.ending(id(parent))));
            if ends.clone().all(|(_, ending)| *ending == Ending::SUCCESS) {
                assert!(ends.clone().all(|(at, _)| at <= starts[0].0), "seed {seed}");
                assert_eq!(starts.len() as u32, 1 + failures[task].min(1), "seed {seed}");
                assert_eq!(*bench.ending(id(task)).1 == Ending::SUCCESS, failures[task] < 2, "seed {seed}");
            } else {
                assert!(starts.is_empty() && matches!(bench.ending(id(task)).1, Ending::DependencyFailed { .. }));
            }
        }
        assert!(last_state(&bench).unwrap().is_final() && bench.core.runs.is_empty() && bench.core.tasks.is_empty());
    }
}

#[test]
fn each_retry_pauses_for_longer_and_goes_to_another_site() {
    for &policy in WorkflowPolicy::VARIANTS {
        let mut bench = Bench::new(&[("north", 1, 1.0), ("south", 1, 1.0)]);
        bench.add(policy, vec![(Job { retries: 3, ..job(0, "a", 10) }, vec![])]);
        bench.failures.insert(id(0), 3);
        bench.run_until(100);
        let (times, sites): (Vec<_>, Vec<_>) = bench.starts(id(0)).into_iter().unzip();
        assert_eq!(times, [0, 12, 26, 44], "{policy}");
        assert!(sites.windows(2).all(|pair| pair[0] != pair[1]), "{policy}: {sites:?}");
    }
}

#[test]
fn all_but_greedy_start_the_longest_chain_first() {
    for (policy, first) in [(Greedy, 0), (Heft, 1), (Dls, 1), (Reliable, 1)] {
        let mut bench = Bench::new(&[("only", 1, 1.0)]);
        (0..10).for_each(|_| recall(&mut bench, &job(0, "a", 5), "only", 5, Ending::SUCCESS, None));
        let workflow =
            bench.add(policy, vec![(job(0, "a", 5), vec![]), (job(1, "a", 5), vec![]), (job(2, "a", 5), vec![1])]);
        bench.run_until(1);
        assert_eq!(bench.starts(id(first)), [(0, "only")], "{policy}");
        bench.run_until(6);
        let forecast = bench.core.forecast(bench.now, workflow).unwrap();
        assert!((11..=17).contains(&forecast.finish.unwrap()), "{policy}: {forecast:?}");
    }
}

#[test]
fn only_reliable_gives_up_speed_to_avoid_a_site_that_loses_work() {
    for (policy, expected) in [(Heft, "flaky"), (Dls, "flaky"), (Reliable, "sound")] {
        let (mut bench, task) = (Bench::new(&[("flaky", 4, 1.25), ("sound", 4, 1.0)]), job(0, "a", 1000));
        for _ in 0..20 {
            recall(&mut bench, &task, "sound", 1000, Ending::SUCCESS, None);
            recall(&mut bench, &task, "flaky", 500, Ending::Lost { message: "node down".into() }, None);
        }
        bench.add(policy, vec![(task, vec![])]);
        bench.run_until(1);
        assert_eq!(bench.starts(id(0)), [(0, expected)], "{policy}");
    }
}

#[test]
fn a_task_that_moves_much_avoids_a_link_that_has_been_slow() {
    let (mut bench, task) = (Bench::new(&[("far", 4, 2.0), ("near", 4, 1.0)]), job(0, "a", 100));
    for (site, run_s, staging_s) in [("far", 50, 500.0), ("near", 100, 5.0)] {
        recall(
            &mut bench,
            &task,
            site,
            run_s,
            Ending::SUCCESS,
            Some(Usage { staged_bytes: 1 << 30, staging_s, ..Usage::default() }),
        );
    }
    bench.add(Reliable, vec![(task, vec![]), (job(1, "a", 101), vec![])]);
    bench.run_until(1);
    assert_eq!([bench.starts(id(0)), bench.starts(id(1))], [[(0, "near")], [(0, "far")]]);
}

#[test]
fn a_task_that_waits_for_a_fast_site_takes_no_queue_place_yet_and_still_sees_the_others() {
    let mut bench = Bench::new(&[("fast", 1, 4.0), ("slow", 4, 1.0)]);
    (0..10).for_each(|_| recall(&mut bench, &job(0, "a", 400), "slow", 400, Ending::SUCCESS, None));
    let workflow = bench.add(Dls, vec![(job(0, "a", 400), vec![]), (job(1, "a", 400), vec![])]);
    bench.run_until(50);
    assert_eq!([bench.starts(id(0)), bench.starts(id(1))], [vec![(0, "fast")], vec![]]);
    assert!(bench.core.explain(50, id(1)).unwrap().message.starts_with("it waits for room at fast,"));
    let waiting = &bench.core.runs[&workflow].tasks[1];
    assert_eq!(waiting.job.steer.as_ref().unwrap().sites, [site("fast")]);
    assert_eq!(Outlook::new(50, &bench.core, &bench.core.links).warm_fits(waiting).len(), 2);
}

#[test]
fn a_wide_workflow_leaves_another_vo_its_share() {
    let mut bench = Bench::new(&[("only", 4, 1.0)]);
    bench.add(Reliable, (0..600).map(|task| (job(task, "a", 10), vec![])).collect());
    bench.run_until(5);
    (1000..1600).for_each(|number| bench.submit(Job { submitted: 5, ..job(number, "b", 10) }));
    bench.run_until(600);
    let started = |numbers: std::ops::Range<usize>| numbers.filter(|&job| !bench.starts(id(job)).is_empty()).count();
    let (tasks, jobs) = (started(0..600), started(1000..1600));
    assert!(tasks + jobs > 200 && tasks.abs_diff(jobs) < 30, "{tasks} tasks and {jobs} jobs started");
}

#[test]
fn cancelling_ends_tasks_at_every_stage() {
    let mut bench = Bench::new(&[("only", 1, 1.0)]);
    let mut tasks: Vec<_> = (0..400).map(|task| (Job { retries: 1, ..job(task, "a", 3) }, vec![])).collect();
    tasks[399].1.push(0);
    declare(&mut bench, 399, 5, None);
    let workflow = bench.add(Reliable, tasks);
    bench.failures.insert(id(0), 1);
    bench.run_until(4);
    bench.core.cancel_workflow(workflow).into_iter().for_each(|job| bench.core.handle(4, MetaEvent::Cancel { job }));
    bench.run_until(20);
    assert!((0..400).all(|task| *bench.ending(id(task)).1 == Ending::Cancelled));
    assert_eq!((last_state(&bench), bench.core.open_jobs()), (Some(JobState::Cancelled), 0));
    assert_eq!(array_tallies(&bench).last().unwrap().cancelled, 5);
}

#[test]
fn an_array_keeps_to_its_cap_and_rolls_up_its_failures() {
    let mut bench = Bench::new(&[("north", 4, 1.0), ("south", 4, 1.0)]);
    declare(&mut bench, 0, 50, Some(6));
    bench.add(Reliable, vec![(job(0, "a", 3), vec![]), (job(1, "a", 3), vec![0])]);
    bench.failures.extend([7, 49].map(|index| (id(0).element(index), 1)));
    bench.run_until(100);
    assert_eq!(array_tallies(&bench).map(|tally| tally.queued + tally.running).max(), Some(6));
    assert_eq!(*bench.ending(id(0)).1, Ending::ElementsFailed { failed: 2, of: 50 });
    assert_eq!(*bench.ending(id(1)).1, Ending::DependencyFailed { task: "0".into() });
}

#[test]
fn a_huge_array_releases_only_what_sites_can_soon_take() {
    let mut bench = Bench::new(&[("only", 100, 1.0)]);
    declare(&mut bench, 0, 1_000_000, None);
    bench.submit(job(0, "a", 60));
    bench.run_until(10);
    assert_eq!(array_tallies(&bench).last().unwrap().running, 100);
    assert!(bench.core.open_jobs() < 2_000);
    bench.core.handle(10, MetaEvent::Cancel { job: id(0) });
    bench.run_until(12);
    assert_eq!(*bench.ending(id(0)).1, Ending::Cancelled);
    assert_eq!(array_tallies(&bench).last().unwrap(), Tally { cancelled: 1_000_000, ..Tally::default() });
}
