//! `predictive`: small jobs first, by predicted area. As a job waits it gains a reservation, and at last a guarantee
//! that holds even if every prediction is wrong.

use std::collections::BTreeSet;

use gridmoot_api::{Seconds, Time};

use super::bursts::{Bursts, Revision};
use super::tree::Size;
use super::waiting::{Place, Waiting};
use super::{Backfill, Key, Request, Round};

const HOUR: Seconds = 3600;
/// A job is owed a reservation after this long, plus so many times its predicted run, up to a limit.
const LEAST_PATIENCE: Seconds = 6 * HOUR;
const PATIENCE_PER_RUN: Seconds = 12;
const MOST_PATIENCE: Seconds = 72 * HOUR;
/// The oldest job is guarded by walltimes from the first of these ages, so that nothing delays it beyond the second.
const GUARDED_FROM: Seconds = 72 * HOUR;
const GUARANTEED_BY: Seconds = 96 * HOUR;
/// Where all jobs are short, hours are too long: the oldest is owed each promise after this many of their runs.
const PACES: Seconds = 10;
const GUARDED_PACES: Seconds = 30;
/// An express job may delay a reservation. It runs no longer than this, and uses no more than the cluster gives in that.
const EXPRESS_RUN: Seconds = 900;
const EXPRESS_WORK: Seconds = 300;
/// While short jobs keep coming, one CPU in this many is not given to long jobs.
const HEADROOM: i64 = 50;
const SHORT_RUN: Seconds = 600;
const LONG_RUN: Seconds = HOUR;
/// A job with more than one CPU in this many may use the headroom, or it would fit too seldom.
const WIDE: i64 = 16;

#[derive(Default)]
pub struct Predictive {
    /// When each job is owed a reservation. Jobs that have left are swept out now and then.
    due: BTreeSet<(Time, Place)>,
    bursts: Bursts,
    /// Jobs that ended since the last pass, each with its start.
    ended: Vec<(Request, Time)>,
    /// The longest recent run, and until when it counts as recent.
    longest: (Seconds, Time),
    headroom_until: Time,
}

impl<K: Key> Backfill<K> for Predictive {
    fn duration(&self, request: &Request) -> Seconds {
        request.predicted
    }

    fn rank(&self, request: &Request) -> i64 {
        rank(request)
    }

    fn arrived(&mut self, waiting: &mut Waiting<K>, place: Place, request: &Request) {
        if self.due.len() > 2 * waiting.len() + 64 {
            self.due.retain(|(_, place)| waiting.get(*place).is_some());
        }
        let patience = (LEAST_PATIENCE + PATIENCE_PER_RUN * request.predicted).min(MOST_PATIENCE);
        self.due.insert((request.submitted + patience, place));
        let probe = self.bursts.arrived(waiting, place, request);
        revise(waiting, probe);
    }

    fn ended(&mut self, request: &Request, start: Time) {
        self.ended.push((*request, start));
    }

    fn learn(&mut self, waiting: &mut Waiting<K>, request: &Request, run: Seconds, now: Time) {
        if run >= self.longest.0 || now > self.longest.1 {
            self.longest = (run, now + PACES * run);
        }
        if run < SHORT_RUN {
            self.headroom_until = now + 24 * HOUR;
        }
        let revisions = self.bursts.ended(waiting, request, run);
        revise(waiting, revisions);
    }

    fn pass(&mut self, round: &mut Round<K>) {
        let now = round.now();
        for (request, start) in std::mem::take(&mut self.ended) {
            self.learn(round.waiting, &request, now - start, now);
        }
        if !round.has_room() {
            return;
        }
        let cpus = round.cluster.capacity.cpus;
        let pace = self.longest.0.max(round.cluster.drained_at() - now).max(1);
        let headroom = if now < self.headroom_until { cpus / HEADROOM } else { 0 };
        let leaves_headroom = |size: Size, free| {
            size.duration <= LONG_RUN || size.need.cpus * WIDE > cpus || free - size.need.cpus >= headroom
        };

        if let Some(oldest) = round.start_while(|place| now - place.submitted > GUARDED_FROM.min(GUARDED_PACES * pace))
        {
            round.guarantee(oldest, oldest.submitted + GUARANTEED_BY.min(GUARDED_PACES * pace));
        }
        let express = EXPRESS_RUN.min(pace / PACES);
        round.backfill_if(|size, _| size.duration <= express && size.duration * size.need.cpus <= EXPRESS_WORK * cpus);
        let owed = round.start_while(|place| now - place.submitted > PACES * pace);
        if let Some(place) = owed.or_else(|| self.start_due(round, leaves_headroom)) {
            round.reserve(place);
        }
        round.backfill_if(leaves_headroom);
    }

    fn protect(&self, round: &mut Round<K>) {
        let mut due = self.due.iter().take_while(|(due, _)| *due <= round.now());
        if let Some(&(_, place)) = due.find(|(_, place)| round.could_start(*place)) {
            round.reserve(place);
        }
    }

    fn next_wake(&self, now: Time) -> Option<Time> {
        Some(self.headroom_until).filter(|until| *until > now)
    }
}

impl Predictive {
    /// Starts the jobs whose patience has run out, and returns the first that must wait.
    fn start_due<K: Key>(&mut self, round: &mut Round<K>, may_start: impl Fn(Size, i64) -> bool) -> Option<Place> {
        while self.due.first().is_some_and(|(_, place)| round.waiting.get(*place).is_none()) {
            self.due.pop_first();
        }
        let now = round.now();
        self.due.iter().take_while(|(due, _)| *due <= now).map(|(_, place)| *place).find(|&place| {
            let free = round.cluster.timeline.free_now().cpus;
            let is_allowed = round.waiting.get(place).is_some_and(|entry| may_start(entry.size, free));
            round.could_start(place) && !(is_allowed && (round.start(place) || round.waits_for_nodes(place)))
        })
    }
}

/// Predicted area, times the root of the walltime: a prediction can be no more wrong than the walltime allows.
fn rank(request: &Request) -> i64 {
    let area = request.predicted.max(10) as f64 * request.need.cpus as f64;
    (area * (request.walltime as f64).sqrt()) as i64
}

fn revise<K: Key>(waiting: &mut Waiting<K>, revisions: impl IntoIterator<Item = Revision>) {
    for (place, predicted) in revisions {
        if let Some(mut entry) = waiting.remove(place) {
            entry.request.predicted = predicted.min(entry.request.walltime).max(1);
            (entry.size.duration, entry.rank) = (entry.request.predicted, rank(&entry.request));
            waiting.put(place, entry);
        }
    }
}
