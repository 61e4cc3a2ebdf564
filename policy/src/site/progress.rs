//! Plans with the end that a running job's own reports point to, and passes it upward.

use gridmoot_api::id::AttemptId;
use gridmoot_api::{Seconds, Time};

use super::{SiteAction, SiteCore, Stage};
use crate::cluster::projected_end;

/// However often a job reports, its end is revised at most this often.
const REVISE_EVERY: Seconds = 5;
/// A revision by less than one part in this many of the run is not worth a message.
const PARTS: Seconds = 50;

/// An end projected from a job's report.
#[derive(Clone, Copy)]
pub struct Projection {
    pub end: Time,
    made: Time,
}

impl SiteCore {
    pub(super) fn project(&mut self, now: Time, id: AttemptId, done: f64) {
        let Some(attempt) = self.attempts.get(&id) else { return };
        let Stage::Started { at: start, .. } = attempt.stage else { return };
        let Some(end) = projected_end(start, now, done, attempt.job.resources.walltime_s.into()) else { return };
        let due = attempt.projection.map_or(now, |old| old.made + REVISE_EVERY);
        self.revisions.insert(id, (due, end));
    }

    /// A report that came too soon has waited, since the job may make no other.
    pub(super) fn revise_ends(&mut self, now: Time) {
        for (id, (_, end)) in self.revisions.extract_if(.., |_, (due, _)| *due <= now) {
            let Some(attempt) = self.attempts.get_mut(&id) else { continue };
            let Stage::Started { at: start, .. } = attempt.stage else { continue };
            if attempt.projection.is_none_or(|old| (end - old.end).abs() * PARTS > end - start) {
                attempt.projection = Some(Projection { end, made: now });
                self.actions.push(SiteAction::Expect { attempt: id, run_s: end - start });
                if let Some(partition) = attempt.partition.and_then(|place| self.partitions.as_mut()?.get_mut(place)) {
                    partition.expect_end(id, end);
                }
            }
        }
    }

    /// A new snapshot knows only walltimes. A job that has outlived its projection is left at its walltime.
    pub(super) fn restore_projections(&mut self, now: Time) {
        let running = self.partitions.iter_mut().flatten().flat_map(|partition| &mut partition.cluster.running);
        for job in running {
            let projection = job.attempt.and_then(|id| self.attempts.get(&id)?.projection);
            job.ends_by = projection.map(|it| it.end).filter(|&end| end > now).unwrap_or(job.ends_by);
        }
    }
}
