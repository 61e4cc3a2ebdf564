//! When a job is likely to start at a busy site, for explanations. A site's own forecast has every job take its
//! whole walltime, which most overstate many times. The core can predict those that it sent there itself.

use gridmoot_api::{Seconds, Time};

use super::MetaCore;
use super::entry::{Attempt, Entry};
use super::explain::run_on;
use crate::Job;
use crate::selection::ClusterView;
use crate::timeline::{Amount, FOREVER, Span, Timeline};

/// So many of a cluster's running jobs, and of its queued ones, are predicted afresh and placed one by one.
const DEPTH: usize = 128;

impl MetaCore {
    /// `None` if the job needs CPUs that local users hold, or if their jobs wait there too.
    pub(super) fn likely_start(
        &self,
        now: Time,
        job: &Job,
        run: Seconds,
        (place, cluster): (usize, usize),
    ) -> Option<Time> {
        let site = &self.sites[place];
        let whole = site.view.as_ref().filter(|_| !site.has_local_queue())?;
        let view = whole.clusters.get(cluster)?;
        let here = |id| {
            let entry: &Entry = self.jobs.get(id)?;
            Some((entry, entry.attempt().filter(|open| open.cluster == cluster)?))
        };
        let need = |job: &Job| Amount::cpus(job.resources.total_cpus().into());

        let end = |(depth, (entry, open)): (usize, (&Entry, &Attempt))| {
            let (start, run) = (open.started.unwrap_or(now), self.likely_run(now, entry, open, view, depth));
            (likely_end(now, start, run, &entry.job).max(now + 1), need(&entry.job))
        };
        let mut ends: Vec<_> = site.running.iter().filter_map(here).enumerate().map(end).collect();
        ends.sort_unstable_by_key(|(end, _)| *end);
        let mut timeline = Timeline::new(now, Amount::cpus(view.free_cpus().max(0)));
        ends.iter().for_each(|&(start, amount)| timeline.remove(Span { start, end: FOREVER, amount }));

        let mut queued: Vec<_> = site.unstarted.iter().filter_map(here).collect();
        queued.sort_by_key(|(_, open)| open.offered);
        let mut backlog = 0;
        for (depth, &(entry, open)) in queued.iter().take_while(|(entry, _)| entry.job.id != job.id).enumerate() {
            let (need, run) = (need(&entry.job), self.likely_run(now, entry, open, view, depth));
            if depth < DEPTH {
                timeline.add(Span::lasting(timeline.earliest_fit(need, run)?, run, need));
            } else {
                backlog += run.saturating_mul(need.cpus) / view.cpus.max(1) as i64;
            }
        }
        // It has no opening, so if the CPUs are free it waits for something else, and at least for a job to end.
        let start = timeline.earliest_fit(need(job), run).filter(|start| *start > now);
        Some(start.or(ends.first().map(|(end, _)| *end).filter(|_| timeline.fits_now(need(job), run)))? + backlog)
    }

    fn likely_run(&self, now: Time, entry: &Entry, open: &Attempt, view: &ClusterView, depth: usize) -> Seconds {
        let run = if depth < DEPTH { self.predict(now, entry.into()) } else { open.expected.run };
        open.projected.unwrap_or_else(|| run_on(view, &entry.job, run))
    }
}

/// A job that has outlived its prediction is taken to be half-way through, as far as its walltime allows.
pub(super) fn likely_end(now: Time, start: Time, run: Seconds, job: &Job) -> Time {
    let limit = start + Seconds::from(job.resources.walltime_s);
    if start + run >= now { start + run } else { (2 * now - start).min(limit).max(now) }
}
