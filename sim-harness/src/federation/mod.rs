//! A whole federation in virtual time: modelled batch systems and links round the production cores.

mod batch;
mod clock;
mod hardware;
pub(crate) mod link;
mod needs;
mod site;
#[cfg(test)]
mod tests;
pub(crate) mod world;

use std::time::Duration;

use gridmoot_api::Seconds;
use gridmoot_api::name::SiteName;

pub use self::world::{Traces, World};
use crate::metrics::Outcome;
use crate::trace::{Notes, TraceId};
use crate::workflow::WorkflowRun;

/// What happened in one run. Only `aggregation_time` differs between two runs of one scenario.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Run {
    /// The jobs that ran to their end, in order of submission.
    pub jobs: Vec<JobRun>,
    /// Grid jobs that used up their retries, or that every site refused.
    pub failed_jobs: usize,
    /// In order of submission. Their tasks are not among `jobs`.
    pub workflows: Vec<WorkflowRun>,
    pub sites: Vec<SiteRun>,
    pub traffic: Traffic,
}

/// A job, and the attempt that finished it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct JobRun {
    pub id: TraceId,
    /// Indexes into [`Run::sites`].
    pub home: usize,
    pub site: usize,
    /// Its number in its trace.
    pub user: u32,
    pub outcome: Outcome,
    /// For a grid job, its run time at speed 1 as predicted at submission, and as recorded.
    pub predicted: Option<(Seconds, Seconds)>,
}

impl JobRun {
    /// Whether it went through the broker.
    pub fn is_grid(&self) -> bool {
        self.predicted.is_some()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct SiteRun {
    pub name: SiteName,
    pub cpus: u64,
    /// What was left out of its trace.
    pub notes: Notes,
}

/// What passed between the sites and the meta-broker.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Traffic {
    pub summaries: u64,
    /// The mean size of a summary as JSON, over a sample.
    pub summary_bytes: f64,
    /// The mean time that a site took to make one, over the same sample.
    pub aggregation_time: Duration,
    pub offers: u64,
    /// Offers of a job that the site could never run.
    pub false_matches: u64,
    /// Offers for an opening that the site did not have.
    pub missed_openings: u64,
    pub withdrawals: u64,
    /// Grid attempts that failed, and the CPU time that they had used.
    pub lost_attempts: u64,
    pub lost_cpu_s: u64,
}
