//! The time that a task spends on its files at a site.
//!
//! Files pass through the meta-broker, as they do live. A site fetches each input once and then has it in its cache;
//! every output goes up. Each transfer has the link's whole rate, and fails if the link is cut while it lasts.

use std::sync::Arc;

use gridmoot_api::ending::{Ending, Usage};
use gridmoot_api::id::AttemptId;
use gridmoot_api::{Seconds, Time};
use rustc_hash::FxHashMap;

use crate::federation::link::{self, Outage};

/// What one task reads and writes.
#[derive(Clone)]
pub struct Files {
    /// Two submissions of one recording share no file.
    pub submission: usize,
    pub inputs: Arc<[(usize, u64)]>,
    pub output_bytes: u64,
}

/// One site's link and cache.
pub struct Stager<'a> {
    bytes_per_s: f64,
    outages: &'a [Outage],
    /// When each file is there, by submission and position.
    cache: FxHashMap<(usize, usize), f64>,
    open: FxHashMap<AttemptId, Staging>,
}

struct Staging {
    fetched: Vec<(usize, usize)>,
    fetch_s: f64,
    run_s: f64,
    bytes: f64,
    staging_s: f64,
    is_cut: bool,
}

impl<'a> Stager<'a> {
    pub fn new(bytes_per_s: f64, outages: &'a [Outage]) -> Self {
        Self { bytes_per_s, outages, cache: FxHashMap::default(), open: FxHashMap::default() }
    }

    /// How long an attempt whose command takes `run` holds its CPUs.
    pub fn begin(&mut self, now: Time, attempt: AttemptId, files: &Files, run: Seconds) -> Seconds {
        let (start, mut fetched) = (now as f64, Vec::new());
        let (mut ready, mut bytes) = (start, files.output_bytes as f64);
        for &(file, size) in files.inputs.iter() {
            let there = self.cache.entry((files.submission, file)).or_insert_with(|| {
                fetched.push((files.submission, file));
                bytes += size as f64;
                ready + size as f64 / self.bytes_per_s
            });
            ready = ready.max(*there);
        }
        let (run_s, send_s) = (run as f64, files.output_bytes as f64 / self.bytes_per_s);
        let end = ready + run_s + send_s;
        let cut = self.cut(start, ready).or(self.cut(end - send_s, end));
        let (fetch_s, is_cut) = (ready - start, cut.is_some());
        self.open.insert(attempt, Staging { fetched, fetch_s, run_s, bytes, staging_s: fetch_s + send_s, is_cut });
        (cut.unwrap_or(end.round() as Time) - now).max(1)
    }

    /// How an attempt that would otherwise have had `ending` ends, and what its runner reports.
    pub fn end(&mut self, attempt: AttemptId, start: Time, now: Time, ending: Ending) -> (Ending, Usage) {
        let held_s = (now - start) as f64;
        let Some(staging) = self.open.remove(&attempt) else {
            return (ending, Usage { wall_s: held_s, ..Usage::default() });
        };
        let ending = match ending {
            Ending::Exited { .. } if staging.is_cut => Ending::StagingFailed { message: "the link was cut".into() },
            ending => ending,
        };
        let (mut wall_s, mut staging_s) = (staging.run_s, staging.staging_s);
        if ending.exit_code().is_none() {
            wall_s = (held_s - staging.fetch_s).clamp(0.0, wall_s);
            staging_s = staging_s.min(held_s - wall_s);
            for file in staging.fetched {
                if self.cache[&file] > now as f64 {
                    self.cache.remove(&file);
                }
            }
        }
        let staged_bytes = staging.bytes.min(staging_s * self.bytes_per_s) as u64;
        (ending, Usage { wall_s, staging_s, staged_bytes, ..Usage::default() })
    }

    /// When a transfer over this time first meets an outage.
    fn cut(&self, from: f64, to: f64) -> Option<Time> {
        let outage = link::outage_from(self.outages, from as Time).filter(|it| from < to && (it.start as f64) < to)?;
        Some(outage.start.max(from as Time))
    }
}
