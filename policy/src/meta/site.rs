//! One registered site: what it has published, what it has been offered, and how far it is trusted.

use std::collections::{BTreeSet, VecDeque};

use gridmoot_api::id::JobId;
use gridmoot_api::name::SiteName;
use gridmoot_api::site::SiteState;
use gridmoot_api::spec::Resources;
use gridmoot_api::{Seconds, Time};
use rustc_hash::FxHashSet;

use super::health::{Backoff, Fading, Pace};
use super::record::Record;
use crate::selection::SiteView;

/// A site that has yet to be seen to run a job is given this many at a time.
pub const FIRST_WINDOW: usize = 4;
/// A site is kept stocked with the short jobs that it ends in this fraction of a second.
const PIPELINE_DIVISOR: usize = 4;
/// The weight of the latest offer in a miss rate, and the rate up to which a site is trusted.
const MISS_WEIGHT: f32 = 0.05;
const MAX_MISS_RATE: f32 = 0.2;
/// Lateness is forgiven with this half-life.
const LATENESS_HALF_LIFE: Seconds = 1800;

pub struct Site {
    pub name: SiteName,
    pub removed: bool,
    pub view: Option<SiteView>,
    /// The summary came since the meta-broker started.
    pub current: bool,
    /// It has a call open, or had one lately.
    pub online: bool,
    /// When it is, or was, taken to be offline.
    pub silent_at: Time,
    pub drained: bool,
    pub backoff: Backoff,
    /// A job has been seen to run there since it last failed.
    pub proven: bool,
    /// Attempts given to it while it was not proven, and still open.
    pub trials: usize,
    /// Jobs that it has an attempt of, and has not started.
    pub unstarted: BTreeSet<JobId>,
    pub running: FxHashSet<JobId>,
    /// Jobs that its summary does not include, each with its cluster.
    pub claims: VecDeque<(JobId, usize)>,
    /// The user and CPUs of each job that holds a queue place.
    pub places: Vec<(usize, u32)>,
    pub quick_ends: Pace,
    /// CPUs that our jobs run on, or are about to.
    pub our_cpus: u64,
    /// Users whose jobs fail fast here, and who have had one succeed elsewhere since.
    pub accusers: Vec<usize>,
    pub record: Record,
    bars: Vec<Bar>,
    /// Refusals since the site's load last changed.
    refusals_in_a_row: u32,
    /// The share of recent offers for an opening that it refused.
    miss_rate: f32,
    lateness: Fading,
}

/// The site has refused a job of this size for an opening that its summary shows.
struct Bar {
    size: Resources,
    since: Time,
    until: Time,
}

impl Site {
    pub fn new(name: SiteName, silent_at: Time) -> Self {
        Self {
            name,
            removed: false,
            view: None,
            current: false,
            online: false,
            silent_at,
            drained: false,
            backoff: Backoff::default(),
            proven: false,
            trials: 0,
            unstarted: BTreeSet::new(),
            running: FxHashSet::default(),
            claims: VecDeque::new(),
            places: Vec::new(),
            quick_ends: Pace::default(),
            our_cpus: 0,
            accusers: Vec::new(),
            record: Record::new(silent_at),
            bars: Vec::new(),
            refusals_in_a_row: 0,
            miss_rate: 0.0,
            lateness: Fading::default(),
        }
    }

    pub fn state(&self) -> SiteState {
        match &self.view {
            None => SiteState::New,
            Some(_) if !self.online || !self.current => SiteState::Offline,
            Some(view) if self.drained || view.summary.draining => SiteState::Draining,
            Some(_) if self.backoff.is_tripped() => SiteState::Avoided,
            Some(_) => SiteState::Online,
        }
    }

    /// Its view, if it may be offered a job now.
    #[inline]
    pub fn taking(&self, now: Time) -> Option<&SiteView> {
        let willing = self.online && self.current && !self.drained && !self.backoff.bars(now);
        self.view
            .as_ref()
            .filter(|view| willing && !view.summary.draining && (self.proven || self.trials < FIRST_WINDOW))
    }

    /// Whether jobs that are not ours wait there.
    pub fn has_local_queue(&self) -> bool {
        self.view.as_ref().is_some_and(|view| view.load.queued_jobs > self.unstarted.len() as u64)
    }

    /// Whether it ends short jobs so quickly that it should have more of them at hand.
    #[inline]
    pub fn is_hungry(&self, now: Time) -> bool {
        self.unstarted.len() < self.quick_ends.per_second(now) / PIPELINE_DIVISOR
    }

    /// Offers of this size or more would be refused too.
    #[inline]
    pub fn is_barred(&self, now: Time, asked: &Resources) -> bool {
        self.bars.iter().any(|Bar { size, until, .. }| {
            now < *until
                && asked.total_cpus() >= size.total_cpus()
                && asked.walltime_s >= size.walltime_s
                && asked.memory_mb >= size.memory_mb
                && asked.gpus >= size.gpus
        })
    }

    /// Notes a refusal for want of room, and returns when the size may be tried again.
    pub fn bar(&mut self, now: Time, size: Resources) -> Time {
        let until = now + (4 << self.refusals_in_a_row.min(8));
        self.miss_rate += MISS_WEIGHT * (1.0 - self.miss_rate);
        self.refusals_in_a_row += 1;
        self.bars.retain(|bar| now < bar.until && bar.size != size);
        self.bars.push(Bar { size, since: now, until });
        until
    }

    /// Notes that an opening was real.
    pub fn confirm_opening(&mut self) {
        self.miss_rate -= MISS_WEIGHT * self.miss_rate;
    }

    /// Whether its openings are sure enough to give up a queue place for.
    pub fn is_trusted(&self, now: Time) -> bool {
        self.miss_rate < MAX_MISS_RATE && !self.backoff.is_tripped() && self.lateness(now) == 0
    }

    /// A change in the site's load lifts the bars of earlier seconds. Returns whether some stay, until the next second.
    pub fn lift_bars(&mut self, now: Time) -> bool {
        self.bars.retain(|bar| bar.since >= now);
        self.bars.iter_mut().for_each(|bar| bar.until = now + 1);
        self.refusals_in_a_row = 0;
        !self.bars.is_empty()
    }

    pub fn lateness(&self, now: Time) -> Seconds {
        self.lateness.get(now, LATENESS_HALF_LIFE) as Seconds
    }

    /// Moves the lateness half-way to that of one more attempt.
    pub fn note_lateness(&mut self, now: Time, late: Seconds) {
        let known = self.lateness.get(now, LATENESS_HALF_LIFE);
        if late > 0 || known >= 1.0 {
            self.lateness.add(now, LATENESS_HALF_LIFE, (late as f64 - known) / 2.0);
        } else {
            self.lateness = Fading::default();
        }
    }
}
