//! How often a site loses attempts, and how often and how long it is out of touch.

use std::f64::consts::LN_2;

use gridmoot_api::{Seconds, Time};

use super::health::{Fading, fade};

/// Failures are forgotten with this half-life.
const HALF_LIFE: Seconds = 7 * 86_400;
/// Time without failures that a site is credited with at the start, so that one failure does not read as certain.
const PRIOR_S: f64 = 3600.0;

pub struct Record {
    losses: Fading,
    running_s: Fading,
    /// The second of the latest loss, and how many attempts were lost in it.
    burst: (Time, f64),
    cuts: Fading,
    silent_s: Fading,
    watched_since: Time,
}

impl Record {
    pub fn new(now: Time) -> Self {
        let [losses, running_s, cuts, silent_s] = [Fading::default(); 4];
        Self { losses, running_s, burst: (Time::MIN, 0.0), cuts, silent_s, watched_since: now }
    }

    pub fn note_run(&mut self, at: Time, run: Seconds, lost: bool) {
        self.running_s.add(at, HALF_LIFE, run as f64);
        if lost {
            // A crash takes all that runs, and says less of the next day than as many separate losses would.
            self.burst = (at, if self.burst.0 == at { self.burst.1 + 1.0 } else { 1.0 });
            self.losses.add(at, HALF_LIFE, self.burst.1.recip());
        }
    }

    pub fn note_silence(&mut self, now: Time, lasted_s: Seconds) {
        self.cuts.add(now, HALF_LIFE, 1.0);
        self.silent_s.add(now, HALF_LIFE, lasted_s as f64);
    }

    pub fn losses_per_s(&self, now: Time) -> f64 {
        self.losses.get(now, HALF_LIFE) / (self.running_s.get(now, HALF_LIFE) + PRIOR_S)
    }

    pub fn cuts_per_s(&self, now: Time) -> f64 {
        // The time watched fades as the cuts in it do.
        let watched_s = HALF_LIFE as f64 / LN_2 * (1.0 - fade(now - self.watched_since, HALF_LIFE));
        self.cuts.get(now, HALF_LIFE) / (watched_s + PRIOR_S)
    }

    pub fn outage_s(&self, now: Time) -> f64 {
        self.silent_s.get(now, HALF_LIFE) / self.cuts.get(now, HALF_LIFE).max(1.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_crash_counts_for_less_than_as_many_separate_losses() {
        let [together, apart] = [0, 60].map(|gap_s| {
            let mut record = Record::new(0);
            (0..100).for_each(|attempt| record.note_run(attempt * gap_s, 600, true));
            record.losses_per_s(6000)
        });
        assert!(0.0 < together && together < apart / 10.0, "{together} against {apart}");
    }

    #[test]
    fn steady_cuts_read_as_their_rate_and_length_after_a_day_and_after_a_year() {
        for hours in [24, 8760] {
            let mut record = Record::new(0);
            (1..=hours).for_each(|hour| record.note_silence(hour * 3600, 40));
            let (per_hour, outage_s) = (3600.0 * record.cuts_per_s(hours * 3600), record.outage_s(hours * 3600));
            assert!((per_hour - 1.0).abs() < 0.05 && (outage_s - 40.0).abs() < 0.01, "{per_hour} {outage_s}");
        }
    }
}
