//! The task that calls the scheduler, so that a slow one never holds the engine up.
//!
//! It makes one call at a time and reports in order, so a snapshot reflects every submission reported before it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use gridmoot_api::id::AttemptId;
use gridmoot_node::spool::{Headway, TicketState};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::{Instant, sleep_until};

use super::{BatchJob, Listed, LocalScheduler, SchedulerError, Snapshot};
use crate::engine::SpoolFiles;

/// Routine snapshots take at most this part of a scheduler's time, and those that are asked for four times as much.
const DUTY: u32 = 20;
const LONGEST_PAUSE: Duration = Duration::from_secs(120);

pub enum Request {
    Submit(BatchJob, Arc<dyn SpoolFiles>),
    Cancel(Listed),
    Hear(AttemptId, Headway),
    /// Take a snapshot soon.
    Look,
}

pub enum Notice {
    Submitted(AttemptId, Result<(), SchedulerError>),
    Snapshot(Result<Snapshot, SchedulerError>),
}

/// The task ends when the sender is dropped.
pub fn spawn(scheduler: Arc<dyn LocalScheduler>) -> (UnboundedSender<Request>, UnboundedReceiver<Notice>) {
    let ((requests, inbox), (notices, outbox)) = (unbounded_channel(), unbounded_channel());
    let (soonest, latest) = (Instant::now(), Instant::now());
    let driver = Driver { scheduler, notices, backlog: VecDeque::new(), soonest, latest, in_doubt: true };
    tokio::spawn(driver.run(inbox));
    (requests, outbox)
}

struct Driver {
    scheduler: Arc<dyn LocalScheduler>,
    notices: UnboundedSender<Notice>,
    backlog: VecDeque<(BatchJob, Arc<dyn SpoolFiles>)>,
    /// The bounds on the time of the next snapshot.
    soonest: Instant,
    latest: Instant,
    /// The last call failed, so nothing is submitted until a snapshot succeeds.
    in_doubt: bool,
}

impl Driver {
    async fn run(mut self, mut inbox: UnboundedReceiver<Request>) {
        loop {
            if Instant::now() >= self.latest {
                self.look().await;
            }
            let scheduler = self.scheduler.clone();
            tokio::select! {
                biased;
                request = inbox.recv() => match request {
                    Some(Request::Submit(job, spool)) => self.backlog.push_back((job, spool)),
                    Some(Request::Cancel(job)) => self.cancel(job).await,
                    Some(Request::Hear(attempt, headway)) => scheduler.hear(attempt, headway),
                    Some(Request::Look) => self.latest = self.soonest,
                    None => return,
                },
                () = scheduler.changed() => self.latest = self.soonest,
                () = async {}, if !self.in_doubt && !self.backlog.is_empty() => self.submit_next().await,
                () = sleep_until(self.latest) => {}
            }
        }
    }

    async fn look(&mut self) {
        let began = Instant::now();
        let snapshot = self.scheduler.snapshot().await;
        let (pace, pause) = (self.scheduler.pace(), (began.elapsed() * DUTY).min(LONGEST_PAUSE));
        // A failure that took long says nothing of the cost of a query.
        let pause = if snapshot.is_ok() { pause } else { began.elapsed() };
        self.soonest = Instant::now() + pace.rest.max(pause / 4);
        self.latest = self.soonest.max(Instant::now() + pace.poll.max(pause));
        self.in_doubt = snapshot.is_err();
        self.notices.send(Notice::Snapshot(snapshot)).ok();
    }

    async fn submit_next(&mut self) {
        let Some((job, spool)) = self.backlog.pop_front() else { return };
        // It may have been withdrawn, or started by an earlier submission, while it waited here.
        let is_wanted = !spool.ticket_state(job.attempt).is_ok_and(|state| state != TicketState::Waiting);
        let outcome = if is_wanted { self.scheduler.submit(&job).await } else { Ok(()) };
        if let Err(SchedulerError::Unclear(_)) = outcome {
            self.doubt();
        }
        self.notices.send(Notice::Submitted(job.attempt, outcome)).ok();
    }

    /// The engine asks again for as long as snapshots list the job.
    async fn cancel(&mut self, job: Listed) {
        if !self.in_doubt
            && let Err(error) = self.scheduler.cancel(&job).await
        {
            tracing::warn!(attempt = %job.attempt, %error, "cannot remove a job from the scheduler");
            self.doubt();
        }
    }

    fn doubt(&mut self) {
        self.in_doubt = true;
        self.latest = self.soonest;
    }
}
