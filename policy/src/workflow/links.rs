//! What history says of moving files: each site's rate, and how much each app moves.

use gridmoot_api::ending::Usage;
use gridmoot_api::name::SiteName;
use rustc_hash::FxHashMap;

use super::caches::Fetched;
use crate::Job;
use crate::prediction::Label;

/// A site's link is judged on about this many of its latest transfers.
const LINK_MEMORY: f64 = 5_000.0;
/// Bytes and seconds that every link is credited with. So a new link is tried, and a tiny file, whose time is all
/// latency, does not make it look slow.
const ASSUMED_TRANSFER: (f64, f64) = (1e7, 0.1);
/// Each run counts this much towards its app's sizes.
const SIZE_GAIN: f64 = 0.2;
/// Users choose app names, so their number needs a bound.
const MOST_APPS: usize = 100_000;

#[derive(Default)]
pub struct Links {
    sites: FxHashMap<SiteName, Link>,
    apps: FxHashMap<Label, Sizes>,
    /// Stands in for an app that has not run.
    any_app: Sizes,
}

/// Sums in which old transfers fade.
#[derive(Clone, Copy, Default)]
pub struct Link {
    /// Time is fitted to bytes by least squares, so an attempt that only waited for another's fetch counts for nothing.
    byte_seconds: f64,
    square_bytes: f64,
}

impl Link {
    fn learn(&mut self, usage: &Usage) {
        let (kept, bytes) = (1.0 - 1.0 / LINK_MEMORY, usage.staged_bytes as f64);
        self.byte_seconds = self.byte_seconds * kept + bytes * usage.staging_s;
        self.square_bytes = self.square_bytes * kept + bytes * bytes;
    }

    pub fn transfer_s(&self, bytes: f64) -> f64 {
        let (assumed_bytes, assumed_s) = ASSUMED_TRANSFER;
        bytes * (self.byte_seconds + assumed_bytes * assumed_s) / (self.square_bytes + assumed_bytes * assumed_bytes)
    }
}

#[derive(Clone, Copy, Default)]
struct Sizes {
    outputs: Option<f64>,
    own_inputs: Option<f64>,
    shared_input: Option<f64>,
}

impl Sizes {
    fn learn(&mut self, fetched: Fetched, sent_bytes: f64) {
        let inputs = match fetched {
            Fetched::Own(bytes) => (&mut self.own_inputs, bytes),
            Fetched::Shared(bytes) => (&mut self.shared_input, bytes),
        };
        for (size, bytes) in [inputs, (&mut self.outputs, sent_bytes)] {
            *size = Some(size.map_or(bytes, |size| size + SIZE_GAIN * (bytes - size)));
        }
    }
}

impl Links {
    /// Takes in an attempt that is over.
    pub fn learn_link(&mut self, site: &SiteName, usage: &Usage) {
        if usage.staging_s.is_normal() && usage.staging_s > 0.0 {
            self.sites.entry(site.clone()).or_default().learn(usage);
        }
    }

    /// Takes in an attempt that has succeeded.
    pub fn learn_app(&mut self, job: &Job, fetched: Fetched, sent_bytes: f64) {
        if self.apps.len() >= MOST_APPS {
            self.apps.clear();
        }
        self.apps.entry(app(job)).or_default().learn(fetched, sent_bytes);
        self.any_app.learn(fetched, sent_bytes);
    }

    pub fn to(&self, site: &SiteName) -> Link {
        self.sites.get(site).copied().unwrap_or_default()
    }

    pub fn output_bytes(&self, job: &Job) -> f64 {
        self.apps.get(&app(job)).and_then(|sizes| sizes.outputs).unwrap_or(0.0)
    }

    /// Of the inputs that no other task reads or makes.
    pub fn own_input_bytes(&self, job: &Job) -> f64 {
        self.apps.get(&app(job)).and_then(|sizes| sizes.own_inputs).unwrap_or(0.0)
    }

    /// Of each input that other tasks read too, and that none makes.
    pub fn shared_bytes(&self, job: &Job) -> f64 {
        self.apps.get(&app(job)).and_then(|sizes| sizes.shared_input).or(self.any_app.shared_input).unwrap_or(0.0)
    }
}

fn app(job: &Job) -> Label {
    job.app.as_ref().map_or_else(|| Label::of((&job.vo, &job.user)), |app| Label::of((&job.vo, "app", app)))
}
