//! What history says of moving files: each site's rate and failures, and how much each app moves.

use gridmoot_api::ending::{Ending, Usage};
use gridmoot_api::name::SiteName;
use rustc_hash::FxHashMap;

use crate::Job;
use crate::prediction::Label;

/// A site's link is judged on about this many of its latest transfers.
const LINK_MEMORY: f64 = 500.0;
/// Each run counts this much towards its app's size.
const SIZE_GAIN: f64 = 0.2;
/// Users choose app names, so their number needs a bound.
const MOST_APPS: usize = 100_000;

#[derive(Default)]
pub struct Links {
    sites: FxHashMap<SiteName, Link>,
    /// Stands in for a site that has moved nothing yet.
    overall: Link,
    bytes: FxHashMap<Label, f64>,
}

/// Sums in which old transfers fade.
#[derive(Clone, Copy, Default)]
struct Link {
    bytes: f64,
    seconds: f64,
    failures: f64,
}

impl Link {
    fn learn(&mut self, usage: &Usage, failed: bool) {
        let kept = 1.0 - 1.0 / LINK_MEMORY;
        self.bytes = self.bytes * kept + usage.staged_bytes as f64;
        self.seconds = self.seconds * kept + usage.staging_s;
        self.failures = self.failures * kept + f64::from(failed);
    }
}

/// A transfer's length, and its failure rate times that.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Transfer {
    pub seconds: f64,
    pub exposure: f64,
}

impl Links {
    /// Takes in an attempt that is over. Without its `job`, only the link is learnt of.
    pub fn learn(&mut self, job: Option<&Job>, site: &SiteName, ending: &Ending, usage: &Usage) {
        let failed = matches!(ending, Ending::StagingFailed { .. });
        if usage.staging_s.is_normal() && usage.staging_s > 0.0 {
            self.sites.entry(site.clone()).or_default().learn(usage, failed);
            self.overall.learn(usage, false);
        }
        if let Some(job) = job.filter(|_| ending.exit_code() == Some(0) && usage.staged_bytes > 0) {
            if self.bytes.len() >= MOST_APPS {
                self.bytes.clear();
            }
            let moved = usage.staged_bytes as f64;
            let bytes = self.bytes.entry(app(job)).or_insert(moved);
            *bytes += SIZE_GAIN * (moved - *bytes);
        }
    }

    pub fn transfer(&self, job: &Job, site: &SiteName) -> Transfer {
        let link = self.sites.get(site).filter(|link| link.bytes > 0.0).unwrap_or(&self.overall);
        match self.bytes.get(&app(job)) {
            Some(bytes) if link.bytes > 0.0 => {
                let share = bytes / link.bytes;
                Transfer { seconds: share * link.seconds, exposure: share * link.failures }
            }
            _ => Transfer::default(),
        }
    }
}

fn app(job: &Job) -> Label {
    job.app.as_ref().map_or_else(|| Label::of((&job.vo, &job.user)), |app| Label::of((&job.vo, "app", app)))
}
