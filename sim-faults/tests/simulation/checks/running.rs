//! The checks that are made as things happen.

use std::time::Duration;

use gridmoot_api::ending::Ending;
use gridmoot_api::explain::Standing;
use gridmoot_api::id::{AttemptId, JobId};
use gridmoot_api::job::JobState;
use gridmoot_api::name::SiteName;
use gridmoot_api::sync::{Order, SyncRequest, SyncResponse};
use gridmoot_api::workflow::WorkflowId;
use gridmoot_meta::parts::Batch;
use uuid::Uuid;

use super::{Command, GIVEN_UP, Guarantee, Run, SILENT};
use crate::plan::{LOST_AFTER_S, Machine, SILENCE_S};
use crate::world::State;

/// A meta-broker cannot tell a shorter stall from being busy.
const SHORTEST_DOWNTIME: Duration = Duration::from_secs(5);

impl State {
    pub fn record_acknowledgement(&mut self, federation: usize, id: Uuid) {
        self.ledger.acknowledged.push((federation, id));
        self.check_acknowledged();
    }

    pub(super) fn check_acknowledged(&mut self) {
        let is_stored = |&&(federation, id): &&(usize, Uuid)| {
            let store = &self.federations[federation].store;
            store.jobs.contains_key(&JobId(id)) || store.workflows.contains_key(&WorkflowId(id))
        };
        if let Some((_, id)) = self.ledger.acknowledged.iter().find(|job| !is_stored(job)) {
            self.violate(Guarantee::NeverLost, format!("{id} is acknowledged, and not stored"));
        }
    }

    /// Gives the run's place in the ledger.
    pub fn record_start(&mut self, attempt: AttemptId, command: Command) -> usize {
        let (plan, runs) = (self.plan.clone(), &self.ledger.runs);
        let earlier = runs.iter().filter(|run| run.command == command).count();
        let first_task = plan.submissions[plan.submission_of(command.task)].tasks.start;
        let has_succeeded = |parent: &usize| {
            runs.iter().any(|run| run.command.task == first_task + parent && run.ending == Some(Ending::SUCCESS))
        };
        if earlier > plan.tasks[command.task].retries as usize || runs.iter().any(|run| run.attempt == attempt) {
            self.violate(Guarantee::AtMostOnce, format!("{attempt} starts {command:?} after {earlier} other starts"));
        } else if !plan.tasks[command.task].parents.iter().all(has_succeeded) {
            self.violate(Guarantee::TrueEnding, format!("{attempt} starts before its parents have succeeded"));
        }
        self.ledger.last_start = self.elapsed();
        self.ledger.runs.push(Run { command, attempt, ending: None, log: Vec::new() });
        self.ledger.runs.len() - 1
    }

    /// A site broker has had the attempt's runner or batch job stopped.
    pub fn check_stop(&mut self, attempt: AttemptId) {
        let running = self.ledger.runs.iter().find(|run| run.attempt == attempt && run.ending.is_none());
        if running.is_some_and(|run| !self.is_unwanted(attempt, run.command)) {
            self.violate(Guarantee::RunsOutliveFaults, format!("{attempt} is stopped, and nobody asked for that"));
        }
    }

    /// Comes before the batch is applied.
    pub fn check_batch(&mut self, federation: usize, batch: &Batch) {
        let machine = Machine::Meta(federation);
        for (id, change) in &batch.jobs {
            self.note(machine, format_args!("commits job {id}: {:?} {:?}", change.state, change.ending));
            let has_ended = self.federations[federation].store.jobs.get(id).is_some_and(|row| row.ending.is_some());
            if has_ended && change.state.is_some() {
                self.violate(Guarantee::TrueEnding, format!("{id} has ended, and gets {change:?}"));
            }
        }
        for (&id, row) in &batch.attempts {
            self.note(machine, format_args!("commits {id} at {}: {:?}", row.site, row.outcome));
            let before = self.federations[federation].store.attempts.get(&id);
            if before.is_some_and(|before| before.outcome.is_some() || before.site != row.site) {
                self.violate(Guarantee::TrueEnding, format!("{before:?} becomes {row:?}"));
            }
            if row.outcome.as_ref().is_some_and(|outcome| outcome.starts_with(GIVEN_UP)) {
                self.ledger.given_up.insert((federation, id));
            }
            if row.outcome.as_deref() == Some(SILENT) {
                self.check_silence(federation, &row.site);
            }
        }
        for guest in batch.peering.guests.values() {
            self.note(machine, format_args!("commits guest {} as {:?}", guest.origin, guest.job));
        }
    }

    fn check_silence(&mut self, federation: usize, site: &SiteName) {
        let place = &self.federations[federation];
        let heard = place.heard.get(site).copied().unwrap_or_default();
        let spells = place.condition.downtime.iter().filter(|spell| spell.end - spell.start >= SHORTEST_DOWNTIME);
        let was_up = |second: &u64| !spells.clone().any(|spell| spell.contains(&Duration::from_secs(*second)));
        let silent_s = (heard.as_secs()..=self.elapsed().as_secs()).filter(was_up).count();
        // Times are cut to whole seconds, here and in the core.
        if silent_s + 2 < (SILENCE_S + LOST_AFTER_S) as usize {
            let detail = format!("{site} is given up after {silent_s} s in which its meta-broker was listening");
            self.violate(Guarantee::DowntimeIsNotCounted, detail);
        }
    }

    /// Whatever an answer tells a site must survive a crash.
    pub fn check_answer(&mut self, federation: usize, request: &SyncRequest, response: &SyncResponse) {
        let store = &self.federations[federation].store;
        let site = &store.sites[&request.site];
        let is_ahead = site.stores.last() == Some(&request.store) && response.acknowledged > site.acknowledged;
        let is_unstored =
            |order: &Order| matches!(order, Order::Offer(offer) if !store.attempts.contains_key(&offer.attempt));
        if is_ahead || response.orders.iter().any(is_unstored) {
            self.violate(Guarantee::SoundProtocol, format!("this leaves before it is committed: {response:?}"));
        }
    }

    /// `standing` is what the engine says of the job, with nothing uncommitted.
    pub fn check_memory(&mut self, federation: usize, id: JobId, standing: Option<Standing>) {
        let Some(row) = self.federations[federation].store.jobs.get(&id) else { return };
        let job = &row.job;
        let agrees = match &standing {
            None => job.state.is_final(),
            Some(Standing::Array { elements }) => job.elements == Some(*elements),
            Some(Standing::Queued { site, .. }) => job.state == JobState::Queued && job.site.as_ref() == Some(site),
            Some(Standing::Running { site, .. }) => job.state == JobState::Running && job.site.as_ref() == Some(site),
            Some(Standing::Waiting { .. }) => job.state == JobState::Waiting,
            Some(_) => job.state == JobState::Pending,
        };
        if !agrees {
            self.violate(Guarantee::MemoryAgrees, format!("the engine says {standing:?} of {row:?}"));
        }
    }
}
