//! Carries out the core's decisions.

use std::sync::Arc;

use gridmoot_api::id::AttemptId;
use gridmoot_api::sync::{Refusal, Report};
use gridmoot_node::spool::Ticket;
use gridmoot_policy::site::SiteAction;

use super::Engine;
use crate::scheduler::BatchJob;
use crate::scheduler::driver::Request;

impl Engine {
    pub(super) fn decide(&mut self) {
        loop {
            let now = self.clock.now();
            let actions = self.core.poll_actions(now.timestamp());
            if actions.is_empty() {
                return;
            }
            self.uplink.summary_may_have_changed();
            for action in actions {
                match action {
                    SiteAction::Accept { attempt, expected_wait_s } => {
                        self.unsaved.insert(attempt);
                        self.report(attempt, now, Report::Accepted { expected_wait_s });
                    }
                    SiteAction::Refuse { attempt, cause, message } => {
                        self.hand_back(attempt, Report::Refused { cause, message })
                    }
                    SiteAction::Submit { attempt, cluster } => self.issue(attempt, cluster),
                    SiteAction::Expect { attempt, run_s } => {
                        self.report(attempt, now, Report::Progress { expected_run_s: run_s })
                    }
                    SiteAction::Drop { attempt } => self.hand_back(attempt, Report::Withdrawn),
                }
            }
        }
    }

    /// The ticket is written before the commit and the scheduler is told after it. So after a crash, an attempt
    /// stored with a cluster has had a ticket, and one stored without has had no runner.
    fn issue(&mut self, id: AttemptId, cluster: Arc<str>) {
        let Some(attempt) = self.attempts.get_mut(&id) else { return };
        let ticket = Ticket {
            seal: attempt.seal,
            site: self.name.clone(),
            vo: attempt.offer.vo.clone(),
            prologue: self.prologue.clone(),
            permits: self.courier.permits(&attempt.offer.vo, &attempt.offer.spec),
            spec: attempt.offer.spec.clone(),
        };
        let write = || attempt.workplace.issue(id, &ticket);
        if let Err(error) = write().or_else(|_| attempt.workplace.prepare().and_then(|()| write())) {
            let message = format!("cannot write in its work folder: {error}");
            return self.hand_back(id, Report::Refused { cause: Refusal::Fault, message });
        }
        attempt.cluster = Some(cluster);
        self.unsaved.insert(id);
        match self.fetch_inputs(id) {
            Ok(()) => self.submit(id),
            Err(error) => {
                let message = format!("cannot make room for its inputs: {error}");
                self.hand_back(id, Report::Refused { cause: Refusal::Fault, message })
            }
        }
    }

    pub(super) fn submit(&mut self, id: AttemptId) {
        if let Some((job, attempt)) = self.batch_job(id).zip(self.attempts.get_mut(&id)) {
            self.requests.push(Request::Submit(job, attempt.workplace.clone()));
            attempt.submission.is_pending = true;
            attempt.submission.tries += 1;
        }
    }

    pub(super) fn batch_job(&self, id: AttemptId) -> Option<BatchJob> {
        let attempt = self.attempts.get(&id)?;
        let required = attempt.offer.spec.requires.features.iter();
        Some(BatchJob {
            attempt: id,
            vo: attempt.offer.vo.clone(),
            workplace: attempt.workplace.place().clone(),
            cluster: attempt.cluster.clone()?,
            resources: attempt.offer.spec.resources,
            features: required.filter(|feature| !self.reconciler.features.contains(feature)).cloned().collect(),
            predicted_run_s: attempt.offer.terms.predicted_run_s,
        })
    }
}
