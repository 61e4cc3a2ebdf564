//! What a queue's cluster is doing: its running jobs, when each is expected to end, and its advance reservations.

use std::collections::BTreeSet;

use gridmoot_api::{Seconds, Time};
use rustc_hash::FxHashMap;

use super::{Key, Request};
use crate::timeline::{Amount, FOREVER, Span, Timeline};

/// A job past its walltime is expected to go on for as long again as it has overrun, and at least this.
const LEAST_GRACE: Seconds = 10;

pub struct Running {
    pub request: Request,
    pub span: Span,
}

pub struct Cluster<K> {
    pub timeline: Timeline,
    pub capacity: Amount,
    pub used: Amount,
    pub running: FxHashMap<K, Running>,
    pub reservations: Vec<Span>,
    /// Whether anything went otherwise than planned since the last pass.
    pub was_disturbed: bool,
    by_end: BTreeSet<(Time, K)>,
}

impl<K: Key> Cluster<K> {
    pub fn new(capacity: Amount) -> Self {
        let (used, running, reservations, was_disturbed, by_end) = Default::default();
        Self { timeline: Timeline::new(0, capacity), capacity, used, running, reservations, was_disturbed, by_end }
    }

    pub fn start(&mut self, key: K, request: Request, span: Span) {
        self.timeline.add(span);
        self.used += span.amount;
        self.by_end.insert((span.end, key.clone()));
        self.running.insert(key, Running { request, span });
    }

    pub fn finish(&mut self, key: &K) -> Option<Running> {
        let (key, job) = self.running.remove_entry(key)?;
        self.timeline.remove(job.span);
        self.was_disturbed = true;
        self.used -= job.span.amount;
        self.by_end.remove(&(job.span.end, key));
        Some(job)
    }

    pub fn resize(&mut self, capacity: Amount) {
        self.timeline.add(Span { start: self.timeline.now(), end: FOREVER, amount: self.capacity - capacity });
        self.was_disturbed |= self.capacity != capacity;
        self.capacity = capacity;
    }

    pub fn set_reservations(&mut self, reservations: Vec<Span>) {
        self.reservations.iter().for_each(|span| self.timeline.remove(*span));
        reservations.iter().for_each(|span| self.timeline.add(*span));
        self.was_disturbed |= self.reservations != reservations;
        self.reservations = reservations;
    }

    /// When the last running job is expected to end.
    pub fn drained_at(&self) -> Time {
        self.by_end.last().map_or(self.timeline.now(), |(end, _)| *end)
    }

    /// The timeline if every running job takes its whole walltime.
    pub fn worst_case(&self) -> Timeline {
        let mut timeline = self.timeline.clone();
        for Running { request, span } in self.running.values() {
            timeline.add(Span { start: span.end, end: span.start.saturating_add(request.walltime), ..*span });
        }
        timeline
    }

    /// Moves to `now`. A job that outlives its prediction falls back to its walltime, and then to a growing grace.
    pub fn advance(&mut self, now: Time) {
        self.timeline.advance(now);
        let now = self.timeline.now();
        while let Some((_, key)) = self.by_end.first().filter(|(end, _)| *end <= now).cloned()
            && let Some(Running { request, span }) = self.finish(&key)
        {
            let limit = span.start.saturating_add(request.walltime);
            let end = if limit > now { limit } else { now + (now - limit).max(LEAST_GRACE) };
            self.start(key, request, Span { end, ..span });
        }
    }
}
