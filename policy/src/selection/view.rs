//! A site as the meta-broker sees it: its latest summary, corrected for the broker's own jobs since.

use std::sync::Arc;

use gridmoot_api::spec::Resources;
use gridmoot_api::summary::{Allowance, ClassOpenings, Load, Openings, Summary};
use gridmoot_api::{Seconds, Time};

use crate::aggregation::{self, Plan};
use crate::timeline::{Amount, FOREVER};
use crate::{Job, fit};

/// Where a summary has no waits, CPUs are assumed to change hands this often.
const ASSUMED_TURNOVER_S: f64 = 4.0 * 3600.0;
/// The wait where too few nodes are up.
const OUT_OF_ORDER_S: Seconds = 30 * 86_400;

pub struct SiteView {
    pub summary: Arc<Summary>,
    pub load: Load,
    pub allowances: Vec<Allowance>,
    pub clusters: Vec<ClusterView>,
}

pub struct ClusterView {
    pub shape: Openings,
    pub cpus: u64,
    /// Only a full summary tells.
    pub running_jobs: Option<usize>,
    /// When the summary came.
    at: Time,
    /// How many CPUs are open, and until when.
    steps: Vec<(i64, Time)>,
    /// What our jobs have taken since the summary, less what they have given back.
    spent: Amount,
    /// CPU-seconds that we have queued since the summary.
    queued_work: f64,
    plan: Option<Plan>,
}

impl SiteView {
    pub fn new(now: Time, summary: Arc<Summary>) -> Self {
        let clusters = aggregation::read(now, &summary.detail).into_iter();
        let clusters = clusters.map(|(shape, plan)| ClusterView::new(now, shape, plan)).collect();
        Self { load: summary.load, allowances: summary.allowances.clone(), clusters, summary }
    }

    /// Counts an offer that the summary does not include.
    pub fn take(&mut self, now: Time, cluster: usize, job: &Job) {
        let Some(cluster) = self.clusters.get_mut(cluster) else { return };
        let cpus = u64::from(job.resources.total_cpus());
        let (held, jobs) = if cluster.take(now, job) {
            (&mut self.load.busy_cpus, &mut self.load.running_jobs)
        } else {
            (&mut self.load.queued_cpus, &mut self.load.queued_jobs)
        };
        (*held, *jobs) = (held.saturating_add(cpus), jobs.saturating_add(1));
        self.hold(job, cpus as i64);
    }

    /// Undoes `take` for a job that was counted as filling an opening, and never will.
    pub fn untake(&mut self, now: Time, cluster: usize, job: &Job) {
        if self.clusters.get(cluster).is_some_and(|cluster| cluster.spent.cpus >= job.resources.total_cpus().into()) {
            self.give_back(cluster, job, now, true);
        }
    }

    /// Counts the end of a job that had started at `started`.
    pub fn release(&mut self, cluster: usize, job: &Job, started: Time) {
        // Queued jobs are first in line for the CPUs, and only the next summary tells what they left.
        self.give_back(cluster, job, started, self.load.queued_jobs == 0);
    }

    fn give_back(&mut self, cluster: usize, job: &Job, started: Time, opens: bool) {
        let cpus = u64::from(job.resources.total_cpus());
        self.load.busy_cpus = self.load.busy_cpus.saturating_sub(cpus);
        self.load.running_jobs = self.load.running_jobs.saturating_sub(1);
        self.hold(job, -(cpus as i64));
        if let Some(cluster) = self.clusters.get_mut(cluster).filter(|_| opens) {
            cluster.spend(-Amount::from(&job.resources), started + Seconds::from(job.resources.walltime_s));
        }
    }

    /// The VO's quota here, if it has no room for the job.
    pub fn full_quota(&self, job: &Job) -> Option<&Allowance> {
        let cpus = u64::from(job.resources.total_cpus());
        self.allowances.iter().find(|it| it.vo == job.vo && it.held_cpus.saturating_add(cpus) > it.max_cpus)
    }

    /// How long the job would wait in one of the site's clusters.
    pub fn expected_wait(&self, now: Time, cluster: &ClusterView, job: &Job) -> Seconds {
        if cluster.is_open(now, job) {
            return 0;
        }
        let (cpus, walltime) = (job.resources.total_cpus(), job.resources.walltime_s.into());
        let wait = if let Some(plan) = &cluster.plan {
            plan.expected_start(cpus.into(), walltime).map(|start| start - now)
        } else if cluster.shape.waits.is_empty() {
            let wanted = self.load.busy_cpus as f64 + self.load.queued_cpus as f64 + f64::from(cpus);
            let excess = wanted / self.load.cpus as f64 - 1.0;
            (self.load.cpus >= cpus.into()).then_some((excess * ASSUMED_TURNOVER_S) as Seconds)
        } else {
            let behind_ours = (cluster.queued_work / cluster.cpus.max(1) as f64) as Seconds;
            cluster.published_wait(cpus).map(|wait| wait - (now - cluster.at) + behind_ours)
        };
        wait.unwrap_or(OUT_OF_ORDER_S).clamp(1, OUT_OF_ORDER_S)
    }

    fn hold(&mut self, job: &Job, cpus: i64) {
        for allowance in self.allowances.iter_mut().filter(|allowance| allowance.vo == job.vo) {
            allowance.held_cpus = allowance.held_cpus.saturating_add_signed(cpus);
        }
    }
}

impl ClusterView {
    fn new(now: Time, shape: Openings, plan: Option<Plan>) -> Self {
        let until = |walltime_s: Option<u32>| walltime_s.map_or(FOREVER, |walltime| now + Seconds::from(walltime));
        let mut steps: Vec<_> = shape.steps.iter().map(|step| (step.cpus.into(), until(step.walltime_s))).collect();
        if steps.last().is_none_or(|&(_, until)| until != FOREVER) {
            steps.push((0, FOREVER));
        }
        let (cpus, running_jobs) = (fit::total_cpus(&shape), plan.as_ref().map(|plan| plan.running_jobs));
        Self { shape, cpus, running_jobs, at: now, steps, spent: Amount::ZERO, queued_work: 0.0, plan }
    }

    /// CPUs that nothing runs on, whether or not a reservation wants them.
    #[inline]
    pub fn free_cpus(&self) -> i64 {
        self.steps[0].0
    }

    /// CPUs that stay open from now until `end`.
    #[inline]
    pub fn open_cpus(&self, end: Time) -> i64 {
        let mut least = i64::MAX;
        for &(cpus, until) in &self.steps {
            least = least.min(cpus);
            if until >= end {
                break;
            }
        }
        least
    }

    /// Each number of CPUs that is open, and until when.
    pub fn openings(&self) -> impl Iterator<Item = (i64, Time)> {
        self.steps.iter().map(|&(_, until)| (self.open_cpus(until), until))
    }

    /// Whether the job would start at once.
    #[inline]
    pub fn is_open(&self, now: Time, job: &Job) -> bool {
        let Resources { walltime_s, .. } = job.resources;
        self.open_cpus(now + Seconds::from(walltime_s)) >= job.resources.total_cpus().into() && self.has_nodes(job)
    }

    /// Whether the nodes that suit the job have room for it.
    pub fn has_nodes(&self, job: &Job) -> bool {
        let suited = self.shape.classes.iter().filter(|class| fit::suits(&class.hardware, job).is_ok());
        let (mut slots, mut free) = (0u64, -self.spent);
        for class in suited {
            let in_each = |room| fit::slots(&class.hardware, room, &job.resources);
            let idle = u64::from(class.idle_nodes) * in_each(&class.hardware.size);
            let partial = u64::from(class.partial_nodes) * in_each(&class.partial_room);
            slots = slots.saturating_add(idle).saturating_add(partial);
            free += free_amount(class);
        }
        // CPUs that our own jobs gave back are on nodes that the summary does not tell.
        (slots >= job.resources.nodes.into() || self.spent.cpus < 0) && Amount::from(&job.resources).fits_in(free)
    }

    /// The cluster as a summary would show it now.
    pub fn republished(&self, now: Time) -> Openings {
        let mut shape = self.shape.clone();
        let live = self.steps.iter().filter(|&&(_, until)| until > now);
        let step = |&(_, until): &(i64, Time)| {
            let cpus = u32::try_from(self.open_cpus(until)).ok().filter(|&cpus| cpus > 0)?;
            Some((cpus, u32::try_from(until - now).ok()).into())
        };
        shape.steps = live.filter_map(step).collect();
        let age = u32::try_from(now - self.at).unwrap_or(0);
        shape.waits.iter_mut().for_each(|wait| wait.wait_s = wait.wait_s.saturating_sub(age));
        shape
    }

    /// Returns whether the job fills an opening.
    fn take(&mut self, now: Time, job: &Job) -> bool {
        let (need, walltime) = (Amount::from(&job.resources), Seconds::from(job.resources.walltime_s));
        let open = self.is_open(now, job);
        if open {
            self.spend(need, now + walltime);
        } else {
            self.queued_work += need.cpus as f64 * walltime as f64;
        }
        if let Some(plan) = &mut self.plan {
            plan.enqueue(need.cpus, walltime);
        }
        open
    }

    fn spend(&mut self, amount: Amount, end: Time) {
        self.spent += amount;
        for (cpus, until) in &mut self.steps {
            *cpus -= amount.cpus;
            if *until >= end {
                break;
            }
        }
    }

    /// Interpolates between the published widths; `None` beyond the widest.
    fn published_wait(&self, cpus: u32) -> Option<Seconds> {
        let waits = &self.shape.waits;
        let place = waits.iter().position(|wait| wait.cpus >= cpus)?;
        let (narrower, wider) = (waits[place.saturating_sub(1)], waits[place]);
        let along = f64::from(cpus.saturating_sub(narrower.cpus)) / f64::from((wider.cpus - narrower.cpus).max(1));
        Some((f64::from(narrower.wait_s) * (1.0 - along) + f64::from(wider.wait_s) * along) as Seconds)
    }
}

/// At most what the class has free. Memory of unknown size is plenty.
fn free_amount(class: &ClassOpenings) -> Amount {
    const PLENTY: u64 = 1 << 42;
    let over_nodes = |idle: u64, partial: u64| {
        let idle = idle.saturating_mul(class.idle_nodes.into());
        idle.saturating_add(partial.saturating_mul(class.partial_nodes.into())).min(PLENTY) as i64
    };
    let (size, partial) = (&class.hardware.size, &class.partial_room);
    Amount {
        cpus: class.free_cpus.min(PLENTY) as i64,
        memory_mb: if size.memory_mb == 0 { PLENTY as i64 } else { over_nodes(size.memory_mb, partial.memory_mb) },
        gpus: over_nodes(size.gpus.into(), partial.gpus.into()),
    }
}
