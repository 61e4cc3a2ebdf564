//! Arrays, as a layer round [`MetaCore`]. From above an array is one job; the core sees only the few elements that
//! are in the pool or at a site.

use std::collections::{BTreeMap, BTreeSet};

use gridmoot_api::Time;
use gridmoot_api::array::{ArraySpec, Indices};
use gridmoot_api::ending::Ending;
use gridmoot_api::id::JobId;
use gridmoot_api::job::JobState;
use gridmoot_api::tally::Tally;

use crate::Job;
use crate::meta::{MetaAction, MetaCore, MetaEvent};
use crate::workflow::FlowAction;

/// An array keeps this many elements in the pool at first, and twice as many each time that sites empty it.
const FIRST_WINDOW: u32 = 8;
const LARGEST_WINDOW: u32 = 1_024;
/// Bounds the expansion under a strategy that sends every job to a site at once.
const MOST_UNSTARTED: u32 = 4_096;

/// [`MetaCore`], and the arrays that feed it.
pub(crate) struct ArrayCore {
    pub core: MetaCore,
    arrays: BTreeMap<JobId, Array>,
    /// The arrays whose tallies have changed since the last poll.
    changed: BTreeSet<JobId>,
}

struct Array {
    /// Set once it has been submitted. Until then it is a workflow's task that waits for others.
    job: Option<Job>,
    unreleased: Indices,
    max_running: u32,
    window: u32,
    tally: Tally,
    cancel_requested: bool,
    released: BTreeMap<JobId, JobState>,
}

impl ArrayCore {
    pub fn new(core: MetaCore) -> Self {
        Self { core, arrays: BTreeMap::new(), changed: BTreeSet::new() }
    }

    pub fn declare(&mut self, id: JobId, spec: &ArraySpec, tally: Tally) {
        let mut unreleased = spec.indices().unwrap_or_default();
        unreleased.by_ref().take((tally.total() - tally.waiting) as usize).for_each(drop);
        let array = Array {
            job: None,
            unreleased,
            max_running: spec.max_running.unwrap_or(u32::MAX),
            window: FIRST_WINDOW,
            // Released elements are counted as they are restored.
            tally: Tally { pending: 0, queued: 0, running: 0, ..tally },
            cancel_requested: false,
            released: BTreeMap::new(),
        };
        self.arrays.insert(id, array);
    }

    /// An open array's job, if it has been submitted, and its elements.
    pub fn get(&self, id: JobId) -> Option<(Option<&Job>, Tally)> {
        self.arrays.get(&id).map(|array| (array.job.as_ref(), array.tally))
    }

    /// How many more turns the array needs, if the sites have room for `room` elements at once.
    pub fn turns_left(&self, id: JobId, room: u64) -> Option<u64> {
        let array = self.arrays.get(&id)?;
        let left = u64::from(array.tally.waiting + array.tally.released());
        Some(left.div_ceil(room.max(array.tally.running.into()).clamp(1, array.max_running.into())))
    }

    pub fn handle(&mut self, now: Time, mut event: MetaEvent) {
        let id = match &event {
            MetaEvent::Submitted(job) | MetaEvent::Restored { job, .. } => job.id,
            MetaEvent::Cancel { job } => *job,
            _ => return self.core.handle(now, event),
        };
        let Some(array) = self.arrays.get_mut(&id.array()) else { return self.core.handle(now, event) };
        self.changed.insert(id.array());
        if id != id.array() {
            if let MetaEvent::Restored { progress, .. } = &mut event {
                progress.cancel_requested |= array.cancel_requested;
                array.record(id, progress.state());
            }
            return self.core.handle(now, event);
        }
        let (job, is_cancelled) = match event {
            MetaEvent::Submitted(job) => (Some(job), false),
            MetaEvent::Restored { job, progress } => (Some(job), progress.cancel_requested),
            _ => (array.job.take(), true),
        };
        array.job = job;
        if is_cancelled {
            array.cancel_requested = true;
            array.tally.cancelled += std::mem::take(&mut array.tally.waiting);
            array.released.keys().for_each(|&job| self.core.handle(now, MetaEvent::Cancel { job }));
        }
    }

    /// Forgets an array that was never submitted and never will be.
    pub fn abandon(&mut self, id: JobId) -> Option<FlowAction> {
        let cancelled = self.arrays.remove(&id)?.tally.total();
        self.changed.remove(&id);
        Some(FlowAction::Array { id, elements: Tally { cancelled, ..Tally::default() } })
    }

    pub fn poll_actions(&mut self, now: Time) -> Vec<FlowAction> {
        let mut actions = Vec::new();
        self.refill(now, &mut actions);
        loop {
            for action in self.core.poll_actions(now) {
                if let Some((job, state)) = action.new_state()
                    && let Some(array) = self.arrays.get_mut(&job.array())
                {
                    array.record(job, state);
                    self.changed.insert(job.array());
                }
                actions.push(FlowAction::Job(action));
            }
            if !self.refill(now, &mut actions) {
                break;
            }
        }
        for id in std::mem::take(&mut self.changed) {
            let array = &self.arrays[&id];
            let elements = array.tally;
            if let Some(ending) = array.ending() {
                self.arrays.remove(&id);
                let finished = MetaAction::Finished { job: id, attempt: None, at: now, ending, usage: None };
                actions.push(FlowAction::Job(finished));
            }
            actions.push(FlowAction::Array { id, elements });
        }
        actions
    }

    /// Returns whether any element was released.
    fn refill(&mut self, now: Time, actions: &mut Vec<FlowAction>) -> bool {
        let before = actions.len();
        for &id in &self.changed {
            let array = self.arrays.get_mut(&id).expect("an array leaves both together");
            for _ in 0..array.room() {
                let (Some(job), Some(index)) = (&array.job, array.unreleased.next()) else { break };
                // An element's wait counts from here, or a long array would outrank every job that came after it.
                let element = Job { id: id.element(index), submitted: now, ..job.clone() };
                array.tally.waiting -= 1;
                array.record(element.id, JobState::Pending);
                actions.push(FlowAction::Element { array: id, index });
                self.core.handle(now, MetaEvent::Submitted(element));
            }
        }
        actions.len() > before
    }
}

impl Array {
    fn record(&mut self, element: JobId, state: JobState) {
        let before =
            if state.is_final() { self.released.remove(&element) } else { self.released.insert(element, state) };
        if let Some(before) = before {
            self.tally[before] -= 1;
        }
        self.tally[state] += 1;
        if before == Some(JobState::Pending) && self.tally.pending == 0 {
            self.window = (self.window * 2).min(LARGEST_WINDOW);
        }
    }

    /// How many elements to release now. Waiting until half of the window is gone makes them come in batches.
    fn room(&self) -> u32 {
        let tally = self.tally;
        if self.job.is_none() || tally.pending > self.window / 2 {
            return 0;
        }
        let unstarted = MOST_UNSTARTED.saturating_sub(tally.pending + tally.queued);
        let capped = self.max_running.saturating_sub(tally.released());
        (self.window - tally.pending).min(unstarted).min(capped).min(tally.waiting)
    }

    fn ending(&self) -> Option<Ending> {
        match self.tally.state(self.cancel_requested) {
            JobState::Succeeded => Some(Ending::SUCCESS),
            JobState::Failed => Some(Ending::ElementsFailed { failed: self.tally.failed, of: self.tally.total() }),
            JobState::Cancelled => Some(Ending::Cancelled),
            _ => None,
        }
    }
}
