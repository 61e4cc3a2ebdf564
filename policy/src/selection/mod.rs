//! Which site gets a job, and when.

mod best_rank;
mod best_rank_aggr;
mod best_rank_slow;
mod earliest_start;
mod home;
mod late_binding;
mod least_loaded;
mod random;
mod round_robin;
mod view;

use gridmoot_api::explain::Placement;
use gridmoot_api::name::SiteName;
use gridmoot_api::{Seconds, Time};
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantArray, VariantNames};

pub use self::best_rank::RankFactors;
pub use self::late_binding::LateBinding;
pub(crate) use self::late_binding::WIDE_CPUS;
pub(crate) use self::view::{ClusterView, SiteView};
use crate::Job;
use crate::meta::MetaSettings;

/// A selection strategy, by the name that users type.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    Display,
    EnumString,
    VariantArray,
    VariantNames,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Selection {
    Home,
    Random,
    RoundRobin,
    LeastLoaded,
    BestRank,
    BestRankAggr,
    BestRankSlow,
    EarliestStart,
    #[default]
    LateBinding,
}

pub(crate) fn build(settings: &MetaSettings) -> Box<dyn Strategy> {
    match settings.selection {
        Selection::Home => Box::new(home::Home),
        Selection::Random => Box::new(random::Random { seed: settings.seed }),
        Selection::RoundRobin => Box::<round_robin::RoundRobin>::default(),
        Selection::LeastLoaded => Box::new(least_loaded::LeastLoaded),
        Selection::BestRank => Box::new(best_rank::BestRank(settings.rank)),
        Selection::BestRankAggr => Box::new(best_rank_aggr::BestRankAggr(settings.rank)),
        Selection::BestRankSlow => Box::new(best_rank_slow::BestRankSlow(settings.rank)),
        Selection::EarliestStart => Box::new(earliest_start::EarliestStart),
        Selection::LateBinding => Box::new(settings.late_binding),
    }
}

/// One way to choose. The defaults describe a strategy that sends every job on at once, oldest first.
pub(crate) trait Strategy: Send + Sync {
    /// Whether the job may go to this cluster now.
    fn admits(&self, _ask: &Ask, _candidate: &Candidate) -> bool {
        true
    }

    /// The best of the candidates that it admits, of which there is at least one.
    fn choose<'a>(&self, ask: &Ask, candidates: &[Candidate<'a>]) -> Option<(Candidate<'a>, Placement)>;

    /// Learns where a job went.
    fn offered(&mut self, _site: usize) {}

    /// How long the job goes only where its CPUs are free; `None` for ever.
    fn patience(&self, _expected: Expected) -> Option<Seconds> {
        Some(0)
    }

    /// Of one user's jobs of one priority, the cheapest is placed first. With the cost comes the time at which it changes.
    fn cost(&self, ask: &Ask) -> (f64, Option<Time>) {
        (ask.job.submitted as f64, None)
    }

    /// Whether any job could take a place in the queue of a cluster, at a site where `held` do.
    fn has_places(&self, _cluster: &ClusterView, _held: usize) -> bool {
        true
    }

    /// Of one VO's users, the one with the earliest turn goes first. `usage` is in decayed CPU-seconds.
    fn turn(&self, cost: f64, _usage: f64) -> f64 {
        cost
    }

    /// With a rank, a job overtakes the oldest in the pool only if it ranks strictly lower.
    fn job_rank(&self, _job: &Job) -> Option<f64> {
        None
    }

    /// Whether attempts that have not started are moved to better sites.
    fn rebinds(&self) -> bool {
        false
    }
}

/// What its owner's history and the state of the sites say of a job.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Expected {
    /// Its run time at speed 1.
    pub run: Seconds,
    /// The wait that would add 1 to its slowdown.
    pub tolerance: Seconds,
    /// The length of the run that a busy CPU is in the middle of, on average.
    pub typical_run: Seconds,
    /// How many sites could run it.
    pub sites: u16,
    /// Of their busy CPUs, the percentage that would not come to it by waiting its turn in the pool: local users
    /// hold them, or grid users who are far above their share.
    pub contested_percent: u8,
}

impl Expected {
    fn contested(&self) -> f64 {
        f64::from(self.contested_percent) / 100.0
    }
}

/// A job in want of a site.
#[derive(Clone, Copy)]
pub(crate) struct Ask<'a> {
    pub now: Time,
    pub job: &'a Job,
    pub expected: Expected,
    /// Its patience has run out.
    pub due: bool,
}

/// A cluster that could run the job, at a site that takes jobs.
#[derive(Clone, Copy)]
pub(crate) struct Candidate<'a> {
    pub site: usize,
    pub cluster: usize,
    pub name: &'a SiteName,
    pub site_view: &'a SiteView,
    pub view: &'a ClusterView,
    /// The job would start there at once.
    pub open: bool,
    /// The site has just refused a job like it.
    pub barred: bool,
    /// How much later than promised the site has been starting jobs.
    pub lateness: Seconds,
    /// The user and CPUs of each of our jobs that holds a place in the site's queue.
    pub places: &'a [(usize, u32)],
    /// The job's owner, if the core has met them.
    pub user: Option<usize>,
    /// The site ends short jobs so quickly that it should have more of them at hand.
    pub hungry: bool,
}

impl Candidate<'_> {
    pub fn expected_wait(&self, ask: &Ask) -> Seconds {
        self.site_view.expected_wait(ask.now, self.view, ask.job) + self.lateness
    }

    fn is_home(&self, ask: &Ask) -> bool {
        ask.job.home.as_ref() == Some(self.name)
    }

    /// The share of the site's CPUs that would be busy or queued for, with the job.
    fn load(&self, ask: &Ask) -> f64 {
        let load = &self.site_view.load;
        let wanted = load.busy_cpus as f64 + load.queued_cpus as f64 + f64::from(ask.job.resources.total_cpus());
        wanted / load.cpus.max(1) as f64
    }
}

/// The first of the candidates whose key is least.
fn least<'a, K: PartialOrd>(candidates: &[Candidate<'a>], key: impl Fn(&Candidate) -> K) -> Option<Candidate<'a>> {
    let keyed = candidates.iter().map(|candidate| (key(candidate), candidate));
    keyed.reduce(|best, next| if next.0 < best.0 { next } else { best }).map(|(_, candidate)| *candidate)
}
