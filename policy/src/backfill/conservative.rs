//! `conservative`: each job reserves its start on arrival, and moves up in queue order when room is freed.

use gridmoot_api::Time;

use super::waiting::Place;
use super::{Backfill, Key, Round};
use crate::timeline::Span;

/// Moving jobs up costs the square of their number, so only this many hold a reservation, as in Slurm by default.
/// The others may still backfill.
const DEPTH: usize = 500;

#[derive(Default)]
pub struct Conservative {
    /// In the order they were made.
    promises: Vec<(Place, Span)>,
}

impl<K: Key> Backfill<K> for Conservative {
    fn pass(&mut self, round: &mut Round<K>) {
        let (now, promised) = (round.now(), self.promises.len());
        self.promises.retain(|(place, _)| round.waiting.get(*place).is_some());
        self.protect(round);
        let is_stale = self.promises.len() < promised || self.promises.iter().any(|(_, span)| span.start < now);
        if round.cluster.was_disturbed || is_stale {
            let is_overbooked = round.cluster.timeline.is_overbooked();
            self.promises.retain_mut(|(place, span)| {
                if !is_overbooked && span.start >= now && !round.cluster.timeline.could_move_up(*span) {
                    return true;
                }
                round.release(*span);
                round.reserve_earliest(*place).map(|moved| *span = moved).is_some()
            });
        }
        self.start_due(round);

        let mut last = self.promises.last().map(|(place, _)| *place);
        while self.promises.len() < DEPTH
            && let Some(place) = round.behind(last)
        {
            if !round.start(place) {
                self.promises.extend(round.reserve_earliest(place).map(|span| (place, span)));
            }
            last = Some(place);
        }
        if round.waiting.len() > self.promises.len() {
            round.backfill();
        }
    }

    fn protect(&self, round: &mut Round<K>) {
        self.promises.iter().for_each(|(_, span)| round.hold(*span));
    }

    fn next_wake(&self, now: Time) -> Option<Time> {
        self.promises.iter().map(|(_, span)| span.start).filter(|start| *start > now).min()
    }
}

impl Conservative {
    fn start_due<K: Key>(&mut self, round: &mut Round<K>) {
        self.promises.retain(|&(place, span)| {
            if span.start > round.now() {
                return true;
            }
            round.release(span);
            let is_left = !round.start(place);
            if is_left {
                round.hold(span);
            }
            is_left
        });
    }
}
