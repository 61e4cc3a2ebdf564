//! The attempts that ended last. They keep a repeated offer from running again, tell which of the scheduler's
//! leftover jobs are this broker's to remove, and let a meta-broker that was restored from a backup catch up.

use std::collections::VecDeque;

use gridmoot_api::Timestamp;
use gridmoot_api::id::AttemptId;
use gridmoot_api::sync::Report;
use rustc_hash::FxHashMap;

use super::Engine;

#[derive(Default)]
pub struct Finished {
    reports: FxHashMap<AttemptId, (Timestamp, Report)>,
    order: VecDeque<AttemptId>,
}

impl Finished {
    pub const CAPACITY: usize = 10_000;

    pub fn insert(&mut self, attempt: AttemptId, at: Timestamp, report: Report) {
        if self.reports.insert(attempt, (at, report)).is_none() {
            self.order.push_back(attempt);
        }
        if self.order.len() > Self::CAPACITY {
            self.order.pop_front().map(|oldest| self.reports.remove(&oldest));
        }
    }

    pub fn contains(&self, attempt: AttemptId) -> bool {
        self.reports.contains_key(&attempt)
    }
}

impl Engine {
    /// Makes an attempt's final report again. False if the attempt is not known to be over.
    pub(super) fn repeat_final_report(&mut self, id: AttemptId) -> bool {
        self.finished.reports.get(&id).cloned().map(|(at, report)| self.report(id, at, report)).is_some()
    }

    /// For a meta-broker that has lost events which it had acknowledged.
    pub(super) fn report_everything_again(&mut self) {
        tracing::warn!(site = %self.name, "the meta-broker has gone back in time, so recent attempts are reported again");
        self.finished.order.clone().into_iter().for_each(|id| _ = self.repeat_final_report(id));
        let open = self.attempts.iter().filter(|(_, attempt)| attempt.is_stored);
        for (id, started_at) in Vec::from_iter(open.map(|(&id, attempt)| (id, attempt.started_at))) {
            self.report(id, self.clock.now(), Report::Accepted { expected_wait_s: None });
            started_at.into_iter().for_each(|at| self.report(id, at, Report::Started));
            self.shipping.forget(id);
            self.shipping.has_grown(id);
        }
    }
}
