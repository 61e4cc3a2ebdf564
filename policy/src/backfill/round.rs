//! One pass over a queue: the moves that every policy is made of.

use gridmoot_api::Time;

use super::cluster::Cluster;
use super::waiting::{Place, Waiting};
use super::{Key, Request};
use crate::timeline::{Amount, FOREVER, Opening, Span};

/// Asked before each start. It takes the job's nodes and says true, or vetoes the start.
pub type Admit<'a, K> = &'a mut dyn FnMut(&K, &Request) -> bool;

/// Reservations made in a round are given back when it is dropped.
pub struct Round<'a, K> {
    pub waiting: &'a mut Waiting<K>,
    pub cluster: &'a mut Cluster<K>,
    admit: Admit<'a, K>,
    reserved: Vec<Span>,
    vetoed: Vec<Place>,
}

impl<'a, K: Key> Round<'a, K> {
    pub fn new(waiting: &'a mut Waiting<K>, cluster: &'a mut Cluster<K>, admit: Admit<'a, K>) -> Self {
        Self { waiting, cluster, admit, reserved: Vec::new(), vetoed: Vec::new() }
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
        if !self.cluster.timeline.fits_now(entry.size.need, entry.size.duration) {
            return false;
        }
        if !(self.admit)(&entry.key, &entry.request) {
            self.vetoed.push(place);
            return false;
        }
        let Some(entry) = self.waiting.remove(place) else { return false };
        let span = Span::lasting(self.now(), entry.size.duration, entry.size.need);
        self.cluster.start(entry.key, entry.request, span);
        true
    }

    /// Starts jobs in queue order while they fit, and returns the first that does not.
    pub fn start_in_order(&mut self) -> Option<Place> {
        let mut head = self.head()?;
        // A job that is vetoed on an idle cluster waits for nodes to come back, not for other jobs.
        while self.start(head) || (self.was_vetoed(head) && self.cluster.running.is_empty()) {
            head = self.behind(Some(head))?;
        }
        Some(head)
    }

    /// Keeps the job's earliest fit free for the rest of the round.
    pub fn reserve(&mut self, place: Place) {
        let Some(span) = self.earliest_span(place) else { return };
        if self.was_vetoed(place) {
            // The totals suffice but the nodes do not, and only a drained cluster is sure to change that.
            let drained = self.cluster.timeline.horizon();
            self.hold(Span { start: drained, end: FOREVER, amount: self.cluster.capacity });
        }
        self.hold(span);
    }

    /// Lets nothing start before this job has.
    pub fn bar_until_start_of(&mut self, place: Place) {
        let Some(span) = self.earliest_span(place) else { return };
        self.hold(span);
        self.hold(Span { start: self.now(), end: span.start, amount: Amount::cpus(self.cluster.capacity.cpus) });
    }

    /// Starts every job that fits round the reservations, in backfilling order.
    pub fn backfill(&mut self) {
        let mut after = None;
        let mut openings: Vec<Opening> = self.cluster.timeline.openings().collect();
        while let Some(turn) = self.waiting.first_fitting(after, &openings) {
            if self.start(turn.place) {
                openings.clear();
                openings.extend(self.cluster.timeline.openings());
            }
            after = Some(turn);
        }
    }

    fn was_vetoed(&self, place: Place) -> bool {
        self.vetoed.last() == Some(&place)
    }

    fn earliest_span(&self, place: Place) -> Option<Span> {
        let size = self.waiting.get(place)?.size;
        let start = self.cluster.timeline.earliest_fit(size.need, size.duration)?;
        Some(Span::lasting(start, size.duration, size.need))
    }

    fn hold(&mut self, span: Span) {
        self.cluster.timeline.add(span);
        self.reserved.push(span);
    }
}

impl<K> Drop for Round<'_, K> {
    fn drop(&mut self) {
        self.reserved.iter().for_each(|span| self.cluster.timeline.remove(*span));
    }
}
