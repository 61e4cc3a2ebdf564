//! A site's core against snapshots that lag, queues with a cap, and offers that it must refuse.

use gridmoot_api::summary::{Cluster, Detail, Queued, Running, Step};
use gridmoot_api::sync::Refusal;

use super::*;
use crate::meta::tests::{job, machine, name};

fn site(settings: SiteSettings, clusters: Vec<Cluster>) -> SiteCore {
    let mut core = SiteCore::new(settings);
    core.handle(0, SiteEvent::Vos(vec![(name("a"), None)]));
    core.handle(0, SiteEvent::Snapshot(clusters));
    core
}

fn attempt(number: u64) -> AttemptId {
    AttemptId { job: gridmoot_api::id::JobId::from_number(number), number: 1 }
}

fn offer(core: &mut SiteCore, job: Job, start_now: bool) -> Vec<SiteAction> {
    let (attempt, terms) = (attempt(job.id.number()), Terms { start_now, ..Terms::default() });
    core.handle(0, SiteEvent::Offer { attempt, job, terms });
    core.poll_actions(0)
}

fn submitted(actions: &[SiteAction]) -> Vec<(u64, &str)> {
    let submits = actions.iter().filter_map(|action| match action {
        SiteAction::Submit { attempt, cluster } => Some((attempt.job.number(), &**cluster)),
        _ => None,
    });
    submits.collect()
}

fn steps(core: &mut SiteCore) -> Vec<Step> {
    let Detail::Openings(clusters) = core.summary(0).unwrap().detail else { panic!("not openings") };
    clusters[0].steps.clone()
}

fn lasting(walltime_s: u32, job: Job) -> Job {
    Job { resources: gridmoot_api::spec::Resources { walltime_s, ..job.resources }, ..job }
}

#[test]
fn openings_spare_the_reservation_of_a_blocked_local_job() {
    let queued = vec![Queued { attempt: None, cpus: 7, walltime_s: 900, expected_start: None }];
    let mut core = site(SiteSettings::default(), vec![Cluster { queued, ..machine(8, 4, 600) }]);
    assert_eq!(steps(&mut core), [(4, Some(600)).into(), (1, None).into()]);
    let too_long = offer(&mut core, lasting(601, job(1, "a/ada", 2)), true);
    assert!(matches!(too_long[..], [SiteAction::Refuse { cause: Refusal::Busy, .. }]));
    assert_eq!(submitted(&offer(&mut core, lasting(600, job(2, "a/ada", 2)), true)), [(2, "main")]);
    let waits = offer(&mut core, job(3, "a/ada", 8), false);
    assert_eq!(waits[0], SiteAction::Accept { attempt: attempt(3), expected_wait_s: Some(1500) });
}

#[test]
fn a_stale_snapshot_is_corrected_by_what_the_broker_knows() {
    let mut core = site(SiteSettings::default(), vec![machine(8, 0, 0)]);
    for (number, cpus) in [(1, 1), (2, 2), (3, 4)] {
        offer(&mut core, job(number, "a/ada", cpus), true);
    }
    core.handle(0, SiteEvent::Started { attempt: attempt(1), at: 0 });
    core.handle(0, SiteEvent::Started { attempt: attempt(2), at: 0 });
    core.handle(0, SiteEvent::Ended { attempt: attempt(1), at: 0, ending: Ending::SUCCESS });
    let running = vec![Running { attempt: Some(attempt(1)), cpus: 1, ends_by: 3600 }];
    let queued = vec![Queued { attempt: Some(attempt(2)), cpus: 2, walltime_s: 3600, expected_start: None }];
    for _ in 0..2 {
        core.handle(
            0,
            SiteEvent::Snapshot(vec![Cluster { running: running.clone(), queued: queued.clone(), ..machine(8, 1, 0) }]),
        );
        assert_eq!(steps(&mut core), [(2, None).into()]);
        assert_eq!(
            core.summary(0).unwrap().load,
            Load { cpus: 8, busy_cpus: 2, queued_cpus: 4, running_jobs: 1, queued_jobs: 1 }
        );
    }
    assert_eq!(submitted(&offer(&mut core, job(4, "a/ada", 2), true)), [(4, "main")]);
}

#[test]
fn memory_that_own_jobs_hold_closes_an_opening() {
    let mut core = site(SiteSettings::default(), vec![machine(8, 0, 0)]);
    let hungry = |number| {
        let mut job = job(number, "a/ada", 1);
        job.resources.memory_mb = 9000;
        job
    };
    assert_eq!(submitted(&offer(&mut core, hungry(1), true)).len(), 1);
    assert_eq!(submitted(&offer(&mut core, hungry(2), true)), []);
    core.handle(0, SiteEvent::Gone { attempt: attempt(1) });
    assert_eq!(submitted(&offer(&mut core, hungry(3), true)).len(), 1);
}

#[test]
fn past_the_cap_jobs_wait_in_the_grid_queue_and_small_ones_backfill() {
    let settings = SiteSettings { max_queued: 2.try_into().unwrap(), ..SiteSettings::default() };
    let mut core = site(settings, vec![machine(8, 6, 600)]);
    assert_eq!(submitted(&offer(&mut core, job(1, "a/ada", 8), false)), [(1, "main")]);
    assert_eq!(submitted(&offer(&mut core, job(2, "a/ada", 8), false)), []);
    assert_eq!(submitted(&offer(&mut core, job(3, "a/ada", 8), false)), []);
    assert_eq!(submitted(&offer(&mut core, lasting(60, job(4, "a/ada", 2)), false)), [(4, "main")]);
    core.handle(0, SiteEvent::Recall { attempt: attempt(2) });
    assert_eq!(core.poll_actions(0), [SiteAction::Drop { attempt: attempt(2) }]);
    [1, 4].into_iter().for_each(|number| core.handle(0, SiteEvent::Gone { attempt: attempt(number) }));
    assert_eq!(submitted(&core.poll_actions(0)), [(3, "main")]);
}

#[test]
fn a_job_goes_to_the_cluster_that_starts_it_soonest_or_is_refused_with_the_reason() {
    let mut core =
        site(SiteSettings::default(), vec![machine(8, 8, 600), Cluster { name: "spare".into(), ..machine(4, 0, 0) }]);
    assert_eq!(submitted(&offer(&mut core, job(1, "a/ada", 4), false)), [(1, "spare")]);
    assert_eq!(submitted(&offer(&mut core, job(2, "a/ada", 4), false)), [(2, "main")]);
    let message = "resources.cpus: asked for 9 per node, on offer at most 8 per node".into();
    assert_eq!(
        offer(&mut core, job(3, "a/ada", 9), false),
        [SiteAction::Refuse { attempt: attempt(3), cause: Refusal::Unfit, message }]
    );
}

#[test]
fn restored_attempts_wait_for_the_first_snapshot() {
    let mut core = SiteCore::new(SiteSettings::default());
    let started = Stage::Started { cluster: "main".into(), at: 0 };
    for (number, stage) in [(1, started), (2, Stage::Held)] {
        core.handle(0, SiteEvent::Restored { attempt: attempt(number), job: job(number, "a/ada", 2), stage });
    }
    assert_eq!((core.poll_actions(0), core.summary(0)), (vec![], None));
    core.handle(0, SiteEvent::Snapshot(vec![machine(8, 0, 0)]));
    assert_eq!(submitted(&core.poll_actions(0)), [(2, "main")]);
    assert_eq!(steps(&mut core), [(4, None).into()]);
}

#[test]
fn the_grid_queue_learns_from_a_users_run_and_only_for_that_user() {
    let settings = SiteSettings { max_queued: 2.try_into().unwrap(), ..SiteSettings::default() };
    let mut core = site(settings, vec![machine(8, 0, 0)]);
    let mut run = |number, owner, cpus, walltime_s| {
        offer(&mut core, lasting(walltime_s, job(number, owner, cpus)), false);
        core.handle(0, SiteEvent::Started { attempt: attempt(number), at: 0 });
    };
    run(1, "a/ada", 4, 3600);
    run(2, "a/cy", 4, 9000);
    assert_eq!(submitted(&offer(&mut core, job(3, "a/cy", 8), false)), [(3, "main")]);
    for (number, owner) in [(4, "a/bob"), (5, "a/ada")] {
        assert_eq!(submitted(&offer(&mut core, job(number, owner, 4), false)), []);
    }
    core.handle(30, SiteEvent::Ended { attempt: attempt(1), at: 30, ending: Ending::SUCCESS });
    assert_eq!(submitted(&core.poll_actions(30)), [(5, "main")]);
}

#[test]
fn a_report_that_comes_too_soon_is_passed_on_later() {
    let mut core = site(SiteSettings::default(), vec![machine(8, 4, 600)]);
    offer(&mut core, lasting(500, job(1, "a/ada", 1)), true);
    core.handle(0, SiteEvent::Started { attempt: attempt(1), at: 0 });
    let mut report = |now, done| {
        core.handle(now, SiteEvent::Progress { attempt: attempt(1), done });
        core.poll_actions(now)
    };
    assert!(matches!(report(100, 0.25)[..], [SiteAction::Expect { run_s: 400, .. }]));
    assert!(report(101, 0.5).is_empty());
    assert_eq!(core.next_wake(), Some(105));
    assert!(matches!(core.poll_actions(105)[..], [SiteAction::Expect { run_s: 202, .. }]));
}
