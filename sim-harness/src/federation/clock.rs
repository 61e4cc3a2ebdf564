//! Virtual time: steps the sites and the production `MetaCore` until every job has ended.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

use gridmoot_api::id::{AttemptId, FederationId, JobId};
use gridmoot_api::job::JobState;
use gridmoot_api::name::SiteName;
use gridmoot_api::summary::Summary;
use gridmoot_api::sync::Report;
use gridmoot_api::{Seconds, Time};
use gridmoot_policy::meta::{MetaAction, MetaCore, MetaEvent, MetaSettings};
use gridmoot_policy::workflow::{FlowAction, FlowCore};
use rustc_hash::FxHashMap;

use super::site::{Order, SimSite};
use super::world::World;
use super::{JobRun, Run, SiteRun, Traffic};
use crate::metrics::Outcome;
use crate::workflow::WorkflowRun;

/// Progress is reported after this many jobs.
const PROGRESS_STEP: usize = 4096;

/// What has happened so far.
#[derive(Default)]
pub struct Ledger {
    pub traffic: Traffic,
    pub workflows: Vec<WorkflowRun>,
    /// By job: the site, start and length of the first run that reached its end.
    runs: Vec<Option<(usize, Time, Seconds)>>,
    predictions: Vec<Seconds>,
    local_ends: usize,
    samples: u32,
    sampled_bytes: usize,
    sampled_time: Duration,
}

impl Ledger {
    pub fn ran(&mut self, tag: AttemptId, site: usize, start: Time, run: Seconds) {
        self.runs[tag.job.number() as usize].get_or_insert((site, start, run));
        self.local_ends += usize::from(tag.number == 0);
    }

    pub fn sample(&mut self, time: Duration, summary: &Summary) {
        self.samples += 1;
        self.sampled_time += time;
        self.sampled_bytes += serde_json::to_vec(summary).map_or(0, |json| json.len());
    }
}

struct Clock<'a> {
    world: &'a World,
    meta: FlowCore,
    sites: Vec<SimSite<'a>>,
    places: FxHashMap<&'a SiteName, usize>,
    /// When each site or its link is next due. `alarms` may hold times that no longer count.
    wakes: Vec<Option<Time>>,
    alarms: BinaryHeap<Reverse<(Time, usize)>>,
    ledger: Ledger,
    submitted: usize,
    grid_ends: usize,
}

impl World {
    /// Runs every job to its end. `progress` is told from time to time how many more have been submitted.
    pub fn run(&self, progress: &dyn Fn(usize)) -> Run {
        let mut clock = Clock::new(self);
        let mut reported = 0;
        while let Some(now) = clock.next_time() {
            clock.tick(now);
            if clock.submitted - reported >= PROGRESS_STEP {
                progress(clock.submitted - std::mem::replace(&mut reported, clock.submitted));
            }
        }
        progress(self.lone_jobs - reported);
        clock.into_run()
    }
}

impl<'a> Clock<'a> {
    fn new(world: &'a World) -> Self {
        let (scenario, jobs) = (&world.scenario, world.jobs.len());
        let settings = MetaSettings { seed: scenario.policy.seed ^ scenario.seed, ..scenario.policy.clone() };
        let mut meta = MetaCore::new(settings, FederationId::default(), 0);
        for site in &world.sites {
            meta.handle(0, MetaEvent::SiteRegistered { site: site.name.clone(), last_summary: None });
        }
        Self {
            world,
            meta: FlowCore::new(meta),
            sites: (0..world.sites.len()).map(|place| SimSite::new(world, place)).collect(),
            places: world.sites.iter().enumerate().map(|(place, site)| (&site.name, place)).collect(),
            wakes: vec![Some(0); world.sites.len()],
            alarms: (0..world.sites.len()).map(|place| Reverse((0, place))).collect(),
            ledger: Ledger { runs: vec![None; jobs], predictions: vec![0; jobs], ..Ledger::default() },
            submitted: 0,
            grid_ends: 0,
        }
    }

    fn next_time(&mut self) -> Option<Time> {
        if self.grid_ends + self.ledger.local_ends == self.world.jobs.len() {
            return None;
        }
        while self.alarms.peek().is_some_and(|&Reverse((time, site))| self.wakes[site] != Some(time)) {
            self.alarms.pop();
        }
        let job = self.world.jobs[..self.world.lone_jobs].get(self.submitted).map(|model| model.job.submitted);
        let workflow = self.world.submissions.get(self.ledger.workflows.len()).map(|submission| submission.at);
        [job, workflow, self.alarms.peek().map(|Reverse((time, _))| *time), self.meta.next_wake()]
            .into_iter()
            .flatten()
            .min()
    }

    /// One round of a second: arrivals, then the sites, then the meta-broker. Its orders may make another round due.
    fn tick(&mut self, now: Time) {
        self.submit_workflows(now);
        let lone_jobs = &self.world.jobs[..self.world.lone_jobs];
        while let Some(model) = lone_jobs.get(self.submitted).filter(|model| model.job.submitted <= now) {
            if model.grid {
                self.meta.handle(now, MetaEvent::Submitted(model.job.clone()));
                self.ledger.predictions[self.submitted] = self.meta.predicted_run(now, &model.job);
            } else {
                self.sites[model.home].submit_local(now, &model.job);
                self.wake(model.home, Some(now));
            }
            self.submitted += 1;
        }
        while let Some(&Reverse((time, place))) = self.alarms.peek().filter(|Reverse((time, _))| *time <= now) {
            self.alarms.pop();
            if self.wakes[place].take_if(|wake| *wake == time).is_none() {
                continue;
            }
            let site = &mut self.sites[place];
            site.step(now, &mut self.ledger);
            while let Some(event) = site.news.receive(now) {
                self.meta.handle(now, event);
            }
            let next = site.next_wake().into_iter().chain(site.news.next_arrival()).min();
            self.wake(place, next.map(|next| next.max(now + 1)));
        }
        loop {
            let actions = self.meta.poll_actions(now);
            let mut answered = false;
            actions.into_iter().for_each(|action| answered |= self.carry_out(now, action));
            if !answered {
                break;
            }
        }
    }

    fn submit_workflows(&mut self, now: Time) {
        let (world, runs) = (self.world, &mut self.ledger.workflows);
        while let Some(table) = &world.scenario.workflows
            && let Some(submission) = world.submissions.get(runs.len()).filter(|submission| submission.at <= now)
        {
            self.meta.add_workflow(submission.workflow(runs.len(), table.policy, &world.jobs));
            runs.push(WorkflowRun { file: submission.file, makespan_s: None, useful_cpu_s: 0, lost_cpu_s: 0 });
        }
    }

    /// Returns whether the core has been told something in return.
    fn carry_out(&mut self, now: Time, action: FlowAction) -> bool {
        if let FlowAction::Workflow { id, state: JobState::Succeeded, .. } = action {
            let number = JobId::from(id).number() as usize;
            self.ledger.workflows[number].makespan_s = Some(now - self.world.submissions[number].at);
        }
        let FlowAction::Job(action) = action else { return false };
        let (site, order) = match action {
            MetaAction::Offer { attempt, site, terms, .. } => {
                self.ledger.traffic.offers += 1;
                (site, Order::Offer(attempt, terms))
            }
            MetaAction::Withdraw { attempt, site, .. } => {
                self.ledger.traffic.withdrawals += 1;
                let is_its_offer = |order: &Order| matches!(order, Order::Offer(offered, ..) if *offered == attempt);
                if self.sites[self.places[&site]].orders.unsend(now, is_its_offer) {
                    self.meta.handle(now, MetaEvent::Report { site, attempt, at: now, report: Report::Withdrawn });
                    return true;
                }
                (site, Order::Withdraw(attempt))
            }
            MetaAction::Cancel { attempt, site } => (site, Order::Cancel(attempt)),
            MetaAction::Finished { .. } => {
                self.grid_ends += 1;
                return false;
            }
            MetaAction::Started { .. } | MetaAction::Requeued { .. } => return false,
        };
        let place = self.places[&site];
        self.sites[place].orders.send(now, order);
        self.wake(place, self.sites[place].orders.next_arrival());
        false
    }

    fn wake(&mut self, site: usize, at: Option<Time>) {
        if let Some(at) = at.filter(|at| self.wakes[site].is_none_or(|set| *at < set)) {
            self.wakes[site] = Some(at);
            self.alarms.push(Reverse((at, site)));
        }
    }

    fn into_run(self) -> Run {
        let Ledger { traffic, workflows, runs, predictions, samples, sampled_bytes, sampled_time, .. } = self.ledger;
        let lone_jobs = &self.world.jobs[..self.world.lone_jobs];
        let ran = lone_jobs.iter().zip(runs).zip(predictions).filter_map(|((model, run), predicted)| {
            let (site, start, run) = run?;
            let outcome = Outcome { submit: model.job.submitted, start, run, cpus: model.job.resources.total_cpus() };
            let predicted = model.grid.then_some((predicted, model.run));
            Some(JobRun { id: model.id, home: model.home, site, user: model.user, outcome, predicted })
        });
        let jobs: Vec<JobRun> = ran.collect();
        let sites = self.world.sites.iter().map(|site| SiteRun {
            name: site.name.clone(),
            cpus: site.machines.iter().map(|machine| u64::from(machine.cpus())).sum(),
            notes: site.notes.clone(),
        });
        let (summary_bytes, aggregation_time) =
            (sampled_bytes as f64 / f64::from(samples.max(1)), sampled_time / samples.max(1));
        Run {
            failed_jobs: lone_jobs.len() - jobs.len(),
            workflows,
            jobs,
            sites: sites.collect(),
            traffic: Traffic { summary_bytes, aggregation_time, ..traffic },
        }
    }
}
