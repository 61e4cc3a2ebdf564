//! A cluster's waiting jobs, in the order of its placement policy and by how long they may be passed over.

use std::collections::BTreeMap;

use gridmoot_api::Time;
use rustc_hash::FxHashMap;

use super::Job;
use crate::backfill::Key;

/// Where a job stands in the queue. Equals go in order of arrival.
#[derive(Clone, Copy, Debug)]
pub struct Standing {
    pub rank: i64,
    /// From then on, other jobs may not delay it.
    pub due: Time,
}

pub struct Waiting<K> {
    jobs: FxHashMap<K, (Job, Standing, u64)>,
    by_rank: BTreeMap<(i64, u64), K>,
    by_due: BTreeMap<(Time, u64), K>,
    arrivals: u64,
}

impl<K: Key> Waiting<K> {
    pub fn new() -> Self {
        Self { jobs: FxHashMap::default(), by_rank: BTreeMap::new(), by_due: BTreeMap::new(), arrivals: 0 }
    }

    pub fn insert(&mut self, key: K, job: Job, standing: Standing) {
        self.arrivals += 1;
        self.by_rank.insert((standing.rank, self.arrivals), key.clone());
        self.by_due.insert((standing.due, self.arrivals), key.clone());
        self.jobs.insert(key, (job, standing, self.arrivals));
    }

    pub fn remove(&mut self, key: &K) -> Option<Job> {
        let (job, standing, arrival) = self.jobs.remove(key)?;
        self.by_rank.remove(&(standing.rank, arrival));
        self.by_due.remove(&(standing.due, arrival));
        Some(job)
    }

    pub fn len(&self) -> usize {
        self.jobs.len()
    }

    pub fn in_order(&self) -> impl Iterator<Item = (&K, &Job)> {
        self.by_rank.values().map(|key| (key, &self.jobs[key].0))
    }

    /// The most overdue first.
    pub fn overdue(&self, now: Time) -> impl Iterator<Item = (&K, &Job)> {
        self.by_due.range(..=(now, u64::MAX)).map(|(_, key)| (key, &self.jobs[key].0))
    }
}
