//! The brokers' real engines under faults, on virtual time. `docs/faults.md` says what is real and what is modelled.
//!
//! `GRIDMOOT_FAULT_SEEDS` sets the seeds, as in `0..100000`. One seed alone, as in `7`, prints all that happens.

mod checks;
mod meta;
mod network;
mod plan;
mod process;
mod run;
mod scenarios;
mod site;
mod users;
mod world;

use std::collections::BTreeMap;
use std::ops::Range;

use rayon::prelude::*;

use self::checks::Guarantee;
use self::plan::Plan;
use self::run::run;

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("GRIDMOOT_FAULT_SEEDS") else { return 0..200 };
    match text.split_once("..") {
        Some((first, end)) => first.parse().unwrap()..end.parse().unwrap(),
        None => text.parse().map(|seed| seed..seed + 1).unwrap(),
    }
}

#[test]
fn the_guarantees_hold_under_every_seed() {
    let seeds = seeds();
    let is_traced = seeds.end == seeds.start + 1;
    let outcomes = seeds.into_par_iter().map(|seed| {
        let plan = Plan { is_traced, ..Plan::from_seed(seed) };
        if is_traced {
            eprintln!("{plan:?}");
        }
        let outcome = run(plan);
        (seed, [outcome.runs.len(), outcome.crashes, outcome.took.as_secs() as usize], outcome.violation)
    });
    let (mut totals, mut broken) = ([0; 3], BTreeMap::<_, Vec<_>>::new());
    for (seed, counts, violation) in outcomes.collect::<Vec<_>>() {
        totals = std::array::from_fn(|place| totals[place] + counts[place]);
        violation.into_iter().for_each(|it| broken.entry(it.guarantee).or_default().push((seed, it)));
    }
    let [runs, crashes, seconds] = totals;
    eprintln!("{runs} commands and {crashes} crashes in {} hours", seconds / 3_600);
    for (guarantee, seeds) in &broken {
        eprintln!("{guarantee:?} is broken under {} seeds:", seeds.len());
        seeds.iter().take(4).for_each(|(seed, it)| eprintln!("  {seed}, at {:?}: {}", it.at, it.detail));
    }
    assert!(broken.is_empty());
}

#[test]
fn a_seed_runs_the_same_way_twice() {
    for seed in seeds().take(10) {
        assert_eq!(run(Plan::from_seed(seed)), run(Plan::from_seed(seed)), "seed {seed}");
    }
}

#[test]
fn a_start_marker_that_is_not_exclusive_is_noticed() {
    assert!(breaks(Guarantee::AtMostOnce, |plan| Plan { has_shared_tickets: true, ..plan }));
}

#[test]
fn a_disk_that_loses_a_commit_is_noticed() {
    assert!(breaks(Guarantee::NeverLost, |plan| Plan { has_lying_disk: true, ..plan }));
}

fn breaks(guarantee: Guarantee, sabotage: impl Fn(Plan) -> Plan) -> bool {
    (0..1_000).any(|seed| run(sabotage(Plan::from_seed(seed))).violation.is_some_and(|it| it.guarantee == guarantee))
}
