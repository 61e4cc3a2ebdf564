//! What each site would do for a job, in numbers, for a workflow's policy.

use gridmoot_api::name::SiteName;
use gridmoot_api::{Seconds, Time};

use super::MetaCore;
use super::explain::run_on;
use crate::Job;
use crate::selection::{Ask, Candidate, Expected};

/// One site's part.
#[derive(Clone, Debug, PartialEq)]
pub struct Prospect {
    pub site: SiteName,
    /// In the clusters that could run the job.
    pub cpus: u64,
    /// Those on which a job of its walltime could start now, net of offers.
    pub open_cpus: u64,
    pub wait_s: Seconds,
    pub run_s: Seconds,
    /// Attempts lost per second of running, lately.
    pub losses_per_s: f64,
    /// How often it has fallen silent lately, and for how long on average.
    pub cuts_per_s: f64,
    pub outage_s: f64,
}

impl MetaCore {
    /// What each site that takes jobs now, and could run this one, would do for it.
    pub fn prospects(&self, now: Time, job: &Job) -> Vec<Prospect> {
        let seeker = self.stranger(job);
        let (ask, candidates) =
            (Ask { now, job, expected: Expected::default(), due: false }, self.candidates(now, seeker));
        let run = self.mean_run(now, seeker);
        let at_site = |clusters: &[Candidate]| {
            let times = |it: &Candidate| (it.expected_wait(&ask), run_on(it.view, job, run));
            let (wait_s, run_s) = clusters.iter().map(times).min_by_key(|(wait, run)| wait + run)?;
            let end = now + Seconds::from(job.resources.walltime_s);
            let record = &self.sites[clusters.first()?.site].record;
            Some(Prospect {
                site: clusters.first()?.name.clone(),
                cpus: clusters.iter().map(|it| it.view.cpus).sum(),
                open_cpus: clusters.iter().map(|it| it.view.open_cpus(end).max(0) as u64).sum(),
                wait_s,
                run_s,
                losses_per_s: record.losses_per_s(now),
                cuts_per_s: record.cuts_per_s(now),
                outage_s: record.outage_s(now),
            })
        };
        candidates.chunk_by(|one, other| one.site == other.site).filter_map(at_site).collect()
    }
}
