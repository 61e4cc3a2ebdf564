//! What a site's past says of its future: back-off after failures, proof that it works, and faded tallies.

use gridmoot_api::{Seconds, Time};

/// Failures in a row that start a back-off.
const STRIKES: u32 = 3;
/// A back-off doubles at most this many times.
const MAX_DOUBLINGS: u32 = 9;

/// Keeps jobs away after a run of failures, letting one through after each pause.
#[derive(Clone, Copy, Debug, Default)]
pub struct Backoff {
    strikes: u32,
    probes: u32,
    until: Time,
}

impl Backoff {
    pub fn has_strikes(&self) -> bool {
        self.strikes > 0
    }

    pub fn is_tripped(&self) -> bool {
        self.strikes >= STRIKES
    }

    pub fn bars(&self, now: Time) -> bool {
        self.is_tripped() && now < self.until
    }

    /// Counts a failure. If that starts the first pause, returns its end.
    pub fn strike(&mut self, now: Time, pause: Seconds) -> Option<Time> {
        self.strikes = self.strikes.saturating_add(1);
        (self.strikes == STRIKES).then(|| self.pause(now, pause))
    }

    /// Starts the first pause whatever the count.
    pub fn trip(&mut self, now: Time, pause: Seconds) -> Option<Time> {
        self.strikes = self.strikes.max(STRIKES - 1);
        self.strike(now, pause)
    }

    /// Counts a job that was let through. If it is a probe, returns the end of the next pause.
    pub fn probe(&mut self, now: Time, pause: Seconds) -> Option<Time> {
        (self.is_tripped() && now >= self.until).then(|| {
            self.probes += 1;
            self.pause(now, pause)
        })
    }

    fn pause(&mut self, now: Time, first: Seconds) -> Time {
        self.until = now + (first << self.probes.min(MAX_DOUBLINGS));
        self.until
    }
}

/// A sum whose parts count half as much with each half-life.
#[derive(Clone, Copy, Debug, Default)]
pub struct Fading {
    value: f64,
    at: Time,
}

impl Fading {
    pub fn get(&self, now: Time, half_life: Seconds) -> f64 {
        if self.value == 0.0 { 0.0 } else { self.value * fade(now - self.at, half_life) }
    }

    /// Returns the new sum.
    pub fn add(&mut self, at: Time, half_life: Seconds, amount: f64) -> f64 {
        let latest = at.max(self.at);
        *self = Self { value: self.get(latest, half_life) + amount * fade(latest - at, half_life), at: latest };
        self.value
    }
}

pub fn fade(age: Seconds, half_life: Seconds) -> f64 {
    if age <= 0 { 1.0 } else { (-(age as f64) / half_life.max(1) as f64).exp2() }
}

/// How many things happened in the last second or two.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pace {
    second: Time,
    counts: [usize; 2],
}

impl Pace {
    pub fn count(&mut self, now: Time) {
        self.counts = self.at(now);
        self.counts[0] += 1;
        self.second = now;
    }

    pub fn per_second(&self, now: Time) -> usize {
        let [this, last] = self.at(now);
        this.max(last)
    }

    fn at(&self, now: Time) -> [usize; 2] {
        match now - self.second {
            0 => self.counts,
            1 => [0, self.counts[0]],
            _ => [0, 0],
        }
    }
}
