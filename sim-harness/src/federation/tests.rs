//! Whole federations: what holds under every strategy, and the figures that the default must reach.

use std::collections::BTreeMap;
use std::path::Path;

use gridmoot_api::Time;
use gridmoot_policy::aggregation::Aggregation;
use gridmoot_policy::selection::Selection;
use strum::VariantArray;

use super::*;
use crate::metrics::Metrics;
use crate::scenario::Scenario;

/// Three sites of unlike clusters, where half the users submit at home.
const SMALL: &str = "
    days = 1
    grid_user_modulus = 2
    generate = { clusters = 6, clusters_per_site = 2, nodes = 4, load = 0.9 }
    requirements = { arch = 0.3, os = 0.3, memory = 0.3, gpus = 0.1 }";

fn pairs(keys: &[(&str, &str)]) -> Vec<(String, String)> {
    keys.iter().map(|&(key, value)| (key.into(), value.into())).collect()
}

fn world(text: &str, keys: &[(&str, &str)]) -> World {
    World::build(&Scenario::parse(text, Path::new("test.toml"), &pairs(keys)).unwrap(), &Traces::default()).unwrap()
}

fn run(world: &World) -> Run {
    world.run(&|_| {})
}

fn assert_possible(world: &World, run: &Run, context: &str) {
    assert_eq!((run.jobs.len(), run.failed_jobs), (world.job_count(), 0), "{context}");
    let mut changes: BTreeMap<(usize, Time), i64> = BTreeMap::new();
    for (job, model) in run.jobs.iter().zip(&world.jobs) {
        assert!(
            job.outcome.start >= job.outcome.submit && (job.is_grid() || job.site == job.home),
            "{context}: {job:?}"
        );
        assert!(world.sites[job.site].machines.iter().any(|it| it.could_run(&model.job)), "{context}: {job:?}");
        *changes.entry((job.site, job.outcome.start)).or_default() += i64::from(job.outcome.cpus);
        *changes.entry((job.site, job.outcome.end())).or_default() -= i64::from(job.outcome.cpus);
    }
    let mut busy = 0;
    for ((site, time), change) in changes {
        busy += change;
        assert!(busy <= run.sites[site].cpus as i64, "{context}: site {site} is overfull at {time}");
    }
}

#[test]
fn every_pair_of_policies_runs_every_job_within_capacity() {
    let aggregations = Aggregation::VARIANTS.iter();
    let pairs = aggregations.flat_map(|aggregation| Selection::VARIANTS.iter().map(move |it| (it, aggregation)));
    for (seed, (selection, aggregation)) in pairs.enumerate() {
        let [seed, selection, aggregation] = [seed.to_string(), selection.to_string(), aggregation.to_string()];
        let keys = [("seed", &*seed), ("policy.selection", &selection), ("site_policy.aggregation", &aggregation)];
        let world = world(SMALL, &keys);
        let run = run(&world);
        assert_possible(&world, &run, &format!("{keys:?}"));
        assert!(run.traffic.false_matches == 0 || ["simple", "categorized"].contains(&&*aggregation), "{keys:?}");
    }
}

#[test]
fn every_job_gets_through_delays_failures_outages_and_any_local_scheduler() {
    for (seed, scheduler) in gridmoot_policy::backfill::Backfilling::VARIANTS.iter().enumerate() {
        let keys = [
            ("seed", &*seed.to_string()),
            ("generate.scheduler", &scheduler.to_string()),
            ("message_delay_s", "3"),
            ("retries", "100"),
            ("failures", "{ jobs = 0.1, crashes_per_day = 2, cuts_per_day = 4 }"),
            ("site_policy.max_queued", "2"),
        ];
        let world = world(SMALL, &keys);
        let run = run(&world);
        assert_possible(&world, &run, &format!("{keys:?}"));
        assert!(run.traffic.lost_attempts > 0);
    }
}

#[test]
fn a_seed_fixes_the_schedule() {
    let jobs = |seed| run(&world(SMALL, &[("seed", seed), ("failures.jobs", "0.1")])).jobs;
    assert_eq!(jobs("1"), jobs("1"));
    assert_ne!(jobs("1"), jobs("2"));
}

#[test]
fn changing_a_jobs_future_changes_no_earlier_decision() {
    for (seed, selection) in Selection::VARIANTS.iter().enumerate() {
        let mut world = world(SMALL, &[("seed", &seed.to_string()), ("policy.selection", &selection.to_string())]);
        let before = run(&world);
        let moment = 50_000;
        for (model, job) in world.jobs.iter_mut().zip(&before.jobs) {
            if job.outcome.end() > moment {
                model.run = model.job.resources.walltime_s.into();
            }
            if model.job.submitted > moment {
                model.job.resources.nodes = 1;
            }
        }
        let starts = |run: &Run, until: Time| {
            let early = run.jobs.iter().filter(|job| job.outcome.start <= until);
            early.map(|job| (job.id, job.home, job.site, job.outcome.start)).collect::<Vec<_>>()
        };
        let after = run(&world);
        assert_eq!(starts(&before, moment), starts(&after, moment), "{selection}");
        assert_ne!(starts(&before, Time::MAX), starts(&after, Time::MAX), "{selection}");
    }
}

#[test]
fn nothing_starts_at_a_site_while_it_is_down() {
    let text = "days = 1
        [[site]]
        name = 'north'
        cpus = 32
        load = 0.9
        outage = [{ start_s = 30000, length_s = 20000 }]
        [[site]]
        name = 'south'
        cpus = 32";
    let run = run(&world(text, &[]));
    let during =
        |site| run.jobs.iter().filter(move |job| job.site == site && (30_000..50_000).contains(&job.outcome.start));
    assert!(during(0).count() == 0 && during(1).count() > 0 && run.failed_jobs == 0);
}

#[test]
fn a_trace_is_split_by_its_site_field() {
    let folder = tempfile::tempdir().unwrap();
    let line = |id: u32, site: u32| format!("{id} {} 0 100 2 -1 -1 2 200 -1 1 1 1 -1 -1 {site} -1 -1\n", 1000 + id);
    std::fs::write(folder.path().join("grid.swf"), [line(1, 7), line(2, 9), line(3, 7)].concat()).unwrap();
    let scenario = Scenario::parse("split.trace = 'grid.swf'", &folder.path().join("test.toml"), &[]).unwrap();
    let run = run(&World::build(&scenario, &Traces::default()).unwrap());
    assert_eq!(run.sites.iter().map(|site| site.name.as_str()).collect::<Vec<_>>(), ["site-7", "site-9"]);
    assert_eq!(run.jobs.iter().map(|job| (job.home, job.outcome.submit)).collect::<Vec<_>>(), [(0, 0), (1, 1), (0, 2)]);
}

#[test]
fn the_default_beats_its_rivals_on_the_real_federations_and_starves_nobody() {
    let Some(folder) = crate::test_data("scenarios") else { return };
    let traces = Traces::default();
    // The last two figures are what independent simulations give for `home` and for `earliest-start`.
    for (file, target, home_bsld, earliest_bsld) in
        [("all-grid.toml", 3.5, 44.70, 7.54), ("shared-sites.toml", 5.5, 49.67, 8.55)]
    {
        let [ours, home, earliest] = ["late-binding", "home", "earliest-start"].map(|selection| {
            let scenario =
                Scenario::load(Some(&folder.join(file)), &pairs(&[("policy.selection", selection)])).unwrap();
            let jobs = run(&World::build(&scenario, &traces).unwrap()).jobs;
            [true, false]
                .map(|grid| Metrics::of(jobs.iter().filter(|job| job.is_grid() == grid).map(|job| job.outcome)))
        });
        assert!((home[0].mean_bsld - home_bsld).abs() < 0.05, "{file}: {home:?}");
        assert!(earliest[0].mean_bsld <= 1.2 * earliest_bsld, "{file}: {earliest:?}");
        assert!(ours[0].mean_bsld <= target && ours[0].max_wait_s <= home[0].max_wait_s, "{file}: {ours:?}");
        assert!(ours[1].mean_bsld <= home[1].mean_bsld, "{file}: {ours:?}");
    }
}
