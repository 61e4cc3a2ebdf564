//! Times the meta-broker's core with 1,000 busy sites and 1,000,000 pending jobs of 997 users:
//! `cargo run --release --example crowded_pool [SHAPES_PER_USER [VOS]]`.
//!
//! For five minutes, each site sends a summary every 10 s, and in one summary of ten 16 CPUs have come free. An opening
//! waits for at most the poll that is under way and the one that fills it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use gridmoot_api::Time;
use gridmoot_api::ending::{Ending, Usage};
use gridmoot_api::explain::Placement;
use gridmoot_api::id::{AttemptId, FederationId, JobId};
use gridmoot_api::name::{SiteName, VoName};
use gridmoot_api::spec::{JobSpec, Resources};
use gridmoot_api::summary::{Cluster, Hardware, NodeClass, Nodes, Room, Running, Summary};
use gridmoot_api::sync::Report;
use gridmoot_policy::Job;
use gridmoot_policy::meta::{MetaAction, MetaCore, MetaEvent, MetaSettings, Withdrawal};
use gridmoot_policy::site::{SiteCore, SiteEvent, SiteSettings};

const SITES: usize = 1000;
const USERS: u64 = 997;
const JOBS: u64 = 1_000_000;
const CPUS: u32 = 64;
const SECONDS: Time = 300;
const PERIOD: usize = 10;

#[derive(Default)]
struct Tally {
    polls: Vec<Duration>,
    places: usize,
    /// Queued jobs that were withdrawn to take an opening.
    moves: usize,
    running: Vec<(SiteName, AttemptId)>,
}

fn main() {
    let argument = |place, usual| std::env::args().nth(place).map_or(usual, |text| text.parse().expect("a number"));
    let vos: Vec<VoName> = (0..argument(2, 1)).map(|vo| name(format!("vo{vo}"))).collect();
    let sites: Vec<SiteName> = (0..SITES).map(|site| name(format!("site{site}"))).collect();
    let [busy, open] = [0, 16].map(|free| summary(&vos, free));
    let mut core = MetaCore::new(MetaSettings::default(), FederationId::default(), 0);
    for site in &sites {
        core.handle(0, MetaEvent::SiteRegistered { site: site.clone(), last_summary: None });
        core.handle(0, MetaEvent::Summary { site: site.clone(), summary: busy.clone() });
    }
    let shapes = argument(1, 100);
    (0..JOBS).for_each(|number| core.handle(0, MetaEvent::Submitted(job(number, shapes, &vos))));

    let (mut tally, mut openings, mut filled) = (Tally::default(), 0, 0);
    for now in 0..SECONDS {
        let second = Instant::now();
        for (site, attempt) in std::mem::take(&mut tally.running) {
            let report = Report::Ended { ending: Ending::SUCCESS, usage: Usage { wall_s: 600.0, ..Usage::default() } };
            core.handle(now, MetaEvent::Report { site: site.clone(), attempt, at: now, report });
            core.handle(now, MetaEvent::Summary { site, summary: busy.clone() });
        }
        let reporting: Vec<_> = sites.iter().skip(now as usize % PERIOD).step_by(PERIOD).collect();
        for batch in reporting.chunks(10) {
            for (place, &site) in batch.iter().enumerate() {
                let summary = if place == now as usize / PERIOD % 10 { &open } else { &busy }.clone();
                core.handle(now, MetaEvent::Summary { site: site.clone(), summary });
            }
            let opened = batch[now as usize / PERIOD % 10];
            let moves = tally.moves;
            tally.poll(&mut core, now);
            openings += 1;
            filled += usize::from(tally.moves > moves || tally.running.iter().any(|(site, _)| site == opened));
        }
        while core.is_behind() && second.elapsed() < Duration::from_secs(1) {
            tally.poll(&mut core, now);
        }
    }
    tally.polls.sort_unstable();
    let (polls, total) = (&tally.polls, tally.polls.iter().sum::<Duration>());
    println!("{filled} of {openings} openings were filled by the next poll; {} queue places were given", tally.places);
    let [median, p99, longest] = [50, 99, 100].map(|percent| polls[(polls.len() - 1) * percent / 100]);
    println!("{} polls took {total:.1?}: median {median:.1?}, p99 {p99:.1?}, longest {longest:.1?}", polls.len());
}

impl Tally {
    /// Polls once, and answers as the sites would.
    fn poll(&mut self, core: &mut MetaCore, now: Time) {
        let began = Instant::now();
        let actions = core.poll_actions(now);
        self.polls.push(began.elapsed());
        for action in actions {
            let (site, attempt, report) = match action {
                MetaAction::Offer { site, attempt, placement: Placement::Opening, .. } => {
                    self.running.push((site.clone(), attempt));
                    (site, attempt, Report::Started)
                }
                MetaAction::Offer { site, attempt, .. } => {
                    self.places += 1;
                    (site, attempt, Report::Accepted { expected_wait_s: Some(3600) })
                }
                MetaAction::Withdraw { site, attempt, why } => {
                    self.moves += usize::from(why == Withdrawal::OpeningElsewhere);
                    (site, attempt, Report::Withdrawn)
                }
                _ => continue,
            };
            core.handle(now, MetaEvent::Report { site, attempt, at: now, report });
        }
    }
}

fn job(number: u64, shapes: u64, vos: &[VoName]) -> Job {
    let (user, shape) = (number % USERS, number / USERS % shapes);
    let (cpus, walltime_s) = (1 + (user + shape * 7) as u32 % 32, 600 << (shape / 32 % 8));
    let resources = Resources { cpus, walltime_s, memory_mb: 500 << (shape / 256), ..Resources::default() };
    let (vo, spec) = (vos[user as usize % vos.len()].clone(), JobSpec { resources, ..JobSpec::default() });
    Job::new(JobId::from_number(number), vo, name(format!("user{user}")), 0, &spec)
}

/// One machine, all but `free` of whose CPUs are taken for an hour.
fn summary(vos: &[VoName], free: u32) -> Arc<Summary> {
    let hardware = Arc::new(Hardware { size: Room { cpus: CPUS, ..Room::default() }, ..Hardware::default() });
    let nodes = vec![Nodes { count: 1, up: true, used: Room { cpus: CPUS - free, ..Room::default() } }];
    let running = vec![Running { attempt: None, cpus: CPUS - free, ends_by: 3600 }];
    let cluster = Cluster { classes: vec![NodeClass { hardware, nodes }], running, ..Cluster::default() };
    let mut site = SiteCore::new(SiteSettings::default());
    site.handle(0, SiteEvent::Vos(vos.iter().map(|vo| (vo.clone(), None)).collect()));
    site.handle(0, SiteEvent::Snapshot(vec![cluster]));
    Arc::new(site.summary(0).expect("it has had a snapshot"))
}

fn name<T: std::str::FromStr<Err: std::fmt::Debug>>(text: String) -> T {
    text.parse().expect("a valid name")
}
