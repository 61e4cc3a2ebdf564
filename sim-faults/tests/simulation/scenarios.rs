//! Faults that seeds have found, each cut down to what causes it.

use std::time::Duration;

use gridmoot_api::ending::Ending;

use crate::plan::{Fault, Machine, Outage, Plan, TaskPlan};
use crate::run::run;

const META: Machine = Machine::Meta(0);
const SITE: Machine = Machine::Site(0);

fn out(outage: Outage, seconds: u64) -> Fault {
    Fault::Out(outage, Duration::from_secs(seconds))
}

/// A job of two minutes that may be retried, under faults that strike at the given seconds.
fn long_job(faults: &[(u64, Machine, Fault)]) -> Plan {
    let faults = faults.iter().map(|&(at, machine, fault)| (Duration::from_secs(at), machine, fault)).collect();
    Plan { faults, ..Plan::one_job(TaskPlan { run: Duration::from_secs(120), retries: 1, ..TaskPlan::default() }) }
}

#[track_caller]
fn assert_runs_once_to_its_end(plan: Plan) {
    let outcome = run(plan);
    assert_eq!(outcome.violation, None);
    assert_eq!(Vec::from_iter(outcome.runs.into_iter().map(|run| run.ending)), [Some(Ending::SUCCESS)]);
}

#[test]
fn a_job_is_not_taken_to_be_overtime_when_its_sites_clock_is_set_forward() {
    assert_runs_once_to_its_end(long_job(&[(10, SITE, Fault::ClockJump { seconds: 3_600 })]));
}

#[test]
fn a_silent_site_is_not_given_up_for_time_that_its_meta_broker_did_not_see_pass() {
    for absence in [out(Outage::Frozen, 40), Fault::ClockJump { seconds: 3_600 }] {
        assert_runs_once_to_its_end(long_job(&[(5, SITE, out(Outage::Killed, 31)), (33, META, absence)]));
    }
}

#[test]
fn a_pause_does_not_last_for_as_long_as_the_clock_is_set_back() {
    let mut plan = long_job(&[(1, SITE, out(Outage::SpoolFails, 5))]);
    plan.faults.push((Duration::from_secs(3), META, Fault::ClockJump { seconds: -86_400 }));
    assert_runs_once_to_its_end(plan);
}
