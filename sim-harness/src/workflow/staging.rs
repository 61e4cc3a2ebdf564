//! The time that a task spends on its files at a site.
//!
//! As it is live, files pass through the meta-broker, inputs come while the attempt waits in the queue, and outputs go
//! up after it has left its CPUs. The site keeps both in its cache. Each transfer has the link's whole rate, and starts
//! again after an outage that it meets.

use std::sync::Arc;

use gridmoot_api::ending::Usage;
use gridmoot_api::id::AttemptId;
use gridmoot_api::{Seconds, Time};
use rustc_hash::FxHashMap;

use crate::federation::link::{self, Outage};

/// What one task reads and writes: each file's position in the recording, and its bytes.
#[derive(Clone)]
pub struct Files {
    /// Two submissions of one recording share no file.
    pub submission: usize,
    pub inputs: Arc<[(usize, u64)]>,
    pub outputs: Arc<[(usize, u64)]>,
}

/// One site's link and cache.
pub struct Stager<'a> {
    bytes_per_s: f64,
    outages: &'a [Outage],
    /// When each file is there, by submission and position.
    cache: FxHashMap<(usize, usize), f64>,
    fetches: FxHashMap<AttemptId, Fetch>,
}

struct Fetch {
    /// Those that no other attempt had asked for, with their bytes.
    files: Vec<((usize, usize), u64)>,
    start: f64,
    end: f64,
}

impl<'a> Stager<'a> {
    pub fn new(bytes_per_s: f64, outages: &'a [Outage]) -> Self {
        Self { bytes_per_s, outages, cache: FxHashMap::default(), fetches: FxHashMap::default() }
    }

    /// The attempt has been given to the batch system.
    pub fn fetch(&mut self, now: Time, attempt: AttemptId, files: &Files) {
        let mut fetch = Fetch { files: Vec::new(), start: now as f64, end: now as f64 };
        for &(file, bytes) in files.inputs.iter() {
            let (file, fetched) = ((files.submission, file), self.transfer_end(fetch.end, bytes));
            let there = self.cache.entry(file).or_insert_with(|| {
                fetch.files.push((file, bytes));
                fetched
            });
            fetch.end = fetch.end.max(*there);
        }
        self.fetches.insert(attempt, fetch);
    }

    /// How long an attempt that gets its CPUs at `start` waits there for its inputs.
    pub fn wait_s(&self, attempt: AttemptId, start: Time) -> Seconds {
        self.fetches.get(&attempt).map_or(0, |fetch| (fetch.end.round() as Time - start).max(0))
    }

    /// The attempt has left the batch system, so what has yet to arrive never does. Returns what it moved.
    pub fn close(&mut self, now: Time, attempt: AttemptId) -> Usage {
        let Some(fetch) = self.fetches.remove(&attempt) else { return Usage::default() };
        let mut usage = Usage { staging_s: fetch.end.min(now as f64) - fetch.start, ..Usage::default() };
        for (file, bytes) in fetch.files {
            if self.cache[&file] > now as f64 {
                self.cache.remove(&file);
            } else {
                usage.staged_bytes = usage.staged_bytes.saturating_add(bytes);
            }
        }
        usage
    }

    /// Sends up the outputs of an attempt that has succeeded, and returns when they are there.
    pub fn deliver(&mut self, now: Time, files: &Files, usage: &mut Usage) -> Time {
        let mut end = now as f64;
        for &(file, bytes) in files.outputs.iter() {
            end = self.transfer_end(end, bytes);
            usage.add_sent(bytes);
            self.cache.insert((files.submission, file), now as f64);
        }
        usage.staging_s += end - now as f64;
        end.round() as Time
    }

    fn transfer_end(&self, mut start: f64, bytes: u64) -> f64 {
        let length_s = bytes as f64 / self.bytes_per_s;
        while let Some(outage) = link::outage_from(self.outages, start as Time)
            && outage.start as f64 <= start + length_s
        {
            start = outage.end as f64;
        }
        start + length_s
    }
}
