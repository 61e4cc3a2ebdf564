//! A [`FlowCore`] and its sites on virtual time. A job runs for a tenth of its walltime, over the site's speed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use gridmoot_api::ending::{Ending, Usage};
use gridmoot_api::id::{AttemptId, FederationId, JobId};
use gridmoot_api::name::SiteName;
use gridmoot_api::spec::JobSpec;
use gridmoot_api::summary::{Cluster, Hardware, NodeClass, Nodes, Room};
use gridmoot_api::sync::Report;
use gridmoot_api::workflow::{WorkflowId, WorkflowPolicy};
use gridmoot_api::{Seconds, Time};

use crate::Job;
use crate::meta::{MetaAction, MetaCore, MetaEvent, MetaSettings};
use crate::site::{SiteAction, SiteCore, SiteEvent, SiteSettings};
use crate::workflow::{FlowAction, FlowCore, NewTask, NewWorkflow};

pub struct Bench {
    pub core: FlowCore,
    pub now: Time,
    pub log: Vec<(Time, FlowAction)>,
    /// How many more times each of these jobs fails.
    pub failures: BTreeMap<JobId, u32>,
    jobs: BTreeMap<JobId, Job>,
    sites: BTreeMap<SiteName, (SiteCore, f32)>,
    ends: BTreeSet<(Time, AttemptId, SiteName, Seconds)>,
}

pub fn site(name: &str) -> SiteName {
    name.parse().unwrap()
}

/// Numbers are spaced so that any job can be an array.
pub fn id(number: usize) -> JobId {
    JobId::from_number((number as u64 + 1) << 20)
}

pub fn job(number: usize, vo: &str, run_s: u32) -> Job {
    let mut spec = JobSpec { app: Some(format!("runs-{run_s}")), ..JobSpec::default() };
    spec.resources.walltime_s = 10 * run_s;
    Job::new(id(number), vo.parse().unwrap(), "ada".parse().unwrap(), 0, &spec)
}

impl Bench {
    /// Each site has a name, CPUs and a speed.
    pub fn new(sites: &[(&str, u32, f32)]) -> Self {
        let mut core = FlowCore::new(MetaCore::new(MetaSettings::default(), FederationId(id(0).0), 0));
        let sites = sites.iter().map(|&(name, cpus, speed)| {
            core.handle(0, MetaEvent::SiteRegistered { site: site(name), last_summary: None });
            let hardware = Arc::new(Hardware { speed, ..Hardware::default() });
            let nodes = vec![Nodes { count: cpus, up: true, used: Room::default() }];
            let mut broker = SiteCore::new(SiteSettings::default());
            broker.handle(0, SiteEvent::Vos(["a", "b"].map(|vo| (vo.parse().unwrap(), None)).into()));
            let cluster = Cluster { classes: vec![NodeClass { hardware, nodes }], ..Cluster::default() };
            broker.handle(0, SiteEvent::Snapshot(vec![cluster]));
            (site(name), (broker, speed))
        });
        let sites = sites.collect();
        let (log, failures, jobs, ends) = Default::default();
        let mut bench = Self { core, now: 0, log, failures, jobs, sites, ends };
        bench.sync();
        bench
    }

    pub fn submit(&mut self, job: Job) {
        self.jobs.insert(job.id, job.clone());
        self.core.handle(self.now, MetaEvent::Submitted(job));
    }

    /// Each task is named by its position.
    pub fn add(&mut self, policy: WorkflowPolicy, tasks: Vec<(Job, Vec<usize>)>) -> WorkflowId {
        let (jobs, parents): (Vec<_>, Vec<_>) = tasks.into_iter().unzip();
        let (id, graph) = (WorkflowId(jobs[0].id.element(0).0), parents.try_into().unwrap());
        self.jobs.extend(jobs.iter().map(|job| (job.id, job.clone())));
        let task = |(position, job): (usize, Job)| NewTask {
            name: position.to_string(),
            job,
            inputs: Vec::new(),
            ended: None,
            failed_at: None,
        };
        let tasks = jobs.into_iter().enumerate().map(task).collect();
        self.core.add_workflow(NewWorkflow { id, policy, submitted: self.now, cancel_requested: false, graph, tasks });
        id
    }

    pub fn run_until(&mut self, end: Time) {
        while self.now < end {
            while let Some((_, attempt, site, run)) = self.ends.first().filter(|end| end.0 <= self.now).cloned() {
                self.ends.pop_first();
                let fails = self.failures.get_mut(&attempt.job).filter(|left| **left > 0).map(|left| *left -= 1);
                self.end(&site, attempt, Ending::Exited { code: fails.is_some().into() }, run);
            }
            loop {
                self.sync();
                let actions = self.core.poll_actions(self.now);
                if actions.is_empty() {
                    break;
                }
                actions.into_iter().for_each(|action| self.act(action));
            }
            self.now += 1;
        }
    }

    /// When and where each start of the job was.
    pub fn starts(&self, job: JobId) -> Vec<(Time, &str)> {
        let starts = self.log.iter().filter_map(|(at, action)| match action {
            FlowAction::Job(MetaAction::Started { attempt, site, .. }) if attempt.job == job => {
                Some((*at, site.as_str()))
            }
            _ => None,
        });
        starts.collect()
    }

    /// When and how the job ended, which it must have done once.
    pub fn ending(&self, wanted: JobId) -> (Time, &Ending) {
        let ends = self.log.iter().filter_map(|(at, action)| match action {
            FlowAction::Job(MetaAction::Finished { job, ending, .. }) if *job == wanted => Some((*at, ending)),
            _ => None,
        });
        let [end] = ends.collect::<Vec<_>>()[..] else { panic!("{wanted} did not end exactly once") };
        end
    }

    fn act(&mut self, action: FlowAction) {
        match action.clone() {
            FlowAction::Job(MetaAction::Offer { attempt, site, terms, .. }) => {
                let job = Job { id: attempt.job, ..self.jobs[&attempt.job.array()].clone() };
                self.tell(&site, SiteEvent::Offer { attempt, job, terms });
            }
            FlowAction::Job(MetaAction::Cancel { attempt, site }) if self.ends.iter().any(|end| end.1 == attempt) => {
                self.ends.retain(|end| end.1 != attempt);
                self.end(&site, attempt, Ending::Cancelled, 0);
            }
            FlowAction::Job(MetaAction::Cancel { attempt, site } | MetaAction::Withdraw { attempt, site, .. }) => {
                self.tell(&site, SiteEvent::Recall { attempt });
            }
            _ => {}
        }
        self.log.push((self.now, action));
    }

    fn sync(&mut self) {
        let now = self.now;
        for site in self.sites.keys().cloned().collect::<Vec<_>>() {
            self.core.handle(now, MetaEvent::SiteHeard { site: site.clone(), held_s: 20 });
            for action in self.sites.get_mut(&site).unwrap().0.poll_actions(now) {
                let (attempt, report) = match action {
                    SiteAction::Accept { attempt, expected_wait_s } => (attempt, Report::Accepted { expected_wait_s }),
                    SiteAction::Refuse { attempt, cause, message } => (attempt, Report::Refused { cause, message }),
                    SiteAction::Drop { attempt } => (attempt, Report::Withdrawn),
                    SiteAction::Expect { .. } => continue,
                    SiteAction::Submit { attempt, .. } => {
                        let walltime_s = self.jobs[&attempt.job.array()].resources.walltime_s;
                        let run = (walltime_s as f32 / 10.0 / self.sites[&site].1).ceil() as Seconds;
                        self.ends.insert((now + run, attempt, site.clone(), run));
                        self.tell(&site, SiteEvent::Started { attempt, at: now });
                        (attempt, Report::Started)
                    }
                };
                self.core.handle(now, MetaEvent::Report { site: site.clone(), attempt, at: now, report });
            }
            let summary = Arc::new(self.sites.get_mut(&site).unwrap().0.summary(now).unwrap());
            self.core.handle(now, MetaEvent::Summary { site, summary });
        }
    }

    fn end(&mut self, site: &SiteName, attempt: AttemptId, ending: Ending, run: Seconds) {
        self.tell(site, SiteEvent::Ended { attempt, at: self.now, ending: ending.clone() });
        let report = Report::Ended { ending, usage: Usage { wall_s: run as f64, ..Usage::default() } };
        self.core.handle(self.now, MetaEvent::Report { site: site.clone(), attempt, at: self.now, report });
    }

    fn tell(&mut self, site: &SiteName, event: SiteEvent) {
        self.sites.get_mut(site).unwrap().0.handle(self.now, event);
    }
}
