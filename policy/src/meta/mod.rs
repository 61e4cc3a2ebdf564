//! The meta-broker's decisions: every change in the state of a job, from the pool to its end.

mod admission;
mod agenda;
mod attempts;
mod candidates;
mod entry;
mod event;
mod explain;
mod foresight;
mod habits;
mod health;
mod jobs;
mod learning;
mod lineup;
mod pass;
mod peering;
mod placing;
mod pool;
mod prospects;
mod record;
mod room;
mod settings;
mod shares;
mod site;
mod sites;
#[cfg(test)]
pub(crate) mod tests;
mod watch;

use std::collections::BTreeSet;
use std::mem;
use std::sync::OnceLock;

use gridmoot_api::Time;
use gridmoot_api::id::{FederationId, JobId};
use gridmoot_api::name::SiteName;
use gridmoot_api::site::SiteState;
use rustc_hash::FxHashMap;

pub use self::admission::Admission;
use self::admission::Reach;
use self::agenda::Agenda;
use self::entry::Entry;
pub use self::event::{MetaAction, MetaEvent, OpenAttempt, Progress, Setback, Withdrawal};
use self::habits::TypicalRun;
use self::pool::Pool;
pub use self::prospects::Prospect;
pub use self::settings::MetaSettings;
use self::shares::Shares;
use self::site::Site;
use crate::prediction::{Predictor, WaitBounds};
use crate::selection::{self, Strategy};

/// A meta-broker's state machine. Give it events, then poll it.
pub struct MetaCore {
    settings: MetaSettings,
    reach: Reach,
    strategy: Box<dyn Strategy>,
    predictor: Box<dyn Predictor>,
    typical_run: TypicalRun,
    waits: WaitBounds,
    sites: Vec<Site>,
    site_places: FxHashMap<SiteName, usize>,
    /// Sites that may take a job that they would not have taken in the last pass.
    changed: Vec<usize>,
    jobs: FxHashMap<JobId, Box<Entry>>,
    pool: Pool,
    shares: Shares,
    agenda: Agenda,
    timers: BTreeSet<(Time, Timer)>,
    /// A `Timer::Doom` is set.
    doom_pending: bool,
    /// The time of the last poll, if that left work undone.
    behind_since: Option<Time>,
    admission: OnceLock<Admission>,
    actions: Vec<MetaAction>,
}

/// Something to look at again.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Timer {
    /// The site may have gone silent.
    Silence(usize),
    /// The site may have been silent for so long that its attempts are lost.
    Lost(usize),
    /// A pause ends at the site.
    Reopen(usize),
    /// The job's attempt may be overdue, or have run long enough to vouch for its site.
    Attempt(JobId),
    /// Some jobs may have no site that can run them.
    Doom,
}

impl MetaCore {
    /// Silence is counted from the moment a site is registered with this core, so downtime counts against nobody.
    pub fn new(settings: MetaSettings, federation: FederationId, _now: Time) -> Self {
        Self {
            reach: Reach { federation, max_hops: settings.max_hops },
            strategy: selection::build(&settings),
            predictor: settings.prediction.build(),
            typical_run: TypicalRun::default(),
            waits: WaitBounds::default(),
            shares: Shares::new(settings.half_life_s.into()),
            settings,
            sites: Vec::new(),
            site_places: FxHashMap::default(),
            changed: Vec::new(),
            jobs: FxHashMap::default(),
            pool: Pool::default(),
            agenda: Agenda::default(),
            timers: BTreeSet::new(),
            doom_pending: false,
            behind_since: None,
            admission: OnceLock::new(),
            actions: Vec::new(),
        }
    }

    pub fn handle(&mut self, now: Time, event: MetaEvent) {
        match event {
            MetaEvent::SiteRegistered { site, last_summary } => self.register(now, site, last_summary),
            MetaEvent::SiteRemoved { site } => self.at_site(&site, |core, site| core.remove_site(now, site)),
            MetaEvent::SiteReset { site } => self.at_site(&site, |core, site| core.reset_site(now, site)),
            MetaEvent::SiteDraining { site, draining } => {
                self.at_site(&site, |core, site| core.drain(now, site, draining))
            }
            MetaEvent::SiteHeard { site, held_s } => self.at_site(&site, |core, site| core.hear(now, site, held_s)),
            MetaEvent::Summary { site, summary } => self.at_site(&site, |core, site| core.update(now, site, summary)),
            MetaEvent::Report { site, attempt, at, report } => {
                self.at_site(&site, |core, site| core.take_report(now, site, attempt, at, report));
            }
            MetaEvent::Absent { lasted_s } => self.discount_absence(lasted_s),
            MetaEvent::VoShare { vo, share } => self.set_share(now, &vo, share),
            MetaEvent::Submitted(job) => self.admit(now, job, Progress::default()),
            MetaEvent::Restored { job, progress } => self.admit(now, job, progress),
            MetaEvent::PastRun { job, site, started, ended, ending, usage } => {
                self.recall_run(&job, &site, started, ended, &ending, usage)
            }
            MetaEvent::Steer { job, steer } => self.steer(job, steer),
            MetaEvent::Cancel { job } => self.cancel(now, job),
        }
    }

    /// Makes the decisions that are due, and hands them over.
    pub fn poll_actions(&mut self, now: Time) -> Vec<MetaAction> {
        let mut checks_left = self.jobs_per_poll();
        while let Some(&(_, timer)) = self.timers.first().filter(|(at, _)| *at <= now && checks_left > 0) {
            checks_left -= usize::from(matches!(timer, Timer::Attempt(_)));
            self.timers.pop_first();
            match timer {
                Timer::Silence(site) => self.check_silence(now, site),
                Timer::Lost(site) => self.give_up_on(now, site),
                Timer::Reopen(site) => self.changed.push(site),
                Timer::Attempt(job) => self.check_attempt(now, job),
                Timer::Doom => self.fail_doomed(now),
            }
        }
        self.pass(now);
        let is_behind = checks_left == 0 || !self.changed.is_empty() || self.pool.has_fresh(now);
        self.behind_since = is_behind.then_some(now);
        mem::take(&mut self.actions)
    }

    /// When to poll even if nothing happens.
    pub fn next_wake(&self) -> Option<Time> {
        let timer = self.timers.first().map(|(at, _)| *at);
        self.behind_since.or_else(|| timer.into_iter().chain(self.pool.next_deadline()).min())
    }

    /// Whether the last poll left work for another, which need not wait for the next second.
    pub fn is_behind(&self) -> bool {
        self.behind_since.is_some()
    }

    /// `None` if no such site is registered.
    pub fn site_state(&self, site: &SiteName) -> Option<SiteState> {
        Some(self.sites[*self.site_places.get(site)?].state())
    }

    /// Jobs that have not finished.
    pub fn open_jobs(&self) -> usize {
        self.jobs.len()
    }

    fn at_site(&mut self, name: &SiteName, act: impl FnOnce(&mut Self, usize)) {
        if let Some(&site) = self.site_places.get(name) {
            act(self, site);
        }
    }
}
