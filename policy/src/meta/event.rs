//! What goes into a [`MetaCore`](super::MetaCore), and what comes out.

use std::sync::Arc;

use gridmoot_api::ending::{Ending, Usage};
use gridmoot_api::explain::Placement;
use gridmoot_api::id::{AttemptId, JobId};
use gridmoot_api::job::JobState;
use gridmoot_api::name::{SiteName, VoName};
use gridmoot_api::share::Share;
use gridmoot_api::summary::Summary;
use gridmoot_api::sync::{Refusal, Report, Terms};
use gridmoot_api::{Seconds, Time};

use crate::{Job, Steer};

/// Something that the meta-broker has learnt. Every event is safe to repeat, except `PastRun` and `Absent`.
///
/// After a restart, feed VOs and sites first, then past runs from oldest to newest, then open jobs.
#[derive(Clone, Debug)]
pub enum MetaEvent {
    /// `last_summary` is the one stored before a restart. It tells what the site can ever run, and shows no opening.
    SiteRegistered { site: SiteName, last_summary: Option<Arc<Summary>> },
    /// The site is gone for good. Its open attempts are lost.
    SiteRemoved { site: SiteName },
    /// The site has a new store and knows none of its attempts, so they are lost.
    SiteReset { site: SiteName },
    /// An admin has drained the site, or resumed it.
    SiteDraining { site: SiteName, draining: bool },
    /// A sync call has come in, and may stay open for `held_s`.
    SiteHeard { site: SiteName, held_s: Seconds },
    /// Comes after the reports of the same call.
    Summary { site: SiteName, summary: Arc<Summary> },
    /// A report of a superseded attempt, or from another site than the attempt's, changes nothing.
    Report { site: SiteName, attempt: AttemptId, at: Time, report: Report },
    /// The meta-broker could hear no site for this long, which is not counted as their silence.
    Absent { lasted_s: Seconds },
    /// A VO that has had no such event has the default share.
    VoShare { vo: VoName, share: Share },
    /// The job is stored, and ready to run.
    Submitted(Job),
    /// The job was open when the meta-broker stopped, or has finished and is to run again.
    Restored { job: Job, progress: Progress },
    /// A run that ended before a restart, for predictions and fair share.
    PastRun { job: Job, site: SiteName, started: Time, ended: Time, ending: Ending, usage: Option<Usage> },
    /// Replaces the steer of an open job. It counts whenever the job is next placed.
    Steer { job: JobId, steer: Option<Arc<Steer>> },
    /// The job's owner wants it stopped.
    Cancel { job: JobId },
}

/// How far a restored job had come.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Progress {
    /// The number of its latest attempt.
    pub attempts: u32,
    pub retries_used: u32,
    /// The `Cancel` action comes again.
    pub cancel_requested: bool,
    /// Its latest attempt, if a site has it.
    pub open: Option<OpenAttempt>,
}

impl Progress {
    pub fn state(&self) -> JobState {
        match &self.open {
            None => JobState::Pending,
            Some(OpenAttempt { started: None, .. }) => JobState::Queued,
            Some(_) => JobState::Running,
        }
    }
}

/// An attempt that is not over.
#[derive(Clone, Debug, PartialEq)]
pub struct OpenAttempt {
    pub site: SiteName,
    pub placement: Placement,
    pub started: Option<Time>,
    /// The `Withdraw` action comes again.
    pub withdrawing: bool,
}

/// A decision. The service stores a whole batch of them, and only then sends the orders among them.
#[derive(Clone, Debug, PartialEq)]
pub enum MetaAction {
    /// The job is now `queued`. Send the offer.
    Offer { attempt: AttemptId, site: SiteName, terms: Terms, placement: Placement },
    /// Send the order. The job stays `queued` until the site answers.
    Withdraw { attempt: AttemptId, site: SiteName, why: Withdrawal },
    /// Send the order. It may be for an attempt that has just been given up as lost.
    Cancel { attempt: AttemptId, site: SiteName },
    /// The job is now `running`.
    Started { attempt: AttemptId, site: SiteName, at: Time },
    /// The attempt is over, and the job is `pending` again.
    Requeued { attempt: AttemptId, site: SiteName, at: Time, why: Setback, retries_used: u32 },
    /// The job is over and the core has forgotten it. `attempt` is the one that ends with it, if one was open.
    Finished { job: JobId, attempt: Option<(AttemptId, SiteName)>, at: Time, ending: Ending, usage: Option<Usage> },
}

impl MetaAction {
    /// The job whose state this changes, and its new state.
    pub fn new_state(&self) -> Option<(JobId, JobState)> {
        match self {
            Self::Offer { attempt, .. } => Some((attempt.job, JobState::Queued)),
            Self::Started { attempt, .. } => Some((attempt.job, JobState::Running)),
            Self::Requeued { attempt, .. } => Some((attempt.job, JobState::Pending)),
            Self::Finished { job, ending, .. } => Some((*job, ending.state())),
            Self::Withdraw { .. } | Self::Cancel { .. } => None,
        }
    }
}

/// Why an attempt is called back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Withdrawal {
    #[strum(to_string = "another site has an opening")]
    OpeningElsewhere,
    #[strum(to_string = "it did not start when the site said it would")]
    Overdue,
    #[strum(to_string = "the site is draining, failing or silent")]
    SiteUnavailable,
}

/// Why a job is back in the pool.
#[derive(Clone, Debug, PartialEq, strum::Display)]
pub enum Setback {
    #[strum(to_string = "refused: {message}")]
    Refused { cause: Refusal, message: String },
    #[strum(to_string = "withdrawn before it started")]
    Withdrawn,
    /// The attempt failed or was lost, and the job has used one of its retries.
    #[strum(to_string = "{ending}")]
    Retry { ending: Ending, usage: Option<Usage> },
}
