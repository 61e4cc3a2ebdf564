//! What a workflow policy decides, and what it knows when it does.

use gridmoot_api::name::SiteName;
use gridmoot_api::workflow::WorkflowPolicy;

use super::{dls, greedy, heft, reliable};

/// Orders ready tasks and rates their sites. [`super::plan`] does the rest, the same way for each.
pub trait Policy: Sync {
    /// A task's length, from its fits, of which there is at least one. Its *level* is the greatest sum of weights on
    /// a path from it to the end. Ready tasks go in order of level, then of arrival.
    fn weight(&self, fits: &[Fit]) -> f64;

    /// How many of the first ready tasks compete for each step. With none, ordinary selection chooses the sites.
    fn contenders(&self) -> usize {
        1
    }

    /// In seconds, if the task could start now. Each step takes the pair with the most merit less its expected start.
    fn merit(&self, pair: &Pair) -> f64;

    /// Whether merit counts the risk of a loss, so that a site need not be ruled out for having lost the task.
    fn weighs_losses(&self) -> bool {
        false
    }
}

pub fn named(name: WorkflowPolicy) -> &'static dyn Policy {
    match name {
        WorkflowPolicy::Greedy => &greedy::Greedy,
        WorkflowPolicy::Heft => &heft::Heft,
        WorkflowPolicy::Dls => &dls::Dls,
        WorkflowPolicy::Reliable => &reliable::Reliable,
    }
}

/// How a task would fare at one site that can take it.
#[derive(Clone, Debug)]
pub struct Fit {
    pub site: SiteName,
    pub site_cpus: u64,
    /// CPUs on which such a task could start now.
    pub open_cpus: u64,
    /// The site's own forecast, for one such task.
    pub wait_s: f64,
    pub run_s: f64,
    /// For fetching its inputs and delivering its outputs.
    pub transfer_s: f64,
    /// The part of that for shared inputs, which can pass while it waits in the site's queue.
    pub fetch_s: f64,
    /// How often the site loses a running attempt.
    pub losses_per_s: f64,
    /// How often its link is cut, and for how long on average.
    pub cuts_per_s: f64,
    pub outage_s: f64,
}

impl Fit {
    /// From its start until its outputs are up.
    pub fn time_s(&self) -> f64 {
        self.run_s + self.transfer_s
    }
}

pub fn fit_at<'a>(fits: &'a [Fit], site: &SiteName) -> Option<&'a Fit> {
    fits.iter().find(|fit| fit.site == *site)
}

/// A ready task and a site for it.
pub struct Pair<'a> {
    pub level_s: f64,
    pub weight_s: f64,
    /// The mean over the task's sites, as their caches are now.
    pub usual_transfer_s: f64,
    /// How many more times the task may start.
    pub tries: u32,
    /// Its last try failed at this site.
    pub failed_there: bool,
    /// The tasks of its kind in this plan, itself included.
    pub peers: usize,
    pub fit: &'a Fit,
}
