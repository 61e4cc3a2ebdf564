//! One of a site's clusters: its latest snapshot with the broker's own attempts laid over it, and its grid queue.

use gridmoot_api::id::AttemptId;
use gridmoot_api::summary::{Cluster, Load, Openings, Queued, Record, Running};
use gridmoot_api::{Seconds, Time};

use super::nodes;
use crate::Job;
use crate::aggregation::{Plan, shape_of};
use crate::backfill::{Backfilling, Queue, Request};
use crate::timeline::{Amount, Timeline};

pub struct Partition {
    pub cluster: Cluster,
    /// What it could run if it were idle.
    pub shape: Openings,
    /// Accepted attempts that the batch system has not been given.
    pub held: Queue<AttemptId>,
    /// Our attempts in the batch system's queue.
    pub submitted: usize,
    pub record: Record,
    plan: Option<Plan>,
    /// Kept up to date between snapshots, since a large cluster runs thousands of jobs.
    occupancy: Option<Timeline>,
}

impl Partition {
    pub fn new(cluster: Cluster, backfilling: Backfilling) -> Self {
        let held = Queue::new(backfilling, Amount::ZERO);
        Self {
            shape: shape_of(&cluster),
            cluster,
            held,
            submitted: 0,
            record: Record::default(),
            plan: None,
            occupancy: None,
        }
    }

    pub fn replace(&mut self, cluster: Cluster) {
        (self.shape, self.cluster, self.plan, self.occupancy) = (shape_of(&cluster), cluster, None, None);
    }

    pub fn plan(&mut self, now: Time) -> &mut Plan {
        self.plan.take_if(|plan| plan.committed.now() != now);
        self.plan.get_or_insert_with(|| {
            self.occupancy.take_if(|occupancy| occupancy.now() > now);
            let occupancy = self.occupancy.get_or_insert_with(|| Plan::occupancy(now, &self.cluster));
            occupancy.advance(now);
            Plan::around(occupancy.clone(), &self.cluster)
        })
    }

    /// The cluster with the plan last made for it.
    pub fn planned(&self) -> Option<(&Cluster, &Plan)> {
        Some((&self.cluster, self.plan.as_ref()?))
    }

    /// Whether the batch system would start the job at once.
    pub fn is_open(&mut self, now: Time, job: &Job) -> bool {
        let limit = self.limit(job);
        nodes::have_room(&self.cluster.classes, job) && self.plan(now).fits_now(cpus(job).into(), limit)
    }

    /// How long the job would wait; `None` if too few nodes are up.
    pub fn expected_wait(&mut self, now: Time, job: &Job) -> Option<Seconds> {
        if self.is_open(now, job) {
            return Some(0);
        }
        let (limit, plan) = (self.limit(job), self.plan(now));
        let start = plan.expected_start(cpus(job).into(), limit)?;
        // With CPUs to spare but no node that suits, there is no telling which running job is in the way.
        Some((if start > now { start } else { plan.committed.horizon() } - now).max(1))
    }

    /// Puts an attempt at the end of the batch system's queue. With `on_nodes` it is about to start.
    pub fn enqueue(&mut self, attempt: AttemptId, job: &Job, on_nodes: bool) {
        let entry =
            Queued { attempt: Some(attempt), cpus: cpus(job), walltime_s: self.limit(job), expected_start: None };
        self.cluster.queued.push(entry);
        if let Some(plan) = &mut self.plan {
            plan.enqueue(entry.cpus.into(), entry.walltime_s);
        }
        if on_nodes {
            nodes::occupy(&mut self.cluster.classes, job);
        }
    }

    /// Shows an attempt as running since `at`. With `on_nodes` its nodes are marked as used already.
    pub fn start(&mut self, attempt: AttemptId, job: &Job, at: Time, on_nodes: bool) {
        if !self.dequeue(attempt) && self.cluster.running.iter().any(|job| job.attempt == Some(attempt)) {
            return;
        }
        let running = Running { attempt: Some(attempt), cpus: cpus(job), ends_by: at + self.limit(job) };
        self.cluster.running.push(running);
        self.occupancy.iter_mut().for_each(|occupancy| occupancy.add(Plan::span(&running)));
        if !on_nodes {
            nodes::occupy(&mut self.cluster.classes, job);
        }
    }

    pub fn expect_end(&mut self, attempt: AttemptId, end: Time) {
        self.plan = None;
        self.cluster.running.iter_mut().filter(|job| job.attempt == Some(attempt)).for_each(|job| job.ends_by = end);
        self.occupancy = None;
    }

    /// Takes an attempt out, wherever it is shown.
    pub fn remove(&mut self, attempt: AttemptId, job: &Job, on_nodes: bool) {
        let running = self.cluster.running.iter().position(|job| job.attempt == Some(attempt));
        let running = running.map(|place| self.cluster.running.swap_remove(place));
        if let (Some(running), Some(occupancy)) = (&running, &mut self.occupancy) {
            occupancy.remove(Plan::span(running));
        }
        if (self.dequeue(attempt) && on_nodes) || running.is_some() {
            nodes::vacate(&mut self.cluster.classes, job);
        }
    }

    /// Adds the cluster to a site's totals.
    pub fn count_in(&mut self, now: Time, load: &mut Load) {
        load.cpus += self.plan(now).cpus as u64;
        let Cluster { running, queued, .. } = &self.cluster;
        load.busy_cpus += running.iter().map(|job| u64::from(job.cpus)).sum::<u64>();
        load.queued_cpus += queued.iter().map(|job| u64::from(job.cpus)).sum::<u64>() + self.held.waiting_cpus() as u64;
        load.running_jobs += running.len() as u64;
        load.queued_jobs += (queued.len() + self.held.waiting_count()) as u64;
    }

    /// The job as the grid queue sees it.
    pub fn request(&self, now: Time, job: &Job) -> Request {
        Request { owner: Some(job.owner()), ..Request::new(Amount::cpus(cpus(job).into()), now, self.limit(job)) }
    }

    /// The time that the batch system plans the job with.
    fn limit(&self, job: &Job) -> Seconds {
        let most = self.cluster.max_walltime_s.unwrap_or(u32::MAX).max(job.resources.walltime_s);
        job.resources.walltime_s.saturating_add(self.cluster.margin_s).min(most).into()
    }

    fn dequeue(&mut self, attempt: AttemptId) -> bool {
        self.plan = None;
        let place = self.cluster.queued.iter().position(|job| job.attempt == Some(attempt));
        place.map(|place| self.cluster.queued.remove(place)).is_some()
    }
}

fn cpus(job: &Job) -> u32 {
    job.resources.total_cpus()
}
