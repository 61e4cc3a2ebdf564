//! One pass over a queue: the moves that every policy is made of.

use gridmoot_api::Time;

use super::cluster::Cluster;
use super::tree::Size;
use super::waiting::{Place, Waiting};
use super::{Key, Request};
use crate::timeline::{Amount, FOREVER, Opening, Span, Timeline};

/// Asked before each start. It takes the job's nodes and says true, or vetoes the start.
pub type Admit<'a, K> = &'a mut dyn FnMut(&K, &Request) -> bool;

/// Reservations made in a round are given back when it is dropped.
pub struct Round<'a, K> {
    pub waiting: &'a mut Waiting<K>,
    pub cluster: &'a mut Cluster<K>,
    admit: Admit<'a, K>,
    held: Vec<Span>,
    last_vetoed: Option<Place>,
    /// Kept while an advance reservation or a guarantee needs guarding against predictions that prove too short.
    worst_case: Option<Timeline>,
}

impl<'a, K: Key> Round<'a, K> {
    pub fn new(waiting: &'a mut Waiting<K>, cluster: &'a mut Cluster<K>, admit: Admit<'a, K>) -> Self {
        let worst_case = (waiting.len() > 0 && !cluster.reservations.is_empty()).then(|| cluster.worst_case());
        Self { waiting, cluster, admit, held: Vec::new(), last_vetoed: None, worst_case }
    }

    pub fn now(&self) -> Time {
        self.cluster.timeline.now()
    }

    /// The first job in queue order. One that is too large for the nodes that are up holds nobody back.
    pub fn head(&self) -> Option<Place> {
        self.behind(None)
    }

    /// The job that is the head once those up to `place` are gone.
    pub fn behind(&self, place: Option<Place>) -> Option<Place> {
        let mut rest = self.waiting.after(place);
        rest.find(|(_, entry)| entry.size.need.fits_in(self.cluster.capacity)).map(|(place, _)| place)
    }

    /// Whether the narrowest waiting job could have its CPUs now.
    pub fn has_room(&self) -> bool {
        self.waiting.fewest_cpus().is_some_and(|cpus| cpus <= self.cluster.timeline.free_now().cpus)
    }

    /// Starts the job if it fits round the reservations and is not vetoed.
    pub fn start(&mut self, place: Place) -> bool {
        let Some(entry) = self.waiting.get(place) else { return false };
        let Request { need, walltime, .. } = entry.request;
        let is_safe = |worst_case: &Timeline| worst_case.fits_now(need, walltime);
        if !self.cluster.timeline.fits_now(need, entry.size.duration) || !self.worst_case.as_ref().is_none_or(is_safe) {
            return false;
        }
        if !(self.admit)(&entry.key, &entry.request) {
            self.last_vetoed = Some(place);
            return false;
        }
        let (now, Some(entry)) = (self.now(), self.waiting.remove(place)) else { return false };
        self.cluster.start(entry.key, entry.request, Span::lasting(now, entry.size.duration, need));
        self.worst_case.iter_mut().for_each(|worst_case| worst_case.add(Span::lasting(now, walltime, need)));
        true
    }

    /// Starts jobs in queue order while they fit, and returns the first that does not.
    pub fn start_in_order(&mut self) -> Option<Place> {
        self.start_while(|_| true)
    }

    /// Starts jobs in queue order while they are owed a start, and returns the first such that does not fit.
    pub fn start_while(&mut self, is_owed: impl Fn(&Place) -> bool) -> Option<Place> {
        let mut head = self.head().filter(&is_owed)?;
        while self.start(head) || self.waits_for_nodes(head) {
            head = self.behind(Some(head)).filter(&is_owed)?;
        }
        Some(head)
    }

    /// Whether the job still waits, and the nodes that are up are enough for it.
    pub fn could_start(&self, place: Place) -> bool {
        self.waiting.get(place).is_some_and(|entry| entry.size.need.fits_in(self.cluster.capacity))
    }

    /// Whether the job was just vetoed on an idle cluster, so that holding others back cannot help it.
    pub fn waits_for_nodes(&self, place: Place) -> bool {
        self.last_vetoed == Some(place) && self.cluster.running.is_empty()
    }

    /// Sees to it that nothing else started in this round delays the job.
    pub fn reserve(&mut self, place: Place) {
        self.reserve_earliest(place);
        if self.last_vetoed == Some(place) {
            // The totals suffice but the nodes do not, and only a drained cluster is sure to change that.
            self.hold(Span { start: self.cluster.drained_at(), end: FOREVER, amount: self.cluster.capacity });
        }
    }

    /// Holds the job's earliest fit.
    pub fn reserve_earliest(&mut self, place: Place) -> Option<Span> {
        let size = self.waiting.get(place)?.size;
        let start = self.cluster.timeline.earliest_fit(size.need, size.duration)?;
        let span = Span::lasting(start, size.duration, size.need);
        self.hold(span);
        Some(span)
    }

    /// Lets nothing start before this job has.
    pub fn bar_until_start_of(&mut self, place: Place) {
        let Some(span) = self.reserve_earliest(place) else { return };
        self.hold(Span { start: self.now(), end: span.start, amount: Amount::cpus(self.cluster.capacity.cpus) });
    }

    /// Starts every job that fits round the reservations, in backfilling order.
    pub fn backfill(&mut self) {
        self.backfill_if(|_, _| true);
    }

    /// Backfills only the jobs that `is_allowed` accepts, given the CPUs that are free.
    pub fn backfill_if(&mut self, is_allowed: impl Fn(Size, i64) -> bool) {
        let (mut after, mut planned) = (None, Vec::new());
        while self.has_room() {
            planned.clear();
            planned.extend(self.cluster.timeline.openings());
            let certain: Option<Vec<_>> = self.worst_case.as_ref().map(|timeline| timeline.openings().collect());
            let free = self.cluster.timeline.free_now().cpus;
            let fits = |size: Size| {
                let admit = |openings: &[Opening], time| openings.iter().any(|opening| opening.admits(size.need, time));
                is_allowed(size, free)
                    && admit(&planned, size.duration)
                    && certain.as_ref().is_none_or(|certain| admit(certain, size.walltime))
            };
            let Some(turn) = self.waiting.first_fitting(after, free, fits) else { return };
            self.start(turn.place);
            after = Some(turn);
        }
    }

    /// Reserves by walltimes, so that not even a wrong prediction can delay the job beyond `by`.
    pub fn guarantee(&mut self, place: Place, by: Time) {
        let Some(size) = self.waiting.get(place).map(|entry| entry.size) else { return };
        let worst_case = self.worst_case.get_or_insert_with(|| self.cluster.worst_case());
        if let Some(start) = worst_case.earliest_fit(size.need, size.walltime) {
            worst_case.add(Span::lasting(start.max(by), size.walltime, size.need));
        }
    }

    /// Keeps a span free for the rest of the round.
    pub fn hold(&mut self, span: Span) {
        self.cluster.timeline.add(span);
        self.held.push(span);
    }

    /// Undoes a hold.
    pub fn release(&mut self, span: Span) {
        self.cluster.timeline.remove(span);
        if let Some(index) = self.held.iter().position(|held| *held == span) {
            self.held.swap_remove(index);
        }
    }
}

impl<K> Drop for Round<'_, K> {
    fn drop(&mut self) {
        self.held.iter().rev().for_each(|span| self.cluster.timeline.remove(*span));
    }
}
