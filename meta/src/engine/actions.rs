//! Turns the core's decisions into rows to store and orders to send.

use gridmoot_api::ending::{Ending, Usage};
use gridmoot_api::id::{AttemptId, JobId};
use gridmoot_api::job::JobState;
use gridmoot_api::name::SiteName;
use gridmoot_api::sync::Report;
use gridmoot_platform::database::json;
use gridmoot_policy::meta::{MetaAction, MetaEvent, Setback};

use super::Engine;
use super::outbox::Kind;
use crate::store::attempts::Attempt;
use crate::store::batch::{JobChange, Run};

/// Keeps a site's figures from overflowing the totals.
const LONGEST_S: f64 = 1e15;

impl Engine {
    /// Acting on a decision can give the core news, so this goes on until it has no more to say.
    pub(super) fn decide(&mut self) {
        let mut has_news = true;
        while std::mem::take(&mut has_news) {
            self.withdraw_guests();
            for action in self.core.poll_actions(self.now.timestamp()) {
                has_news |= self.act_on_flow(action);
            }
        }
    }

    /// Returns whether it told the core anything.
    pub(super) fn act(&mut self, action: MetaAction) -> bool {
        match action {
            MetaAction::Offer { attempt: id, site, terms, placement } => {
                tracing::debug!(attempt = %id, %site, "offered, to the site {placement}");
                let attempt = Attempt {
                    id,
                    site: site.clone(),
                    placement,
                    terms,
                    accepted: false,
                    withdrawing: false,
                    offered_at: self.now,
                    started_at: None,
                    closed_at: None,
                    outcome: None,
                };
                self.set_state(id.job, JobState::Queued, Some(&attempt)).attempts = Some(id.number);
                self.batch.attempts.insert(id, attempt.clone());
                self.open.insert(id.job, attempt);
                self.order(&site, id, Kind::Offer);
                self.host.metrics.offered(&site);
            }
            MetaAction::Withdraw { attempt, site, why } => {
                tracing::debug!(%attempt, %site, "withdrawing, because {why}");
                self.change_attempt(attempt, |attempt| attempt.withdrawing = true);
                return self.recall(site, attempt, Kind::Withdraw);
            }
            MetaAction::Cancel { attempt, site } => return self.recall(site, attempt, Kind::Cancel),
            MetaAction::Started { attempt, .. } => {
                let now = self.now;
                let started = self.change_attempt(attempt, |attempt| _ = attempt.started_at.get_or_insert(now));
                self.set_state(attempt.job, JobState::Running, started.as_ref());
                started.inspect(|attempt| self.host.metrics.started(attempt));
                self.guest_started(attempt.job);
            }
            MetaAction::Requeued { attempt, why, retries_used, .. } => {
                let (ending, usage) = match &why {
                    Setback::Retry { ending, usage } => (Some(ending), *usage),
                    Setback::Refused { .. } | Setback::Withdrawn => (None, None),
                };
                self.close(attempt, why.to_string(), ending, usage);
                self.set_state(attempt.job, JobState::Pending, None).retries_used = Some(retries_used);
            }
            MetaAction::Finished { job, attempt, ending, usage, .. } => {
                // An attempt that its site has not handed back may have run, even if no start was reported.
                let ran = self.open.get(&job).filter(|open| open.started_at.is_some() || open.closed_at.is_none());
                let ran = ran.map(|open| open.id);
                let last = attempt.and_then(|(id, _)| self.close(id, ending.to_string(), Some(&ending), usage));
                let ended_at = last.as_ref().and_then(|last| last.closed_at).unwrap_or(self.now);
                let change = self.set_state(job, ending.state(), last.as_ref());
                change.ended_at = Some(ended_at);
                change.ending = Some(json(&ending));
                change.usage = usage.as_ref().map(json);
                self.guest_ended(job, ran, ending, usage);
            }
        }
        false
    }

    fn set_state(&mut self, job: JobId, state: JobState, attempt: Option<&Attempt>) -> &mut JobChange {
        let change = self.batch.job(job);
        change.state = Some(state);
        change.site = attempt.map(|attempt| attempt.site.clone());
        change.started_at = attempt.and_then(|attempt| attempt.started_at);
        change
    }

    /// Changes an open attempt in memory and in the batch, and returns it.
    pub(super) fn change_attempt(&mut self, id: AttemptId, change: impl FnOnce(&mut Attempt)) -> Option<Attempt> {
        let attempt = self.open.get_mut(&id.job).filter(|attempt| attempt.id == id)?;
        change(attempt);
        self.batch.attempts.insert(id, attempt.clone());
        Some(attempt.clone())
    }

    fn close(&mut self, id: AttemptId, why: String, ending: Option<&Ending>, usage: Option<Usage>) -> Option<Attempt> {
        let now = self.now;
        let attempt = self.change_attempt(id, |attempt| {
            attempt.closed_at.get_or_insert(now);
            attempt.outcome = Some(why);
        })?;
        self.open.remove(&id.job);
        if let Some(link) = self.links.get_mut(&attempt.site) {
            link.outbox.settle_offer(id);
        }
        if let (Some(started), Some(closed), Some(ending)) = (attempt.started_at, attempt.closed_at, ending) {
            let usage = usage.unwrap_or(Usage { wall_s: (closed - started).as_seconds_f64(), ..Usage::default() });
            self.batch.runs.push(Run {
                job: id.job,
                site: attempt.site.clone(),
                day: closed.date_naive(),
                failed: ending.state() == JobState::Failed,
                wall_s: usage.wall_s.clamp(0.0, LONGEST_S),
                cpu_s: usage.cpu_s.clamp(0.0, LONGEST_S),
            });
        }
        Some(attempt)
    }

    pub(super) fn order(&mut self, site: &SiteName, attempt: AttemptId, kind: Kind) {
        if let Some(link) = self.links.get_mut(site) {
            link.outbox.push(attempt, kind);
            self.due.insert(site.clone());
        }
    }

    /// An offer that never left is taken back at once, which is how a silent site gives jobs up. Returns whether it was.
    pub(super) fn recall(&mut self, site: SiteName, attempt: AttemptId, kind: Kind) -> bool {
        let Some(link) = self.links.get_mut(&site).filter(|link| link.outbox.was_never_sent(attempt)) else {
            self.order(&site, attempt, kind);
            return false;
        };
        link.outbox.settle(attempt);
        let now = self.now;
        self.change_attempt(attempt, |attempt| attempt.closed_at = Some(now));
        self.tell(MetaEvent::Report { site, attempt, at: now.timestamp(), report: Report::Withdrawn });
        true
    }
}
