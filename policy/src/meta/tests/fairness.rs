//! Shares, priorities and quotas.

use gridmoot_api::share::Share;
use gridmoot_api::summary::Queued;

use super::*;

/// The share of the starts so far that went to jobs numbered below 1000.
fn first_share(rig: &Rig) -> f64 {
    rig.starts.iter().filter(|(number, ..)| *number < 1000).count() as f64 / rig.starts.len() as f64
}

fn compete(rig: &mut Rig, first: &str, second: &str) {
    (0..1000).for_each(|number| rig.submit(job(number, first, 1), 10));
    (1000..2000).for_each(|number| rig.submit(job(number, second, 1), 10));
    rig.run(1000);
}

#[test]
fn vos_get_cpu_time_in_proportion_to_their_weights() {
    let mut rig = Rig::new(&[("north", 4), ("south", 4)]);
    rig.tell(MetaEvent::VoShare { vo: name("a"), share: Share { weight: 3, ..Share::default() } });
    compete(&mut rig, "a/ada", "b/bob");
    assert!((first_share(&rig) - 0.75).abs() < 0.03, "{}", first_share(&rig));
}

#[test]
fn users_of_a_vo_get_equal_time_whatever_their_priorities() {
    let mut rig = Rig::new(&[("north", 8)]);
    (0..1000).for_each(|number| rig.submit(Job { priority: 1000, ..job(number, "a/ada", 1) }, 10));
    (1000..2000).for_each(|number| rig.submit(job(number, "a/bob", 1), 10));
    rig.run(1000);
    assert!((first_share(&rig) - 0.5).abs() < 0.03, "{}", first_share(&rig));
}

#[test]
fn past_usage_counts_and_fades() {
    for (ago, expected) in [(0, 0.0), (30 * 86_400, 0.5)] {
        let mut rig = Rig::new(&[("north", 8)]);
        let (job, site) = (job(9999, "a/eve", 8), name("north"));
        rig.tell(MetaEvent::PastRun {
            job,
            site,
            started: -ago - 36_000,
            ended: -ago,
            ending: Ending::SUCCESS,
            usage: None,
        });
        compete(&mut rig, "a/ada", "b/bob");
        assert!((first_share(&rig) - expected).abs() < 0.03, "{ago}: {}", first_share(&rig));
    }
}

#[test]
fn a_flood_does_not_hold_back_another_vo_or_user() {
    for owner in ["b/bob", "a/bob"] {
        let mut rig = Rig::new(&[("north", 4)]);
        (0..10_000).for_each(|number| rig.submit(job(number, "a/ada", 1), 10));
        rig.run(205);
        rig.submit(job(10_000, owner, 4), 10);
        rig.run(30);
        assert_eq!(rig.starts_of(10_000).len(), 1, "{owner}");
    }
}

#[test]
fn a_heavy_user_yields_queue_places_to_a_light_one_unless_local_users_would_gain() {
    for (local_jobs, places) in [(0, 1), (1, 2)] {
        let mut rig = Rig::new(&[("north", 4)]);
        let (site, ending) = (name("north"), Ending::SUCCESS);
        rig.tell(MetaEvent::PastRun { job: job(9, "a/bob", 4), site, started: -36_000, ended: 0, ending, usage: None });
        let queued = vec![Queued { attempt: None, cpus: 4, walltime_s: 600, expected_start: None }; local_jobs];
        rig.site("north").free = 0;
        rig.site("north").core.handle(0, SiteEvent::Snapshot(vec![Cluster { queued, ..machine(4, 4, 600) }]));
        rig.run(0);
        for (number, owner) in [(1, "a/ada"), (2, "a/bob")] {
            rig.submit(job(number, owner, 1), 10);
            rig.run(0);
        }
        assert_eq!(rig.site("north").queued.len(), places);
    }
}

#[test]
fn a_users_jobs_start_by_priority_across_shapes() {
    let mut rig = Rig::new(&[("north", 2)]);
    for (number, priority, cpus) in [(1, -5, 1), (2, 0, 2), (3, 7, 2)] {
        rig.submit(Job { priority, ..job(number, "a/ada", cpus) }, 10);
    }
    rig.run(30);
    assert_eq!(rig.starts.iter().map(|(number, ..)| *number).collect::<Vec<_>>(), [3, 2, 1]);
}

#[test]
fn quotas_hold_at_the_federation_and_at_a_site() {
    let mut rig = Rig::new(&[("north", 8), ("south", 8)]);
    rig.tell(MetaEvent::VoShare { vo: name("a"), share: Share { max_cpus: Some(3), ..Share::default() } });
    rig.site("north").core.handle(0, SiteEvent::Vos(vec![(name("b"), Some(2))]));
    rig.site("south").core.handle(0, SiteEvent::Vos(vec![(name("a"), None)]));
    (0..10).for_each(|number| rig.submit(job(number, "a/ada", 1), 10));
    (10..20).for_each(|number| rig.submit(job(number, "b/bob", 1), 10));
    rig.run(9);
    assert_eq!((rig.started_at("south"), rig.started_at("north")), (3, 2));
    rig.run(50);
    assert_eq!(rig.meta.open_jobs(), 0);
}

#[test]
fn a_backlog_is_worked_off_in_slices_and_holds_up_no_newcomer() {
    let mut rig = Rig::new(&[("north", 64), ("south", 1)]);
    rig.occupy("north", 500);
    for number in 0..6000 {
        rig.submit(job(number, &format!("a/user{}", number % 200), 2 + number as u32 / 200), 10);
    }
    rig.meta.poll_actions(0);
    assert_eq!((rig.meta.is_behind(), rig.meta.next_wake()), (true, Some(0)));
    rig.submit(job(6000, "a/ada", 1), 10);
    let is_its_offer =
        |action: &MetaAction| matches!(action, MetaAction::Offer { attempt, .. } if attempt.job.number() == 6000);
    assert!(rig.meta.poll_actions(0).iter().any(is_its_offer));
    (0..10).for_each(|_| drop(rig.meta.poll_actions(0)));
    assert!(!rig.meta.is_behind());
}
