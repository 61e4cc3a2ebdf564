//! Jobs move away from sites that are busy, late, failing or draining.

use super::*;
use crate::meta::Withdrawal;

fn withdrawals(rig: &Rig) -> Vec<Withdrawal> {
    let why = |action: &MetaAction| if let MetaAction::Withdraw { why, .. } = action { Some(*why) } else { None };
    rig.actions.iter().filter_map(why).collect()
}

#[test]
fn a_job_that_holds_a_queue_place_moves_to_a_site_that_frees_up() {
    let mut rig = Rig::new(&[("north", 4), ("south", 4)]);
    rig.occupy("north", 10_000);
    rig.occupy("south", 20_000);
    rig.submit(job(1, "a/ada", 4), 10);
    rig.run(0);
    assert_eq!(rig.site("north").queued.len(), 1);
    rig.occupy("south", 0);
    assert_eq!((rig.starts_of(1), withdrawals(&rig)), (vec![("south", 0)], vec![Withdrawal::OpeningElsewhere]));
}

#[test]
fn an_overdue_offer_is_withdrawn_and_its_site_comes_last_for_a_while() {
    let mut rig = Rig::new(&[("hidden", 2), ("honest", 4)]);
    rig.site("hidden").stuck = true;
    rig.submit(job(1, "a/ada", 1), 10);
    rig.run(120);
    assert_eq!((rig.starts_of(1), withdrawals(&rig)), (vec![("honest", 90)], vec![Withdrawal::Overdue]));
    rig.submit(job(2, "a/ada", 1), 10);
    rig.run(0);
    assert_eq!(rig.starts_of(2), [("honest", 120)]);
}

#[test]
fn an_overdue_job_keeps_its_place_if_no_other_site_could_run_it() {
    let mut rig = Rig::new(&[("hidden", 8), ("small", 2)]);
    rig.site("hidden").stuck = true;
    rig.submit(job(1, "a/ada", 8), 10);
    rig.run(1000);
    assert_eq!(withdrawals(&rig), []);
}

#[test]
fn a_black_hole_takes_a_handful_of_jobs_and_is_probed_ever_less_often() {
    for fate in [Ending::Exited { code: 1 }, Ending::Lost { message: "no disk".into() }] {
        let mut rig = Rig::new(&[("good", 16), ("hole", 16)]);
        rig.site("hole").fate = Some(fate);
        (0..400).for_each(|number| rig.submit(job(number, "a/ada", 1), 20));
        rig.run(5);
        assert_eq!(rig.started_at("hole"), 4);
        rig.run(195);
        let probes: Vec<Time> =
            rig.starts.iter().filter(|(_, site, at)| site == "hole" && *at > 0).map(|it| it.2).collect();
        assert_eq!(probes, [10, 30, 70, 150]);

        rig.site("hole").fate = None;
        rig.run(200);
        assert_eq!(rig.state("hole"), SiteState::Online);
        assert!(rig.started_at("hole") > 30);
    }
}

#[test]
fn a_lone_site_that_has_stopped_losing_jobs_is_not_held_back_by_broken_ones() {
    let mut rig = Rig::new(&[("only", 4)]);
    rig.site("only").fate = Some(Ending::Lost { message: "no disk".into() });
    (0..4).for_each(|number| rig.submit(job(number, "a/ada", 1), 20));
    rig.run(0);
    assert_eq!(rig.state("only"), SiteState::Avoided);
    rig.site("only").fate = None;
    (4..100).for_each(|number| rig.submit_ending(job(number, "a/ada", 1), 0, Ending::Exited { code: 127 }));
    rig.run(10);
    assert_eq!((rig.state("only"), rig.meta.open_jobs()), (SiteState::Online, 0));
}

#[test]
fn a_site_that_fails_two_users_whose_jobs_run_elsewhere_is_avoided() {
    let mut rig = Rig::new(&[("good", 2), ("hole", 16)]);
    rig.site("hole").fate = Some(Ending::StartFailed { message: "no such file".into() });
    (0..40).for_each(|number| rig.submit(job(number, ["a/ada", "b/bob"][number as usize % 2], 1), 3));
    rig.run(8);
    assert_eq!((rig.state("good"), rig.state("hole")), (SiteState::Online, SiteState::Avoided));
}

#[test]
fn broken_jobs_condemn_nobody_and_do_not_linger() {
    let mut rig = Rig::new(&[("north", 4), ("south", 4)]);
    (0..100).for_each(|number| rig.submit_ending(job(number, "a/ada", 1), 0, Ending::Exited { code: 127 }));
    rig.run(0);
    assert_eq!(rig.meta.open_jobs(), 0);
    (100..108).for_each(|number| rig.submit(job(number, "b/bob", 1), 50));
    rig.run(0);
    assert_eq!((rig.state("north"), rig.state("south"), rig.starts.len()), (SiteState::Online, SiteState::Online, 108));
}

#[test]
fn a_draining_site_finishes_what_runs_and_gives_back_what_waits() {
    let mut rig = Rig::new(&[("north", 2), ("south", 4)]);
    rig.submit(job(1, "a/ada", 1), 20);
    rig.run(0);
    rig.site("north").stuck = true;
    rig.submit(job(2, "a/ada", 1), 20);
    rig.run(0);
    rig.tell(MetaEvent::SiteDraining { site: name("north"), draining: true });
    rig.run(30);
    assert_eq!((rig.state("north"), rig.ending(1)), (SiteState::Draining, Some(&Ending::SUCCESS)));
    assert_eq!((rig.starts_of(1), rig.starts_of(2)), (vec![("north", 0)], vec![("south", 0)]));
}

#[test]
fn a_site_that_ends_short_jobs_quickly_is_sent_more_ahead_of_its_openings() {
    let mut rig = Rig::new(&[("north", 4)]);
    (0..500).for_each(|number| rig.submit(job(number, "a/ada", 1), 0));
    rig.run(0);
    let is_ahead = |action: &&MetaAction| {
        matches!(action, MetaAction::Offer { placement: gridmoot_api::explain::Placement::Pipeline, .. })
    };
    assert_eq!((rig.meta.open_jobs(), withdrawals(&rig)), (0, vec![]));
    assert!(rig.actions.iter().filter(is_ahead).count() > 100);
}
