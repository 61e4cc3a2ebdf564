//! `best-rank`, after Rodero's bestBrokerRank: the best-ranked cluster that has the CPUs free.
//! Jobs that fit nowhere wait in the pool under job-rank backfilling.

use gridmoot_api::Seconds;
use gridmoot_api::explain::Placement;
use gridmoot_api::summary::ClassOpenings;
use serde::{Deserialize, Serialize};

use super::{Ask, Candidate, Expected, Strategy, least};
use crate::{Job, fit};

/// The weights in the ranks of the `best-rank` strategies.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RankFactors {
    pub mhz: f64,
    pub running_jobs: f64,
    pub slowdown: f64,
    /// For each MHz above the job's minimum.
    pub spare_mhz: f64,
    pub spare_memory: f64,
    pub spare_disk: f64,
    /// Multiplies the rank of the job's home site.
    pub home: f64,
    /// The same under `best-rank-slow`.
    pub slow_home: f64,
    /// The weights of CPUs, memory and disk in the rank of a job.
    pub job: [f64; 3],
}

impl Default for RankFactors {
    fn default() -> Self {
        Self {
            mhz: 50.0,
            running_jobs: 40_000.0,
            slowdown: 100_000.0,
            spare_mhz: 200.0,
            spare_memory: 4.0,
            spare_disk: 1.0,
            home: 1.05,
            slow_home: 1.10,
            job: [1.0, 0.0, 0.0],
        }
    }
}

impl RankFactors {
    pub(super) fn rank(&self, ask: &Ask, candidate: &Candidate, node_terms: f64, running_jobs: f64) -> f64 {
        let rank = 1.0 + node_terms + self.running_jobs / (1.0 + running_jobs) + self.slowdown_term(candidate);
        if candidate.is_home(ask) { rank * self.home } else { rank }
    }

    pub(super) fn slowdown_term(&self, candidate: &Candidate) -> f64 {
        self.slowdown / (1.0 + f64::from(candidate.site_view.summary.record.slowdown))
    }

    /// The terms for the processor's speed, and for each minimum that the job states.
    pub(super) fn node_terms(&self, job: &Job, class: &ClassOpenings) -> f64 {
        let (mhz, size) = (f64::from(class.hardware.mhz), class.hardware.size);
        let free = if class.idle_nodes > 0 { size } else { class.partial_room };
        let spare = |asked: u64, free: u64, size: u64| match asked.min(size) {
            0 => 0.0,
            _ => (1.0 + free as f64 - asked as f64) / size as f64,
        };
        let min_mhz = job.requires.as_ref().and_then(|requires| requires.min_mhz);
        self.mhz * mhz
            + min_mhz.map_or(0.0, |least| 1.0 + self.spare_mhz * (mhz - f64::from(least)))
            + self.spare_memory * spare(job.resources.memory_mb, free.memory_mb, size.memory_mb)
            + self.spare_disk * spare(job.resources.disk_mb, free.disk_mb, size.disk_mb)
    }

    pub(super) fn job_rank(&self, job: &Job) -> f64 {
        let ([cpus, memory, disk], each) = (self.job, &job.resources);
        f64::from(each.nodes)
            * (cpus * f64::from(each.cpus) + memory * each.memory_mb as f64 + disk * each.disk_mb as f64)
    }
}

impl Candidate<'_> {
    /// Unlike an opening, this ignores reservations and queues, as the published method does.
    pub(super) fn has_free_cpus(&self, ask: &Ask) -> bool {
        self.view.free_cpus() >= ask.job.resources.total_cpus().into() && self.view.has_nodes(ask.job)
    }
}

pub struct BestRank(pub RankFactors);

impl Strategy for BestRank {
    fn admits(&self, ask: &Ask, candidate: &Candidate) -> bool {
        candidate.has_free_cpus(ask)
    }

    fn choose<'a>(&self, ask: &Ask, candidates: &[Candidate<'a>]) -> Option<(Candidate<'a>, Placement)> {
        let rank = |it: &Candidate| {
            let suited = it.view.shape.classes.iter().filter(|class| fit::suits(&class.hardware, ask.job).is_ok());
            let best = suited.map(|class| self.0.node_terms(ask.job, class)).fold(f64::MIN, f64::max);
            let running_jobs = it.view.running_jobs.map_or(it.site_view.load.running_jobs as f64, |jobs| jobs as f64);
            self.0.rank(ask, it, best, running_jobs)
        };
        Some((least(candidates, |it| -rank(it))?, Placement::Rank))
    }

    fn patience(&self, _expected: Expected) -> Option<Seconds> {
        None
    }

    fn job_rank(&self, job: &Job) -> Option<f64> {
        Some(self.0.job_rank(job))
    }
}
