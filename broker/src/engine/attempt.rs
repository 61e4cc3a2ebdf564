//! What the engine remembers of attempts.

use std::sync::Arc;

use gridmoot_api::Timestamp;
use gridmoot_api::ending::{Ending, Usage};
use gridmoot_api::sync::{Offer, Report};
use gridmoot_node::spool::Headway;
use gridmoot_platform::telemetry;
use gridmoot_policy::Job;
use tokio::time::Instant;
use tracing::{Span, field};
use uuid::Uuid;

use super::SpoolFiles;
use crate::files::Transfer;
use crate::store::Opened;

/// An attempt that is not over, or whose logs are still on their way.
pub struct Attempt {
    pub offer: Arc<Offer>,
    pub workplace: Arc<dyn SpoolFiles>,
    pub seal: Uuid,
    pub is_stored: bool,
    /// Set once it has a ticket.
    pub cluster: Option<Arc<str>>,
    pub started_at: Option<Timestamp>,
    /// Known, and reported once the meta-broker has all of the logs.
    pub end: Option<End>,
    pub cancelled_at: Option<Instant>,
    /// The job's latest word on its progress.
    pub headway: Option<Headway>,
    pub submission: Submission,
    /// Its inputs until it has ended, and then its outputs.
    pub transfer: Option<Transfer>,
    /// Joins the job's trace, and lasts as long as the attempt is here.
    span: Span,
    /// Within `span`: the wait, and then the run.
    phase: Span,
}

#[derive(Clone)]
pub struct End {
    pub at: Timestamp,
    pub ending: Ending,
    pub usage: Usage,
    /// It is known to have no logs.
    pub is_silent: bool,
}

/// The attempt's dealings with the scheduler since the broker started.
#[derive(Default)]
pub struct Submission {
    /// The driver has yet to answer, so snapshots say nothing of it.
    pub is_pending: bool,
    pub tries: u32,
    pub last_error: Option<String>,
    /// Since when it has started, and been active in the scheduler.
    pub running_since: Option<Instant>,
    /// Since when it has started, has no exit record, and is not active in the scheduler.
    pub missing_since: Option<Instant>,
}

impl Attempt {
    pub fn new(offer: Arc<Offer>, workplace: Arc<dyn SpoolFiles>) -> Self {
        let span = tracing::info_span!(
            parent: None,
            "attempt",
            job = %offer.attempt.job,
            attempt = offer.attempt.number,
            vo = %offer.vo,
            outcome = field::Empty,
        );
        if let Some(parent) = &offer.traceparent {
            telemetry::set_parent(&span, parent);
        }
        Self {
            offer,
            workplace,
            seal: Uuid::new_v4(),
            is_stored: false,
            cluster: None,
            started_at: None,
            end: None,
            cancelled_at: None,
            headway: None,
            submission: Submission::default(),
            transfer: None,
            phase: tracing::info_span!(parent: &span, "queued"),
            span,
        }
    }

    /// Whether a runner may still start it, or is running it.
    pub fn is_with_scheduler(&self) -> bool {
        self.cluster.is_some() && self.end.is_none()
    }

    pub fn start(&mut self, at: Timestamp) {
        self.started_at = Some(at);
        self.phase = tracing::info_span!(parent: &self.span, "running", cluster = self.cluster.as_deref());
    }

    pub fn save(&mut self) -> Opened {
        let offer = (!std::mem::replace(&mut self.is_stored, true)).then(|| self.offer.clone());
        let (attempt, cluster) = (self.offer.attempt, self.cluster.clone());
        Opened { attempt, offer, seal: self.seal, cluster, started_at: self.started_at }
    }

    /// Puts the final report in the trace and the log.
    pub fn note(&self, report: &Report) {
        match report {
            Report::Refused { cause, message } => tracing::info!(parent: &self.span, ?cause, "refused: {message}"),
            Report::Ended { ending: Ending::Lost { message }, .. } => {
                tracing::warn!(parent: &self.span, "lost: {message}")
            }
            _ => tracing::debug!(parent: &self.span, "{report:?}"),
        }
        self.span.record("outcome", super::metrics::outcome(report));
    }
}

/// An offer as the core sees it.
pub fn job_of(offer: &Offer) -> Job {
    Job::new(offer.attempt.job, offer.vo.clone(), offer.user.clone(), offer.submitted_at.timestamp(), &offer.spec)
}
