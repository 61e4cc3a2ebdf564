//! Carries out the meta-broker's orders. Any of them may come twice.

use std::sync::Arc;

use gridmoot_api::id::AttemptId;
use gridmoot_api::sync::{Offer, Order, Refusal, Report};
use gridmoot_policy::site::SiteEvent;
use tokio::time::Instant;

use super::Engine;
use super::attempt::{Attempt, job_of};
use crate::scheduler::driver::Request;

impl Engine {
    pub(super) fn take_order(&mut self, order: Order) {
        match order {
            Order::Offer(offer) => self.take_offer(offer),
            Order::Withdraw { attempt } => self.recall(attempt),
            Order::Cancel { attempt } => {
                self.recall(attempt);
                self.stop(attempt);
                self.cancel_delivery(attempt);
            }
        }
    }

    fn take_offer(&mut self, offer: Arc<Offer>) {
        let attempt = offer.attempt;
        if self.attempts.contains_key(&attempt) || self.repeat_final_report(attempt) {
            return;
        }
        let workplace = self.workplaces.get(&offer.vo).ok_or_else(|| format!("it does not accept the VO {}", offer.vo));
        let is_valid = offer.spec.validate_offer().map_err(|error| error.to_string());
        match is_valid.and_then(|()| self.courier.check(&offer)).and(workplace.cloned()) {
            Ok(workplace) => {
                self.tell_core(SiteEvent::Offer { attempt, job: job_of(&offer), terms: offer.terms.clone() });
                self.attempts.insert(attempt, Attempt::new(offer, workplace));
            }
            Err(message) => self.close(attempt, self.clock.now(), Report::Refused { cause: Refusal::Unfit, message }),
        }
    }

    /// Hands the attempt back unless it has started.
    fn recall(&mut self, id: AttemptId) {
        match self.attempts.get(&id) {
            None if self.finished.contains(id) => _ = self.repeat_final_report(id),
            None => self.close(id, self.clock.now(), Report::Withdrawn),
            Some(attempt) if attempt.started_at.is_some() => {}
            Some(attempt) if attempt.cluster.is_none() => self.tell_core(SiteEvent::Recall { attempt: id }),
            Some(_) => self.hand_back(id, Report::Withdrawn),
        }
    }

    /// Closes the attempt with `report`, unless a runner has won the race for its ticket.
    pub(super) fn hand_back(&mut self, id: AttemptId, report: Report) {
        let Some(attempt) = self.attempts.get(&id) else { return };
        if attempt.cluster.is_some() {
            match attempt.workplace.withdraw(id) {
                // The snapshot finds the batch job, if there is one, to be removed.
                Ok(true) => self.requests.push(Request::Look),
                Ok(false) => return self.inspect(id),
                Err(error) => {
                    tracing::error!(attempt = %id, %error, "cannot take a ticket back");
                    return self.uplink.ask_for_orders_again();
                }
            }
        }
        self.tell_core(SiteEvent::Gone { attempt: id });
        self.close(id, self.clock.now(), report);
    }

    /// Asks the runner to stop the job. If it does not, the scheduler is asked to.
    fn stop(&mut self, id: AttemptId) {
        let Some(attempt) = self.attempts.get_mut(&id).filter(|attempt| attempt.is_with_scheduler()) else { return };
        attempt.cancelled_at.get_or_insert_with(Instant::now);
        if let Err(error) = attempt.workplace.request_cancel(id) {
            tracing::warn!(attempt = %id, %error, "cannot leave a cancel request");
        }
    }
}
