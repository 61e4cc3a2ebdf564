//! The jobs that would take an opening, in order for each user: the heads of the pool's buckets, and queued jobs that
//! would move. A pass reads each user's line only as far as the first job that fits.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::Bound;

use gridmoot_api::Time;
use gridmoot_api::id::JobId;
use rustc_hash::FxHashMap;

use super::entry::{Entry, rank, sortable};
use crate::selection::Expected;

/// A job that may be placed. One user's go in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Item {
    priority: Reverse<i32>,
    rank: Reverse<i64>,
    cost: i64,
    pub job: JobId,
    cost_bits: u64,
    pub user: usize,
    pub cpus: u32,
    pub walltime_s: u32,
    pub expected: Expected,
    /// When its patience runs out.
    pub due: Time,
    /// When its cost next changes.
    until: Option<Time>,
}

impl Item {
    pub fn new(
        Entry { job, user, .. }: &Entry,
        (cost, until): (f64, Option<Time>),
        expected: Expected,
        due: Time,
    ) -> Self {
        Self {
            priority: Reverse(job.priority),
            rank: Reverse(rank(job)),
            cost: sortable(cost),
            job: job.id,
            cost_bits: cost.to_bits(),
            user: *user,
            cpus: job.resources.total_cpus(),
            walltime_s: job.resources.walltime_s,
            expected,
            due,
            until,
        }
    }

    pub fn cost(&self) -> f64 {
        f64::from_bits(self.cost_bits)
    }
}

#[derive(Default)]
pub struct Lineup {
    /// By user.
    lines: Vec<BTreeSet<Item>>,
    /// Those whose line is not empty.
    pub users: BTreeSet<usize>,
    items: FxHashMap<JobId, Item>,
    expiries: BTreeSet<(Time, JobId)>,
}

impl Lineup {
    /// Takes the place of any other item of that job.
    pub fn insert(&mut self, item: Item) {
        self.remove(item.job);
        if self.lines.len() <= item.user {
            self.lines.resize_with(item.user + 1, BTreeSet::new);
        }
        self.lines[item.user].insert(item);
        self.users.insert(item.user);
        self.items.insert(item.job, item);
        self.expiries.extend(item.until.map(|until| (until, item.job)));
    }

    pub fn remove(&mut self, job: JobId) {
        let Some(item) = self.items.remove(&job) else { return };
        self.lines[item.user].remove(&item);
        if self.lines[item.user].is_empty() {
            self.users.remove(&item.user);
        }
        if let Some(until) = item.until {
            self.expiries.remove(&(until, job));
        }
    }

    pub fn contains(&self, job: JobId) -> bool {
        self.items.contains_key(&job)
    }

    /// The user's items behind `after`, or all of them.
    pub fn line(&self, user: usize, after: Option<&Item>) -> impl Iterator<Item = &Item> {
        let from = after.map_or(Bound::Unbounded, Bound::Excluded);
        self.lines.get(user).map(|line| line.range::<Item, _>((from, Bound::Unbounded))).into_iter().flatten()
    }

    /// An item whose cost is out of date. The caller puts a new one in its place.
    pub fn pop_expired(&mut self, now: Time) -> Option<Item> {
        self.expiries.first().filter(|(until, _)| *until <= now)?;
        self.items.get(&self.expiries.pop_first()?.1).copied()
    }
}
