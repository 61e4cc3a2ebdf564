//! No job is lost, and no command starts more often than its owner allows.

use gridmoot_api::explain::Placement;
use strum::VariantArray;

use super::*;
use crate::meta::{OpenAttempt, Progress};
use crate::selection::Selection;

fn attempt(job: u64, number: u32) -> AttemptId {
    AttemptId { job: JobId::from_number(job), number }
}

#[test]
fn every_strategy_runs_each_job_once() {
    for &selection in Selection::VARIANTS {
        let mut rig = Rig::with(MetaSettings { selection, ..MetaSettings::default() }, &[("north", 4), ("south", 8)]);
        (0..60).for_each(|number| rig.submit(job(number, "a/ada", 1 + number as u32 % 8), 5));
        rig.run(400);
        for number in 0..60 {
            assert_eq!(
                (rig.starts_of(number).len(), rig.ending(number)),
                (1, Some(&Ending::SUCCESS)),
                "{selection} {number}"
            );
        }
        assert_eq!(rig.meta.open_jobs(), 0);
    }
}

#[test]
fn idle_sites_start_jobs_at_once_and_get_no_more_than_fit() {
    let mut rig = Rig::new(&[("north", 2), ("south", 3)]);
    (0..9).for_each(|number| rig.submit(job(number, "a/ada", 1), 100));
    rig.run(0);
    assert_eq!((rig.started_at("north"), rig.started_at("south")), (2, 3));
    assert!(!rig.actions.iter().any(|action| matches!(action, MetaAction::Requeued { .. })));
}

#[test]
fn a_report_of_an_old_attempt_or_from_another_site_changes_nothing() {
    let mut rig = Rig::new(&[("north", 1), ("south", 1)]);
    rig.submit(job(1, "a/ada", 1), 100);
    rig.run(0);
    let ended = Report::Ended { ending: Ending::SUCCESS, usage: Usage::default() };
    for (site, number, report) in [("south", 1, ended.clone()), ("north", 2, ended), ("north", 1, Report::Withdrawn)] {
        rig.tell(MetaEvent::Report { site: name(site), attempt: attempt(1, number), at: 0, report });
    }
    assert_eq!(rig.meta.poll_actions(0), []);
}

#[test]
fn a_failed_job_runs_again_only_as_often_as_allowed_and_elsewhere_first() {
    let mut rig = Rig::new(&[("north", 1), ("south", 1)]);
    rig.submit_ending(Job { retries: 2, ..job(1, "a/ada", 1) }, 60, Ending::Exited { code: 3 });
    rig.run(300);
    assert_eq!(rig.starts_of(1), [("north", 0), ("south", 60), ("north", 120)]);
    assert_eq!(rig.ending(1), Some(&Ending::Exited { code: 3 }));
}

#[test]
fn a_silent_site_keeps_a_job_unless_it_has_a_retry() {
    let mut rig = Rig::new(&[("north", 2), ("south", 4)]);
    rig.submit(job(1, "a/ada", 1), 2000);
    rig.submit(Job { retries: 1, ..job(2, "a/ada", 1) }, 2000);
    rig.run(0);
    rig.site("north").silent = true;
    rig.run(1000);
    assert_eq!(rig.state("north"), SiteState::Offline);
    rig.site("north").silent = false;
    rig.run(2000);
    assert_eq!(rig.starts_of(1), [("north", 0)]);
    assert_eq!(rig.starts_of(2), [("north", 0), ("south", 615)]);
    assert_eq!((rig.ending(1), rig.ending(2)), (Some(&Ending::SUCCESS), Some(&Ending::SUCCESS)));
}

#[test]
fn a_restart_counts_against_no_site_and_repeats_open_orders() {
    let mut meta = MetaCore::new(MetaSettings::default(), FederationId::default(), 1_000_000);
    meta.handle(1_000_000, MetaEvent::SiteRegistered { site: name("north"), last_summary: None });
    let open = |started, withdrawing| {
        Some(OpenAttempt { site: name("north"), placement: Placement::Opening, started, withdrawing })
    };
    let restored = [(open(Some(5), false), false), (open(None, true), false), (open(Some(5), false), true)];
    for (number, (open, cancel_requested)) in (1..).zip(restored) {
        let progress = Progress { attempts: 2, retries_used: 0, cancel_requested, open };
        meta.handle(1_000_000, MetaEvent::Restored { job: Job { retries: 5, ..job(number, "a/ada", 1) }, progress });
    }
    let actions = meta.poll_actions(1_000_010);
    assert!(
        matches!(&actions[..], [MetaAction::Withdraw { attempt: first, .. }, MetaAction::Cancel { attempt: second, .. }]
            if (*first, *second) == (attempt(2, 2), attempt(3, 2))),
        "{actions:?}"
    );
}

#[test]
fn a_job_is_cancelled_wherever_it_is_and_never_retried() {
    let mut rig = Rig::new(&[("north", 2)]);
    rig.submit(Job { retries: 3, ..job(1, "a/ada", 1) }, 100);
    rig.run(0);
    rig.site("north").stuck = true;
    (2..=3).for_each(|number| rig.submit(job(number, "a/ada", 1), 100));
    rig.run(0);
    (1..=3).for_each(|number| rig.tell(MetaEvent::Cancel { job: JobId::from_number(number) }));
    rig.run(1);
    assert!((1..=3).all(|number| rig.ending(number) == Some(&Ending::Cancelled)));
    assert_eq!(rig.starts.len(), 1);
}

#[test]
fn a_job_that_starts_before_its_withdrawal_arrives_stays() {
    let mut rig = Rig::new(&[("north", 1), ("south", 1)]);
    rig.site("north").stuck = true;
    rig.submit(job(1, "a/ada", 1), 100);
    rig.run(0);
    (rig.site("north").silent, rig.site("north").stuck) = (true, false);
    rig.run(30);
    assert!(rig.actions.iter().any(|action| matches!(action, MetaAction::Withdraw { .. })));
    rig.site("north").silent = false;
    rig.run(200);
    assert_eq!((rig.starts_of(1), rig.ending(1)), (vec![("north", 0)], Some(&Ending::SUCCESS)));
}

#[test]
fn jobs_fail_with_the_reason_when_the_only_site_that_could_run_them_is_removed() {
    let mut rig = Rig::new(&[("large", 8), ("small", 2)]);
    (1..=2).for_each(|number| rig.submit(job(number, "a/ada", 8), 10_000));
    rig.run(1);
    rig.tell(MetaEvent::SiteRemoved { site: name("large") });
    rig.run(700);
    assert!(matches!(rig.ending(1), Some(Ending::Lost { .. })));
    let message = "resources.cpus: asked for 8 per node, on offer at most 2 per node".into();
    assert_eq!(rig.ending(2), Some(&Ending::Unschedulable { message }));
}
