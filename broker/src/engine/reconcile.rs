//! Squares the scheduler's snapshots with the open attempts: it submits again what the scheduler has forgotten,
//! gives up what will never start or end, and removes what should not be there.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use gridmoot_api::ending::{Ending, Usage};
use gridmoot_api::id::AttemptId;
use gridmoot_api::summary::Cluster;
use gridmoot_api::sync::{Refusal, Report};
use gridmoot_policy::site::SiteEvent;
use rustc_hash::FxHashMap;
use tokio::time::Instant;

use super::Engine;
use super::attempt::{Attempt, End};
use crate::config::Config;
use crate::scheduler::driver::{Notice, Request};
use crate::scheduler::{Listed, SchedulerError, Snapshot, Standing};

/// Submissions of one attempt before the site gives it back.
const TRIES: u32 = 3;
/// How long a runner gets to obey a cancel request before the scheduler is asked to remove it.
const CANCEL_PATIENCE: Duration = Duration::from_secs(10);
/// How long past its walltime a job may be listed as running before the same happens.
const OVERTIME: Duration = Duration::from_secs(600);
/// How long a runner gets to exit after its job has ended.
const EXIT_PATIENCE: Duration = Duration::from_secs(5);

pub struct Reconciler {
    /// What the operator says that every node has.
    pub features: Vec<String>,
    max_walltime_s: Option<u32>,
    file_lag: Duration,
    /// From the last snapshot that succeeded.
    clusters: Vec<Cluster>,
    /// Since when each has been listed as active although it is over.
    leftovers: FxHashMap<AttemptId, Instant>,
}

impl Reconciler {
    pub fn new(config: &Config, file_lag: Duration) -> Self {
        let max_walltime_s = config.max_walltime.map(|limit| u32::try_from(limit.as_secs()).unwrap_or(u32::MAX));
        Self {
            features: config.features.clone(),
            max_walltime_s,
            file_lag,
            clusters: vec![],
            leftovers: Default::default(),
        }
    }

    fn add_operators_word(&self, cluster: &mut Cluster) {
        cluster.max_walltime_s = cluster.max_walltime_s.into_iter().chain(self.max_walltime_s).min();
        for class in &mut cluster.classes {
            Arc::make_mut(&mut class.hardware).features.extend(self.features.iter().cloned());
        }
    }
}

impl Engine {
    pub(super) fn take_notice(&mut self, notice: Notice) {
        match notice {
            Notice::Submitted(id, outcome) => self.take_submission(id, outcome),
            Notice::Snapshot(Ok(snapshot)) => self.take_snapshot(snapshot),
            Notice::Snapshot(Err(error)) => {
                self.metrics.count_scheduler_failure();
                let clusters = &mut self.reconciler.clusters;
                if self.health.scheduler.swap(false, Ordering::Relaxed) || clusters.is_empty() {
                    tracing::warn!(site = %self.name, "the scheduler does not answer: {error}");
                }
                // Nothing is concluded about any job, and no opening is shown.
                let classes = clusters.iter_mut().flat_map(|cluster| &mut cluster.classes);
                classes.flat_map(|class| &mut class.nodes).for_each(|nodes| nodes.up = false);
                match clusters.clone() {
                    none if none.is_empty() => self.uplink.stop_waiting_to_be_ready(),
                    clusters => self.tell_core(SiteEvent::Snapshot(clusters)),
                }
            }
        }
    }

    fn take_submission(&mut self, id: AttemptId, outcome: Result<(), SchedulerError>) {
        let Some(attempt) = self.attempts.get_mut(&id) else { return };
        attempt.submission.is_pending = false;
        match outcome {
            Ok(()) => attempt.submission.last_error = None,
            Err(SchedulerError::Refused { cause, message }) => self.hand_back(id, Report::Refused { cause, message }),
            Err(SchedulerError::Unclear(message)) => {
                tracing::warn!(attempt = %id, "a submission may have failed: {message}");
                attempt.submission.last_error = Some(message);
                self.metrics.count_scheduler_failure();
            }
        }
    }

    fn take_snapshot(&mut self, Snapshot { mut clusters, tagged }: Snapshot) {
        self.health.scheduler.store(true, Ordering::Relaxed);
        let settled =
            self.attempts.iter().filter(|(_, attempt)| attempt.is_with_scheduler() && !attempt.submission.is_pending);
        for id in settled.map(|(&id, _)| id).collect::<Vec<_>>() {
            match tagged.get(&id) {
                Some(listed) if listed.standing == Standing::Active => self.check_active(listed),
                listed => self.check_inactive(id, listed.map(|listed| &listed.standing)),
            }
        }

        let earlier = std::mem::take(&mut self.reconciler.leftovers);
        let is_over = |id| self.finished.contains(id) || self.attempts.get(&id).is_some_and(|open| open.end.is_some());
        let is_left = |listed: &Listed| !matches!(listed.standing, Standing::Finished(_)) && is_over(listed.attempt);
        for (id, listed) in BTreeMap::from_iter(tagged.into_iter().filter(|(_, listed)| is_left(listed))) {
            let since = earlier.get(&id).copied().unwrap_or_else(Instant::now);
            self.reconciler.leftovers.insert(id, since);
            let is_running = clusters.iter().flat_map(|cluster| &cluster.running).any(|job| job.attempt == Some(id));
            if !is_running || since.elapsed() > EXIT_PATIENCE {
                self.requests.push(Request::Cancel(listed));
            }
            if since.elapsed() < 2 * EXIT_PATIENCE {
                self.requests.push(Request::Look);
            }
        }

        clusters.iter_mut().for_each(|cluster| self.reconciler.add_operators_word(cluster));
        self.reconciler.clusters.clone_from(&clusters);
        self.tell_core(SiteEvent::Snapshot(clusters));
    }

    /// A job can stop its runner, which then enforces nothing.
    fn check_active(&mut self, listed: &Listed) {
        let Some(attempt) = self.attempts.get_mut(&listed.attempt) else { return };
        attempt.submission.missing_since = None;
        if attempt.cancelled_at.is_some_and(|at| at.elapsed() > CANCEL_PATIENCE) || is_overtime(attempt) {
            self.requests.push(Request::Cancel(listed.clone()));
        }
    }

    fn check_inactive(&mut self, id: AttemptId, standing: Option<&Standing>) {
        self.inspect(id);
        let Some(attempt) = self.attempts.get_mut(&id).filter(|attempt| attempt.is_with_scheduler()) else { return };
        let said = match standing {
            Some(Standing::Stuck { reason } | Standing::Finished(Ending::Lost { message: reason })) => {
                Some(reason.clone())
            }
            _ => None,
        };
        let notes = attempt.workplace.notes(id);
        let Some(started_at) = attempt.started_at else {
            let is_stuck = matches!(standing, Some(Standing::Stuck { .. }));
            if !is_stuck && notes.is_none() && attempt.submission.tries < TRIES {
                return self.submit(id);
            }
            let cause = notes.or(attempt.submission.last_error.take()).or(said);
            let message =
                format!("the job runner did not start: {}", cause.as_deref().unwrap_or("the scheduler dropped it"));
            return self.hand_back(id, Report::Refused { cause: Refusal::Fault, message });
        };

        if attempt.submission.missing_since.get_or_insert_with(Instant::now).elapsed() < self.reconciler.file_lag {
            return;
        }
        let ending = match standing {
            _ if attempt.cancelled_at.is_some() => Ending::Cancelled,
            Some(Standing::Finished(ending)) if said.is_none() => ending.clone(),
            _ => {
                Ending::Lost { message: said.or(notes).unwrap_or_else(|| "it vanished without an exit record".into()) }
            }
        };
        let at = self.clock.now();
        let wall_s = (at - started_at).as_seconds_f64().clamp(0.0, attempt.offer.spec.resources.walltime_s.into());
        self.mark_ended(id, End { at, ending, usage: Usage { wall_s, ..Usage::default() }, is_silent: false });
    }
}

/// It is timed here, because the start was dated by a node's clock, and this machine's may have been set since.
fn is_overtime(attempt: &mut Attempt) -> bool {
    let spec = &attempt.offer.spec;
    let walltime = Duration::from_secs(spec.resources.walltime_s.into());
    let longest = walltime + 2 * gridmoot_node::staging::allowance(spec) + OVERTIME;
    attempt.started_at.is_some()
        && attempt.submission.running_since.get_or_insert_with(Instant::now).elapsed() > longest
}
