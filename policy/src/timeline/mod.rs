//! What is free on a cluster from now on: the one structure under every backfilling policy and every forecast.

mod amount;

pub use amount::Amount;
use gridmoot_api::{Seconds, Time};

/// The end of a span that never ends.
pub const FOREVER: Time = Time::MAX;

/// An amount that is taken from `start` until just before `end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub start: Time,
    pub end: Time,
    pub amount: Amount,
}

impl Span {
    pub fn lasting(start: Time, duration: Seconds, amount: Amount) -> Self {
        Self { start, end: start.saturating_add(duration), amount }
    }
}

/// Room for a job that starts now: `free` stays free for `duration`, which may be [`FOREVER`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Opening {
    pub free: Amount,
    pub duration: Seconds,
}

impl Opening {
    #[inline]
    pub fn admits(&self, need: Amount, duration: Seconds) -> bool {
        duration <= self.duration && need.fits_in(self.free)
    }
}

/// Free resources as a step function of time. The past is forgotten.
#[derive(Clone, Debug)]
pub struct Timeline {
    now: Time,
    free: Amount,
    /// How what is free changes after `now`, by time. Differences make a span two edits, however long it is.
    changes: Vec<(Time, Amount)>,
    /// How many changes take something away. A search can stop once it has passed them all.
    falls: usize,
}

impl Timeline {
    /// An idle cluster.
    pub fn new(now: Time, capacity: Amount) -> Self {
        Self { now, free: capacity, changes: Vec::new(), falls: 0 }
    }

    pub fn now(&self) -> Time {
        self.now
    }

    /// Moves the present forward. An earlier time changes nothing.
    pub fn advance(&mut self, now: Time) {
        self.now = self.now.max(now);
        let past = self.changes.iter().take_while(|(time, _)| *time <= self.now).count();
        for (_, change) in self.changes.drain(..past) {
            self.free += change;
            self.falls -= usize::from(change.has_negative());
        }
    }

    /// Takes the span, whether or not it fits.
    pub fn add(&mut self, span: Span) {
        if span.start < span.end {
            self.shift(span.start, -span.amount);
            self.shift(span.end, span.amount);
        }
    }

    /// Gives back what is left of a span that was added.
    pub fn remove(&mut self, span: Span) {
        self.add(Span { amount: -span.amount, ..span });
    }

    #[inline]
    pub fn free_now(&self) -> Amount {
        self.free
    }

    #[cfg(test)]
    fn free_at(&self, time: Time) -> Amount {
        self.changes.iter().take_while(|(at, _)| *at <= time).fold(self.free, |free, (_, change)| free + *change)
    }

    /// When the last span ends, or now if there is none.
    pub fn horizon(&self) -> Time {
        self.changes.last().map_or(self.now, |(time, _)| *time)
    }

    /// Whether `need` stays free for `duration` from now.
    pub fn fits_now(&self, need: Amount, duration: Seconds) -> bool {
        self.first_fit(need, duration, self.now, FOREVER).is_some()
    }

    /// The first time from which `need` stays free for `duration`; `None` if it is more than there will ever be.
    pub fn earliest_fit(&self, need: Amount, duration: Seconds) -> Option<Time> {
        self.first_fit(need, duration, FOREVER, FOREVER)
    }

    /// Whether a span that was added could start sooner. It may slide into its own place.
    pub fn could_move_up(&self, span: Span) -> bool {
        let start = self.first_fit(span.amount, span.end - span.start, span.start - 1, span.start);
        start.is_some_and(|start| start < span.start)
    }

    /// Whether more is taken than there is, at any time.
    pub fn is_overbooked(&self) -> bool {
        let mut level = self.free;
        level.has_negative()
            || self.changes.iter().any(|(_, change)| {
                level += *change;
                level.has_negative()
            })
    }

    /// The staircase of what could start now, from the widest and shortest to the narrowest and longest.
    pub fn openings(&self) -> impl Iterator<Item = Opening> + '_ {
        let (mut level, mut falls, mut changes) = (self.free, self.falls, self.changes.iter());
        let mut floor = Some(self.free);
        std::iter::from_fn(move || {
            let free = floor.take().filter(|free| free.cpus > 0)?;
            while falls > 0 {
                let &(time, change) = changes.next()?;
                level += change;
                falls -= usize::from(change.has_negative());
                if free.least(level) != free {
                    floor = Some(free.least(level));
                    return Some(Opening { free, duration: time - self.now });
                }
            }
            Some(Opening { free, duration: FOREVER })
        })
    }

    /// Gives up on starts after `latest`, and looks no further than `until`.
    fn first_fit(&self, need: Amount, duration: Seconds, latest: Time, until: Time) -> Option<Time> {
        let (mut level, mut falls) = (self.free, self.falls);
        let mut start = need.fits_in(level).then_some(self.now);
        for &(time, change) in &self.changes {
            match start {
                Some(start) if falls == 0 || time - start >= duration || time >= until => break,
                None if time > latest => break,
                _ => {}
            }
            level += change;
            falls -= usize::from(change.has_negative());
            start = if need.fits_in(level) { start.or(Some(time)) } else { None };
        }
        start
    }

    fn shift(&mut self, time: Time, by: Amount) {
        if time <= self.now {
            self.free += by;
            return;
        }
        if time == FOREVER {
            return;
        }
        let index = self.changes.partition_point(|(at, _)| *at < time);
        match self.changes.get_mut(index).filter(|(at, _)| *at == time) {
            Some((_, change)) => {
                self.falls -= usize::from(change.has_negative());
                *change += by;
                self.falls += usize::from(change.has_negative());
                if *change == Amount::ZERO {
                    self.changes.remove(index);
                }
            }
            None if by == Amount::ZERO => {}
            None => {
                self.falls += usize::from(by.has_negative());
                self.changes.insert(index, (time, by));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn amount() -> impl Strategy<Value = Amount> {
        (1..6i64, 0..6i64, 0..2i64).prop_map(|(cpus, memory_mb, gpus)| Amount { cpus, memory_mb, gpus })
    }

    proptest! {
        #![proptest_config(crate::backfill::tests::seeded(300))]

        #[test]
        fn searches_agree_with_trying_every_second(
            spans in prop::collection::vec((0..30i64, 1..20i64, amount(), any::<bool>()), 0..12),
            now in 0..20i64,
            need in amount(),
            duration in 1..20i64,
        ) {
            let capacity = Amount { cpus: 8, memory_mb: 10, gpus: 2 };
            let spans: Vec<_> = spans.iter().map(|&(start, length, amount, kept)| (Span::lasting(start, length, amount), kept)).collect();
            let mut timeline = Timeline::new(0, capacity);
            spans.iter().for_each(|(span, _)| timeline.add(*span));
            timeline.advance(now);
            spans.iter().filter(|(_, kept)| !kept).for_each(|(span, _)| timeline.remove(*span));

            let free = |time| {
                let covering = spans.iter().filter(|(span, kept)| *kept && (span.start..span.end).contains(&time));
                covering.fold(capacity, |free, (span, _)| free - span.amount)
            };
            let earliest = (now..).find(|&start| (start..start + duration).all(|time| need.fits_in(free(time))));
            prop_assert_eq!(timeline.earliest_fit(need, duration), earliest);
            prop_assert_eq!(timeline.free_at(now + duration), free(now + duration));
            prop_assert_eq!(timeline.fits_now(need, duration), earliest == Some(now));
            prop_assert_eq!(timeline.openings().any(|opening| opening.admits(need, duration)), earliest == Some(now));
        }
    }
}
