//! What goes into a [`SiteCore`](super::SiteCore), and what comes out.

use std::sync::Arc;

use gridmoot_api::ending::Ending;
use gridmoot_api::id::AttemptId;
use gridmoot_api::name::VoName;
use gridmoot_api::summary::Cluster;
use gridmoot_api::sync::{Refusal, Terms};
use gridmoot_api::{Seconds, Time};

use crate::Job;

/// Something that the site broker has learnt. Every event is safe to repeat while its attempt is open.
#[derive(Clone, Debug)]
pub enum SiteEvent {
    /// The batch system as it was a moment ago. The core lays what it knows of its own attempts over it, so a
    /// new one is needed only when other work or the nodes change. Offers wait for the first.
    Snapshot(Vec<Cluster>),
    /// The VOs that the site accepts, each with the CPUs that its jobs may hold at once, if that is limited.
    Vos(Vec<(VoName, Option<u64>)>),
    /// The operator has drained the site, or resumed it.
    Draining(bool),
    /// Answered by `Accept` or `Refuse`.
    Offer { attempt: AttemptId, job: Job, terms: Terms },
    /// The attempt was accepted before the broker stopped.
    Restored { attempt: AttemptId, job: Job, stage: Stage },
    /// The meta-broker has sent `withdraw` or `cancel`. Answered by `Drop` if the attempt is still in the grid
    /// queue. Otherwise the broker races for the start marker, and then sends `Gone` or `Ended`.
    Recall { attempt: AttemptId },
    /// The runner won the start marker.
    Started { attempt: AttemptId, at: Time },
    /// A running job says that this share of its work is done. It may be answered by `Expect`.
    Progress { attempt: AttemptId, done: f64 },
    /// The attempt had started, and is over.
    Ended { attempt: AttemptId, at: Time, ending: Ending },
    /// The attempt will never start: it was withdrawn, or the batch system would not take it.
    Gone { attempt: AttemptId },
    /// A run that ended before a restart, for predictions and the site's record. Oldest first.
    PastRun { job: Job, started: Time, ended: Time, ending: Ending },
}

/// How far an accepted attempt has come.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stage {
    /// In the grid queue.
    Held,
    /// In the batch system's queue, or on its way there.
    Submitted {
        cluster: Arc<str>,
    },
    Started {
        cluster: Arc<str>,
        at: Time,
    },
}

/// A decision.
#[derive(Clone, Debug, PartialEq)]
pub enum SiteAction {
    /// Store the attempt and report `accepted`. A `Submit` follows, at once or later.
    Accept { attempt: AttemptId, expected_wait_s: Option<Seconds> },
    /// Report `refused`. The core has forgotten the attempt, which it may have accepted before.
    Refuse { attempt: AttemptId, cause: Refusal, message: String },
    /// Give the attempt to the batch system. The core counts it as queued there from now on.
    Submit { attempt: AttemptId, cluster: Arc<str> },
    /// Report `progress`: the running attempt is now expected to take this long in all.
    Expect { attempt: AttemptId, run_s: Seconds },
    /// The attempt has left the grid queue without reaching the batch system. Report `withdrawn`.
    Drop { attempt: AttemptId },
}
