//! Admission, explanations, and what peers are shown.

use gridmoot_api::explain::{Explanation, Standing};
use gridmoot_api::spec::Requirements;

use super::*;

#[test]
fn an_impossible_job_is_told_the_field_and_what_is_on_offer() {
    let admission = Rig::new(&[("north", 4), ("south", 8)]).meta.admission();
    let sized = |resources| Job { resources, ..job(1, "a/ada", 1) };
    let requiring = |requires, cpus| Job { requires: Some(Arc::new(requires)), ..job(1, "a/ada", cpus) };
    let at = |site| Requirements { sites: vec![name(site)], ..Requirements::default() };
    assert_eq!(admission.check(&job(1, "a/ada", 8)), Ok(()));
    for (job, message) in [
        (job(1, "c/eve", 1), "vo: asked for a site that accepts c, on offer none"),
        (requiring(at("north"), 8), "resources.cpus: asked for 8 per node, on offer at most 4 per node"),
        (requiring(at("east"), 1), "requires.sites: asked for east, on offer north, south"),
        (sized(Resources { nodes: 2, ..Resources::default() }), "resources.nodes: asked for 2, on offer at most 1"),
        (
            requiring(Requirements { arch: Some("riscv".into()), ..Requirements::default() }, 1),
            "requires.arch: asked for riscv, on offer x86_64",
        ),
    ] {
        assert_eq!(admission.check(&job).unwrap_err().to_string(), message);
    }
}

#[test]
fn a_job_is_held_while_a_site_has_yet_to_report() {
    let mut rig = Rig::new(&[("north", 4)]);
    rig.tell(MetaEvent::SiteRegistered { site: name("new"), last_summary: None });
    assert_eq!(rig.meta.admission().check(&job(1, "c/eve", 1)), Ok(()));
    assert!(rig.meta.admission().check(&job(1, "a/ada", 5)).is_err());
    assert_eq!(rig.meta.dry_run(0, &job(1, "c/eve", 1)).standing, Standing::NoSiteYet);
}

#[test]
fn an_explanation_goes_site_by_site() {
    let mut rig = Rig::new(&[("busy", 4), ("small", 2), ("drained", 4)]);
    rig.occupy("busy", 500);
    rig.tell(MetaEvent::SiteDraining { site: name("drained"), draining: true });
    assert_eq!(rig.meta.dry_run(0, &job(1, "a/ada", 2)).message, "it can start now at small");

    let explanation = rig.meta.dry_run(0, &job(1, "a/ada", 4));
    assert_eq!((explanation.expected_start, explanation.expected_finish), (Some(500), Some(4100)));
    let lines: Vec<String> = explanation.sites.iter().map(|it| format!("{} {}", it.site, it.message)).collect();
    let expected = [
        "busy has no room for it now: 4 of 4 CPUs busy, 0 queued",
        "small cannot run it: resources.cpus: asked for 4 per node, on offer at most 2 per node",
        "drained is draining",
    ];
    assert_eq!(lines, expected);
}

#[test]
fn the_range_of_a_run_narrows_with_history() {
    let mut rig = Rig::new(&[("north", 1)]);
    let range = |rig: &Rig| rig.meta.dry_run(rig.now, &job(99, "a/ada", 1)).run_range_s.unwrap();
    assert_eq!(range(&rig), [1, 3600]);
    (0..20).for_each(|number| rig.submit(job(number, "a/ada", 1), 100));
    rig.run(2000);
    assert_eq!(range(&rig), [100, 100]);
}

#[test]
fn the_expected_start_counts_the_owners_jobs_that_are_ahead() {
    let mut rig = Rig::new(&[("north", 2)]);
    (0..9).for_each(|number| rig.submit(job(number, "a/ada", 1), 3600));
    rig.run(0);
    let start = |number| rig.meta.explain(0, JobId::from_number(number)).unwrap().expected_start;
    assert_eq!([start(0), start(2), start(8)], [Some(0), Some(3600), Some(4 * 3600)]);
}

#[test]
fn the_wait_bound_comes_from_past_waits() {
    let mut rig = Rig::new(&[("north", 1)]);
    assert_eq!(rig.meta.dry_run(0, &job(0, "a/ada", 1)).wait_bound_s, None);
    for number in 0..100 {
        rig.submit(job(2 * number, "a/ada", 1), 5);
        rig.submit(job(2 * number + 1, "a/ada", 1), 5);
        rig.run(10);
    }
    assert_eq!(rig.meta.dry_run(rig.now, &Job { submitted: rig.now, ..job(0, "a/ada", 1) }).wait_bound_s, Some(5));
}

/// Three federations in a ring, each showing itself to the one before. Only the last has a site.
fn ring(max_hops: usize) -> [MetaCore; 3] {
    let mut ring = [1, 2, 3].map(|number| {
        let mut meta = MetaCore::new(MetaSettings { max_hops, ..MetaSettings::default() }, federation(number), 0);
        meta.handle(0, MetaEvent::SiteRegistered { site: name("next"), last_summary: None });
        meta
    });
    let summary = Arc::new(Rig::new(&[("north", 4)]).site("north").core.summary(0).unwrap());
    ring[2].handle(0, MetaEvent::SiteRegistered { site: name("north"), last_summary: None });
    ring[2].handle(0, MetaEvent::Summary { site: name("north"), summary });
    for turn in 0..12 {
        let summary = Arc::new(ring[(turn + 1) % 3].fold(0, &[name("a")]));
        ring[turn % 3].handle(0, MetaEvent::Summary { site: name("next"), summary });
    }
    ring
}

fn federation(number: u64) -> FederationId {
    FederationId(JobId::from_number(number).0)
}

#[test]
fn a_job_crosses_peers_and_never_comes_back() {
    let (mut ring, mut travelling, mut path) = (ring(4), job(1, "a/ada", 1), Vec::new());
    for meta in &mut ring {
        meta.handle(0, MetaEvent::Submitted(travelling.clone()));
        let [MetaAction::Offer { site, terms, .. }] = &meta.poll_actions(0)[..] else { panic!("no offer") };
        path.push((site.to_string(), terms.route.len()));
        travelling.route = Some(terms.route.clone().into());
    }
    assert_eq!(path, [("next".into(), 1), ("next".into(), 2), ("north".into(), 0)]);

    travelling.route = Some([federation(1), federation(2)].into());
    assert_eq!(ring[0].admission().check(&travelling).unwrap_err().field, "route");
    ring[2].handle(0, MetaEvent::SiteRemoved { site: name("north") });
    assert_eq!(ring[2].fold(0, &[name("a")]).detail, gridmoot_api::summary::Detail::Openings(Vec::new()));
}

#[test]
fn a_site_beyond_the_hop_limit_is_out_of_reach() {
    let reached =
        ring(2).map(|meta| matches!(meta.dry_run(0, &job(1, "a/ada", 1)).standing, Standing::CanStart { .. }));
    assert_eq!(reached, [false, true, true]);
}

#[test]
fn jobs_that_overstate_their_walltime_are_expected_to_end_as_their_like_did() {
    let mut rig = Rig::new(&[("north", 2)]);
    (0..4).for_each(|number| rig.submit(job(number, "a/ada", 1), 20));
    rig.run(100);
    (4..10).for_each(|number| rig.submit(job(number, "a/ada", 1), 20));
    rig.run(5);
    let times = |explanation: Explanation| explanation.expected_start.zip(explanation.expected_finish);
    let expected = [4, 6, 8].map(|number| times(rig.meta.explain(105, JobId::from_number(number)).unwrap()));
    assert_eq!(expected, [Some((100, 120)), Some((120, 140)), Some((140, 160))]);
    let newcomer = Job { submitted: 105, ..job(10, "a/ada", 1) };
    assert_eq!(times(rig.meta.dry_run(105, &newcomer)), Some((160, 180)));
    rig.run(60);
    assert_eq!([6, 8].map(|number| rig.starts_of(number)[0].1), [120, 140]);
}
