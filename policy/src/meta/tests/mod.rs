//! A meta-broker's core and its sites' cores, wired together on virtual time.

mod advice;
mod fairness;
mod guarantees;
mod trust;

use std::collections::BTreeMap;
use std::sync::Arc;

use gridmoot_api::ending::{Ending, Usage};
use gridmoot_api::id::{AttemptId, FederationId, JobId};
use gridmoot_api::name::SiteName;
use gridmoot_api::site::SiteState;
use gridmoot_api::spec::{JobSpec, Resources};
use gridmoot_api::summary::{Cluster, Hardware, NodeClass, Nodes, Room, Running};
use gridmoot_api::sync::Report;
use gridmoot_api::{Seconds, Time};

use super::{MetaAction, MetaCore, MetaEvent, MetaSettings};
use crate::Job;
use crate::site::{SiteAction, SiteCore, SiteEvent, SiteSettings};

pub fn name<T: std::str::FromStr<Err: std::fmt::Debug>>(text: &str) -> T {
    text.parse().unwrap()
}

/// A job of `vo/user` that asks for an hour.
pub fn job(number: u64, owner: &str, cpus: u32) -> Job {
    let (vo, user) = owner.split_once('/').unwrap();
    let spec = JobSpec { resources: Resources { cpus, ..Resources::default() }, ..JobSpec::default() };
    Job::new(JobId::from_number(number), name(vo), name(user), 0, &spec)
}

/// One machine, with `local` CPUs held by a local user until `until`.
pub fn machine(cpus: u32, local: u32, until: Time) -> Cluster {
    let size = Room { cpus, memory_mb: 16_000, ..Room::default() };
    let hardware = Arc::new(Hardware { arch: "x86_64".into(), size, ..Hardware::default() });
    let nodes = vec![Nodes { count: 1, up: true, used: Room { cpus: local, ..Room::default() } }];
    let running = (local > 0).then_some(Running { attempt: None, cpus: local, ends_by: until }).into_iter().collect();
    Cluster { name: "main".into(), classes: vec![NodeClass { hardware, nodes }], running, ..Cluster::default() }
}

/// A site whose batch system starts whatever fits, oldest first.
struct TestSite {
    core: SiteCore,
    cpus: u32,
    free: u32,
    queued: Vec<AttemptId>,
    running: Vec<(AttemptId, Time, Time, Ending)>,
    orders: Vec<MetaAction>,
    reports: Vec<(AttemptId, Report)>,
    /// Every job ends at once in this way.
    fate: Option<Ending>,
    /// A queue that its summary does not show keeps every job waiting.
    stuck: bool,
    silent: bool,
}

struct Rig {
    now: Time,
    meta: MetaCore,
    sites: BTreeMap<SiteName, TestSite>,
    jobs: BTreeMap<JobId, (Job, Seconds, Ending)>,
    /// Every start of a command: the job's number, the site and the time.
    starts: Vec<(u64, String, Time)>,
    actions: Vec<MetaAction>,
}

impl Rig {
    fn new(sites: &[(&str, u32)]) -> Self {
        Self::with(MetaSettings::default(), sites)
    }

    fn with(settings: MetaSettings, sites: &[(&str, u32)]) -> Self {
        let (meta, (jobs, starts, actions)) = (MetaCore::new(settings, FederationId::default(), 0), Default::default());
        let mut rig = Self { now: 0, meta, sites: BTreeMap::new(), jobs, starts, actions };
        for &(site, cpus) in sites {
            let mut core = SiteCore::new(SiteSettings::default());
            core.handle(0, SiteEvent::Vos(vec![(name("a"), None), (name("b"), None)]));
            core.handle(0, SiteEvent::Snapshot(vec![machine(cpus, 0, 0)]));
            let (queued, running, orders, reports, fate, stuck, silent) = Default::default();
            let made = TestSite { core, cpus, free: cpus, queued, running, orders, reports, fate, stuck, silent };
            rig.sites.insert(name(site), made);
            rig.tell(MetaEvent::SiteRegistered { site: name(site), last_summary: None });
        }
        rig.run(0);
        rig
    }

    fn tell(&mut self, event: MetaEvent) {
        self.meta.handle(self.now, event);
    }

    fn site(&mut self, site: &str) -> &mut TestSite {
        self.sites.get_mut(site).unwrap()
    }

    fn state(&self, site: &str) -> SiteState {
        self.meta.site_state(&name(site)).unwrap()
    }

    /// A local user takes all of an idle site for `seconds`, or with 0 gives it back.
    fn occupy(&mut self, site: &str, seconds: Seconds) {
        let (now, site) = (self.now, self.site(site));
        site.free = if seconds > 0 { 0 } else { site.cpus };
        site.core.handle(now, SiteEvent::Snapshot(vec![machine(site.cpus, site.cpus - site.free, now + seconds)]));
        self.run(0);
    }

    fn submit(&mut self, job: Job, run: Seconds) {
        self.submit_ending(job, run, Ending::SUCCESS);
    }

    fn submit_ending(&mut self, job: Job, run: Seconds, ending: Ending) {
        let job = Job { submitted: self.now, ..job };
        self.tell(MetaEvent::Submitted(job.clone()));
        self.jobs.insert(job.id, (job, run, ending));
    }

    /// Lets the rest of this second pass, and `seconds` more.
    fn run(&mut self, seconds: Seconds) {
        for now in self.now..=self.now + seconds {
            self.now = now;
            let settled = (0..10_000).any(|_| !self.round());
            assert!(settled, "the cores keep each other busy at {now}");
        }
    }

    fn started_at(&self, site: &str) -> usize {
        self.starts.iter().filter(|(_, at, _)| at == site).count()
    }

    fn starts_of(&self, number: u64) -> Vec<(&str, Time)> {
        self.starts.iter().filter(|(job, ..)| *job == number).map(|(_, site, at)| (site.as_str(), *at)).collect()
    }

    fn ending(&self, number: u64) -> Option<&Ending> {
        self.actions.iter().find_map(|action| match action {
            MetaAction::Finished { job, ending, .. } if job.number() == number => Some(ending),
            _ => None,
        })
    }

    /// Returns whether any message passed.
    fn round(&mut self) -> bool {
        let (now, mut busy) = (self.now, false);
        for (name, site) in &mut self.sites {
            let started = site.work(now, &self.jobs);
            self.starts.extend(started.iter().map(|attempt| (attempt.job.number(), name.to_string(), now)));
            if !site.silent {
                for (attempt, report) in site.reports.drain(..) {
                    self.meta.handle(now, MetaEvent::Report { site: name.clone(), attempt, at: now, report });
                    busy = true;
                }
                let summary = Arc::new(site.core.summary(now).unwrap());
                self.meta.handle(now, MetaEvent::Summary { site: name.clone(), summary });
            }
        }
        for action in self.meta.poll_actions(now) {
            if let MetaAction::Offer { site, .. }
            | MetaAction::Withdraw { site, .. }
            | MetaAction::Cancel { site, .. } = &action
            {
                self.sites.get_mut(site).unwrap().orders.push(action.clone());
            }
            self.actions.push(action);
            busy = true;
        }
        busy
    }
}

impl TestSite {
    /// Returns the attempts that start.
    fn work(&mut self, now: Time, jobs: &BTreeMap<JobId, (Job, Seconds, Ending)>) -> Vec<AttemptId> {
        let cpus = |attempt: &AttemptId| jobs[&attempt.job].0.resources.cpus;
        for order in if self.silent { Vec::new() } else { std::mem::take(&mut self.orders) } {
            self.obey(now, order, jobs);
        }
        for (attempt, start, _, ending) in self.running.extract_if(.., |(_, _, end, _)| *end <= now) {
            self.free += cpus(&attempt);
            self.core.handle(now, SiteEvent::Ended { attempt, at: now, ending: ending.clone() });
            self.reports.push((
                attempt,
                Report::Ended { ending, usage: Usage { wall_s: (now - start) as f64, ..Usage::default() } },
            ));
        }
        self.act(now);
        let fits = |attempt: &mut AttemptId| {
            let fits = !self.stuck && cpus(attempt) <= self.free;
            self.free -= if fits { cpus(attempt) } else { 0 };
            fits
        };
        let started: Vec<_> = self.queued.extract_if(.., fits).collect();
        for &attempt in &started {
            let (_, run, ending) = jobs[&attempt.job].clone();
            let (run, ending) = self.fate.clone().map_or((run, ending), |fate| (0, fate));
            self.running.push((attempt, now, now + run, ending));
            self.core.handle(now, SiteEvent::Started { attempt, at: now });
            self.reports.push((attempt, Report::Started));
        }
        started
    }

    fn obey(&mut self, now: Time, order: MetaAction, jobs: &BTreeMap<JobId, (Job, Seconds, Ending)>) {
        match order {
            MetaAction::Offer { attempt, terms, .. } => {
                self.core.handle(now, SiteEvent::Offer { attempt, job: jobs[&attempt.job].0.clone(), terms });
                self.act(now);
            }
            MetaAction::Withdraw { attempt, .. } | MetaAction::Cancel { attempt, .. }
                if self.queued.contains(&attempt) =>
            {
                self.queued.retain(|queued| *queued != attempt);
                self.core.handle(now, SiteEvent::Gone { attempt });
                self.reports.push((attempt, Report::Withdrawn));
            }
            MetaAction::Cancel { attempt, .. } => {
                for (_, _, end, ending) in self.running.iter_mut().filter(|(running, ..)| *running == attempt) {
                    (*end, *ending) = (now, Ending::Cancelled);
                }
            }
            _ => {}
        }
    }

    fn act(&mut self, now: Time) {
        for action in self.core.poll_actions(now) {
            match action {
                SiteAction::Accept { attempt, expected_wait_s } => {
                    self.reports.push((attempt, Report::Accepted { expected_wait_s }))
                }
                SiteAction::Refuse { attempt, cause, message } => {
                    self.reports.push((attempt, Report::Refused { cause, message }))
                }
                SiteAction::Expect { .. } => {}
                SiteAction::Submit { attempt, .. } => self.queued.push(attempt),
                SiteAction::Drop { attempt } => self.reports.push((attempt, Report::Withdrawn)),
            }
        }
    }
}
