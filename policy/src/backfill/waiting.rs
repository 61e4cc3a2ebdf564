//! The jobs that wait, in queue order and indexed by size, so that a pass does not slow down as the queue deepens.

use std::collections::BTreeMap;
use std::ops::Bound;

use gridmoot_api::Time;
use rustc_hash::FxHashMap;

use super::tree::{Size, Tree};
use super::{Key, Request};

/// A job's place in queue order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    pub submitted: Time,
    pub arrival: u64,
}

/// A job's place in backfilling order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Turn {
    pub rank: i64,
    pub place: Place,
}

pub struct Entry<K> {
    pub key: K,
    pub request: Request,
    pub size: Size,
    pub rank: i64,
}

pub struct Waiting<K> {
    entries: BTreeMap<Place, Entry<K>>,
    places: FxHashMap<K, Place>,
    by_cpus: BTreeMap<i64, Tree>,
    arrivals: u64,
    cpus: i64,
    cpu_seconds: i128,
}

impl<K: Key> Waiting<K> {
    pub fn new() -> Self {
        let (entries, places, by_cpus) = Default::default();
        Self { entries, places, by_cpus, arrivals: 0, cpus: 0, cpu_seconds: 0 }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn cpus(&self) -> i64 {
        self.cpus
    }

    pub fn cpu_seconds(&self) -> i128 {
        self.cpu_seconds
    }

    pub fn fewest_cpus(&self) -> Option<i64> {
        self.by_cpus.keys().next().copied()
    }

    pub fn place_of(&self, key: &K) -> Option<Place> {
        self.places.get(key).copied()
    }

    pub fn get(&self, place: Place) -> Option<&Entry<K>> {
        self.entries.get(&place)
    }

    /// The jobs behind `place`, or all of them, in queue order.
    pub fn after(&self, place: Option<Place>) -> impl Iterator<Item = (Place, &Entry<K>)> {
        let from = place.map_or(Bound::Unbounded, Bound::Excluded);
        self.entries.range((from, Bound::Unbounded)).map(|(place, entry)| (*place, entry))
    }

    pub fn insert(&mut self, entry: Entry<K>) -> Place {
        self.arrivals += 1;
        let place = Place { submitted: entry.request.submitted, arrival: self.arrivals };
        self.put(place, entry);
        place
    }

    /// Puts back a job that was removed to be changed.
    pub fn put(&mut self, place: Place, entry: Entry<K>) {
        self.by_cpus.entry(entry.size.need.cpus).or_default().insert(Turn { rank: entry.rank, place }, entry.size);
        self.count(entry.size, 1);
        self.places.insert(entry.key.clone(), place);
        self.entries.insert(place, entry);
    }

    pub fn remove(&mut self, place: Place) -> Option<Entry<K>> {
        let entry = self.entries.remove(&place)?;
        self.places.remove(&entry.key);
        self.count(entry.size, -1);
        let tree = self.by_cpus.get_mut(&entry.size.need.cpus)?;
        tree.remove(Turn { rank: entry.rank, place });
        if tree.is_empty() {
            self.by_cpus.remove(&entry.size.need.cpus);
        }
        Some(entry)
    }

    /// The first job past `after`, in backfilling order, that has at most these CPUs and `fits`.
    pub fn first_fitting(&self, after: Option<Turn>, most_cpus: i64, fits: impl Fn(Size) -> bool) -> Option<Turn> {
        self.by_cpus.range(..=most_cpus).filter_map(|(_, tree)| tree.first(after, &fits)).min()
    }

    fn count(&mut self, size: Size, sign: i64) {
        self.cpus += sign * size.need.cpus;
        self.cpu_seconds += i128::from(sign * size.need.cpus) * i128::from(size.duration);
    }
}
