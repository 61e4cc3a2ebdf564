//! The site broker's decisions: which offers to take, when and where to submit them, and what to publish.

mod event;
mod nodes;
mod offers;
mod overlay;
mod partition;
mod progress;
mod settings;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, VecDeque};
use std::mem;

use gridmoot_api::Time;
use gridmoot_api::ending::Ending;
use gridmoot_api::id::AttemptId;
use gridmoot_api::name::VoName;
use gridmoot_api::summary::{Allowance, Load, Record, Summary};
use gridmoot_api::sync::Terms;
use rustc_hash::FxHashMap;

pub use self::event::{SiteAction, SiteEvent, Stage};
use self::partition::Partition;
pub use self::settings::{ClusterChoice, SiteSettings};
use crate::Job;
use crate::aggregation::Aggregator;
use crate::prediction::tells_run_time;

/// The weight of the newest run in a record.
const RECORD_WEIGHT: f32 = 0.02;
/// In a record's slowdown, a run counts as at least this long.
const SLOWDOWN_THRESHOLD_S: f32 = 60.0;

/// A site broker's state machine. Give it events, then poll it.
pub struct SiteCore {
    settings: SiteSettings,
    aggregator: Box<dyn Aggregator>,
    /// `None` until the first snapshot.
    partitions: Option<Vec<Partition>>,
    vos: Vec<(VoName, Option<u64>)>,
    held_cpus: FxHashMap<VoName, u64>,
    draining: bool,
    record: Record,
    offers: VecDeque<(AttemptId, Job, Terms)>,
    attempts: FxHashMap<AttemptId, Attempt>,
    /// Attempts that are over, which a stale snapshot may still show.
    closed: VecDeque<(AttemptId, Job)>,
    snapshots: u64,
    /// For each attempt that has reported: when its end may be revised, and to what.
    revisions: BTreeMap<AttemptId, (Time, Time)>,
    /// Some attempt in the grid queue has no cluster.
    strays: bool,
    actions: Vec<SiteAction>,
}

/// An accepted attempt.
struct Attempt {
    job: Job,
    stage: Stage,
    partition: Option<usize>,
    /// Its nodes are marked as used.
    on_nodes: bool,
    /// The last snapshot that showed it at the stage it is at.
    seen: u64,
    projection: Option<progress::Projection>,
}

impl SiteCore {
    pub fn new(settings: SiteSettings) -> Self {
        Self {
            aggregator: settings.aggregation.build(settings.bands),
            settings,
            partitions: None,
            vos: Vec::new(),
            held_cpus: FxHashMap::default(),
            draining: false,
            record: Record::default(),
            offers: VecDeque::new(),
            attempts: FxHashMap::default(),
            closed: VecDeque::new(),
            snapshots: 0,
            revisions: BTreeMap::new(),
            strays: false,
            actions: Vec::new(),
        }
    }

    pub fn handle(&mut self, now: Time, event: SiteEvent) {
        match event {
            SiteEvent::Snapshot(clusters) => {
                self.lay_over(clusters);
                self.restore_projections(now);
            }
            SiteEvent::Vos(vos) => self.vos = vos,
            SiteEvent::Draining(draining) => self.draining = draining,
            SiteEvent::Offer { attempt, job, terms } => self.offers.push_back((attempt, job, terms)),
            SiteEvent::Restored { attempt, job, stage } => self.restore(attempt, job, stage),
            SiteEvent::Recall { attempt } => self.recall(attempt),
            SiteEvent::Started { attempt, at } => self.start(attempt, at),
            SiteEvent::Progress { attempt, done } => self.project(now, attempt, done),
            SiteEvent::Gone { attempt } => drop(self.close(attempt)),
            SiteEvent::Ended { attempt, at, ending } => self.end(attempt, at, &ending),
            SiteEvent::PastRun { job, started, ended, ending } => {
                learn(&mut self.record, &job, started, ended, &ending)
            }
        }
    }

    /// Makes the decisions that are due, and hands them over.
    pub fn poll_actions(&mut self, now: Time) -> Vec<SiteAction> {
        self.revise_ends(now);
        if self.partitions.is_some() {
            self.adopt_strays(now);
            self.release_held(now);
            while let Some((attempt, job, terms)) = self.offers.pop_front() {
                self.answer(now, attempt, job, &terms);
            }
            self.release_held(now);
        }
        mem::take(&mut self.actions)
    }

    /// When to poll even if nothing happens.
    pub fn next_wake(&self) -> Option<Time> {
        let queues = self.partitions.iter().flatten().filter_map(|partition| partition.held.next_wake());
        queues.chain(self.revisions.values().map(|&(due, _)| due)).min()
    }

    /// What to publish. It counts every attempt accepted so far. `None` until the first snapshot.
    pub fn summary(&mut self, now: Time) -> Option<Summary> {
        let partitions = self.partitions.as_mut()?;
        let mut load = Load::default();
        partitions.iter_mut().for_each(|partition| partition.count_in(now, &mut load));
        let allowance = |(vo, limit): &(VoName, Option<u64>)| {
            let max_cpus = (*limit)?;
            Some(Allowance { vo: vo.clone(), max_cpus, held_cpus: self.held_cpus.get(vo).copied().unwrap_or(0) })
        };
        Some(Summary {
            vos: self.vos.iter().map(|(vo, _)| vo.clone()).collect(),
            load,
            record: self.record,
            draining: self.draining,
            allowances: self.vos.iter().filter_map(allowance).collect(),
            capabilities: Default::default(),
            detail: self.aggregator.detail(now, &mut partitions.iter().filter_map(Partition::planned)),
        })
    }

    fn recall(&mut self, id: AttemptId) {
        let offered = self.offers.len();
        self.offers.retain(|(attempt, ..)| *attempt != id);
        match self.attempts.get(&id).map(|attempt| &attempt.stage) {
            Some(Stage::Held) => drop(self.close(id)),
            None if self.offers.len() < offered => {}
            _ => return,
        }
        self.actions.push(SiteAction::Drop { attempt: id });
    }

    fn end(&mut self, id: AttemptId, at: Time, ending: &Ending) {
        let Some((stage, partition)) = self.close(id) else { return };
        let Some((_, job)) = self.closed.back() else { return };
        let started = if let Stage::Started { at, .. } = stage { at } else { at };
        learn(&mut self.record, job, started, at, ending);
        if let Some(partition) = partition.and_then(|place| self.partitions.as_mut()?.get_mut(place)) {
            learn(&mut partition.record, job, started, at, ending);
            if tells_run_time(ending) {
                partition.held.learn(&partition.request(at, job), (at - started).max(0), at);
            }
        }
    }
}

fn learn(record: &mut Record, job: &Job, started: Time, ended: Time, ending: &Ending) {
    let slowdown = (ended - job.submitted) as f32 / ((ended - started) as f32).max(SLOWDOWN_THRESHOLD_S);
    record.slowdown += RECORD_WEIGHT * (slowdown.max(1.0) - record.slowdown);
    record.failure_rate += RECORD_WEIGHT * (f32::from(matches!(ending, Ending::Lost { .. })) - record.failure_rate);
}
