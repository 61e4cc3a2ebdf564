//! Users submit like jobs in bursts, all predicted before any has run. Running one of them tells how long the rest take.

use std::collections::VecDeque;

use gridmoot_api::Seconds;
use rustc_hash::FxHashMap;

use super::waiting::{Place, Waiting};
use super::{Key, Request};
use crate::prediction::Label;
use crate::timeline::Amount;

/// So many like jobs, with none started, are worth a probe.
const PROBE_FROM: usize = 8;
/// How far a revised prediction moves towards the runs seen, on a logarithmic scale.
const TRUST: f64 = 0.7;

/// Like jobs that have waited with no break between them.
#[derive(Default)]
struct Burst {
    places: VecDeque<Place>,
    arrived: usize,
    ended: u32,
    total_run: Seconds,
}

/// A waiting job's new prediction.
pub type Revision = (Place, Seconds);

#[derive(Default)]
pub struct Bursts(FxHashMap<(Label, Amount, Seconds), Burst>);

impl Bursts {
    /// The first job of a growing burst counts as ever shorter, because what it reveals helps all the others.
    pub fn arrived<K: Key>(&mut self, waiting: &Waiting<K>, place: Place, request: &Request) -> Option<Revision> {
        if self.0.len() > 2 * waiting.len() + 64 {
            self.0.retain(|_, burst| burst.still_waits(waiting));
        }
        let burst = self.0.entry((request.owner?, request.need, request.walltime)).or_default();
        if !burst.still_waits(waiting) {
            *burst = Burst::default();
        }
        burst.places.push_back(place);
        burst.arrived += 1;
        let is_untried = burst.ended == 0 && burst.arrived == burst.places.len();
        let is_due = burst.arrived >= PROBE_FROM && burst.arrived.is_power_of_two();
        (is_untried && is_due).then(|| (burst.places[0], request.predicted / burst.arrived as Seconds))
    }

    /// Revises the rest after the 1st, 2nd, 4th, 8th... end, so that a burst of n costs n log n.
    pub fn ended<K: Key>(&mut self, waiting: &Waiting<K>, request: &Request, run: Seconds) -> Vec<Revision> {
        let Some(burst) = request.owner.and_then(|owner| self.0.get_mut(&(owner, request.need, request.walltime)))
        else {
            return Vec::new();
        };
        burst.ended += 1;
        burst.total_run += run.max(1);
        if !burst.ended.is_power_of_two() {
            return Vec::new();
        }
        let seen = (burst.total_run as f64 / f64::from(burst.ended)).powf(TRUST);
        let revised = |predicted: Seconds| (seen * (predicted as f64).powf(1.0 - TRUST)).round() as Seconds;
        burst.places.iter().filter_map(|&place| Some((place, revised(waiting.get(place)?.request.predicted)))).collect()
    }
}

impl Burst {
    fn still_waits<K: Key>(&mut self, waiting: &Waiting<K>) -> bool {
        while self.places.pop_front_if(|place| waiting.get(*place).is_none()).is_some() {}
        !self.places.is_empty()
    }
}
