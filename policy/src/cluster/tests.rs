//! The scheduler's promises, under every placement policy.

use proptest::prelude::*;
use strum::VariantArray;

use super::*;

const APP: Label = Label(0);

fn cluster(placement: Placement, cpus: &[i64]) -> Scheduler<usize> {
    let mut scheduler = Scheduler::new(placement);
    for (index, &cpus) in cpus.iter().enumerate() {
        scheduler.add_node(Node::new(Label(index as u64 % 2), 1.0, Amount::cpus(cpus)));
    }
    scheduler
}

fn start(key: usize, nodes: &[usize], cpus: u32) -> Decision<usize> {
    Decision::Start { key, nodes: nodes.into(), cpus }
}

#[test]
fn a_job_waits_for_the_class_that_history_shows_to_be_much_quicker() {
    let mut scheduler = cluster(Placement::History, &[1, 1]);
    for (class, seconds) in [(0, 1000.0), (1, 100.0)] {
        scheduler.learn(Run { app: APP, class: Label(class), speed: 1.0, cpus: 1, seconds });
    }
    (0..2).for_each(|key| scheduler.submit(key, Job::rigid(APP, 1, 1, 0, 2000)));
    assert_eq!(scheduler.pass(0), [start(0, &[1], 1)]);
    scheduler.finish(&0, 100);
    assert_eq!(scheduler.pass(100), [start(1, &[1], 1)]);
}

#[test]
fn one_job_at_a_time_tries_an_unknown_class() {
    let mut scheduler = cluster(Placement::History, &[64]);
    let unknown = scheduler.add_node(Node::new(Label(1), 0.6, Amount::cpus(64)));
    (0..20).for_each(|_| scheduler.learn(Run { app: APP, class: Label(0), speed: 1.0, cpus: 1, seconds: 100.0 }));
    for (key, node) in [unknown, 0].into_iter().enumerate() {
        scheduler.submit(key, Job::rigid(APP, 1, 1, 0, 2000));
        assert_eq!(scheduler.pass(0), [start(key, &[node], 1)]);
    }
}

#[test]
fn a_job_keeps_off_closed_nodes_and_those_without_its_features() {
    let mut scheduler = cluster(Placement::History, &[4]);
    let make = Hardware { features: vec!["cuda".into()], ..Hardware::default() }.into();
    let with_gpu = Node { make, ..Node::new(Label(5), 1.0, Amount::cpus(4)) };
    let node = scheduler.add_node(Node { open: false, ..with_gpu.clone() });
    let requires = Requirements { features: vec!["CUDA".into()], ..Default::default() };
    scheduler.submit(0, Job { requires, ..Job::rigid(APP, 1, 1, 0, 60) });
    assert_eq!(scheduler.pass(0), []);
    scheduler.set_node(node, with_gpu);
    assert_eq!(scheduler.pass(0), [start(0, &[node], 1)]);
}

#[test]
fn an_inefficient_job_gives_up_cpus_and_borrows_them_back_when_they_are_idle() {
    let mut scheduler = cluster(Placement::History, &[8]);
    scheduler.submit(0, Job { max_cpus: 8, ..Job::rigid(APP, 1, 1, 0, 1000) });
    scheduler.pass(0);
    assert_eq!(scheduler.running()[&0].cpus, 8);
    scheduler.submit(1, Job::rigid(Label(1), 1, 3, 5, 100));
    scheduler.report(&0, 5, 0.01, Some(0.9));
    assert_eq!(scheduler.pass(5), []);
    scheduler.report(&0, 10, 0.02, Some(0.5));
    assert_eq!(scheduler.pass(10), [start(1, &[0], 3), Decision::Resize { key: 0, cpus: 5 }]);
    scheduler.finish(&1, 20);
    assert_eq!(scheduler.pass(20), [Decision::Resize { key: 0, cpus: 8 }]);
    assert_eq!(scheduler.running()[&0].held, 4);
}

#[test]
fn a_stream_of_small_jobs_that_outlive_their_predictions_cannot_starve_a_wide_one() {
    for &placement in Placement::VARIANTS {
        let mut scheduler = cluster(placement, &[2, 2]);
        (0..2).for_each(|class| {
            scheduler.learn(Run { app: APP, class: Label(class), speed: 1.0, cpus: 1, seconds: 1.0 })
        });
        let started = (1..2000).any(|step| {
            let now = step as Time * 100;
            let over = scheduler.running().iter().filter(|(_, job)| job.start + 300 <= now).map(|(&key, _)| key);
            over.collect::<Vec<_>>().iter().for_each(|key| scheduler.remove(key));
            scheduler.submit(step, Job::rigid(APP, 1, 1, now, 400));
            if step == 3 {
                scheduler.submit(0, Job::rigid(Label(1), 2, 2, now, 1000));
            }
            scheduler.pass(now);
            scheduler.running().contains_key(&0)
        });
        assert!(started, "{placement}");
    }
}

proptest! {
    #![proptest_config(crate::backfill::tests::seeded(48))]

    #[test]
    fn every_job_gets_all_its_nodes_and_no_node_is_overfilled(
        jobs in prop::collection::vec((1..=3u32, 1..=4u32, 0..3u32, 1..200i64), 1..40),
        placement in prop::sample::select(Placement::VARIANTS),
    ) {
        let sizes = [4, 8, 2, 4];
        let mut scheduler = cluster(placement, &sizes);
        for (key, &(nodes, cpus, extra, _)) in jobs.iter().enumerate() {
            scheduler.submit(key, Job { max_cpus: cpus + extra, ..Job::rigid(Label(key as u64 % 3), nodes, cpus, 0, 200) });
        }
        let mut now = 0;
        for _ in &jobs {
            scheduler.pass(now);
            let mut used = [0; 4];
            for running in scheduler.running().values() {
                let distinct: std::collections::BTreeSet<_> = running.nodes.iter().collect();
                prop_assert_eq!(distinct.len(), running.job.nodes as usize);
                prop_assert!((running.job.min_cpus()..=running.job.max_cpus).contains(&running.cpus));
                running.nodes.iter().for_each(|&node| used[node] += i64::from(running.cpus));
            }
            prop_assert!(used.iter().zip(sizes).all(|(&used, size)| used <= size));
            let next = scheduler.running().iter().map(|(&key, job)| (job.start + jobs[key].3, key)).min();
            let (end, key) = next.expect("a cluster with waiting jobs is never idle");
            now = end;
            scheduler.finish(&key, now);
        }
        prop_assert_eq!(scheduler.waiting().count(), 0);
    }
}
