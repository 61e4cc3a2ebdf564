//! What happens to a task, and to the tasks after it, as the core reports on its job.

use std::sync::Arc;

use gridmoot_api::ending::{Ending, Usage};
use gridmoot_api::id::JobId;
use gridmoot_api::job::JobState;
use gridmoot_api::name::SiteName;
use gridmoot_api::workflow::WorkflowId;
use gridmoot_api::{Seconds, Time};

use super::outlook::Outlook;
use super::run::{Run, Stage};
use super::{FlowAction, FlowCore};
use crate::meta::{MetaAction, MetaEvent, OpenAttempt, Progress, Setback};
use crate::{Job, Steer};

impl FlowCore {
    /// Passes an action on, with what follows from it. Returns whether it fed the core.
    pub(super) fn follow(&mut self, now: Time, action: FlowAction) -> bool {
        let job = match &action {
            FlowAction::Job(action) => action.new_state().map(|(job, _)| job),
            FlowAction::Array { id, .. } => Some(*id),
            _ => None,
        };
        let found = job.and_then(|job| self.tasks.get(&job).copied());
        if let FlowAction::Job(
            MetaAction::Finished { attempt: Some((_, site)), ending, usage, .. }
            | MetaAction::Requeued { site, why: Setback::Retry { ending, usage }, .. },
        ) = &action
        {
            self.learn(now, found, site, ending, &usage.unwrap_or_default());
        }
        let Some((id, position)) = found else {
            self.actions.push(action);
            return false;
        };
        // A site fetches an attempt's inputs while it waits in the queue.
        if let FlowAction::Job(MetaAction::Offer { site, .. }) = &action {
            let fetch_s = Outlook::new(now, self, &self.links).fetch_s(&self.runs[&id], position, site);
            let (run, fetched) = (self.run(id), now + fetch_s as Seconds);
            run.tasks[position].fetched = fetched;
            run.caches.begin(position, site, fetched);
        }
        let run = self.run(id);
        let task = &mut run.tasks[position];
        let stage = match &action {
            FlowAction::Job(MetaAction::Offer { attempt, site, terms, .. }) => {
                task.attempts = attempt.number;
                Stage::Queued { site: site.clone(), at_once: terms.start_now }
            }
            FlowAction::Job(MetaAction::Started { site, .. }) => Stage::Running { site: site.clone(), since: now },
            FlowAction::Job(MetaAction::Requeued {
                site, why: Setback::Retry { ending, .. }, retries_used, ..
            }) => {
                (task.retries_used, task.failed_at) = (*retries_used, Some(site.clone()));
                task.was_lost = matches!(ending, Ending::Lost { .. });
                let (job, cancel_requested) = (task.job.id, task.cancel_requested);
                run.back_off(now, position);
                self.actions.push(action);
                if cancel_requested {
                    self.cancel_task(now, job);
                }
                return false;
            }
            FlowAction::Job(MetaAction::Finished { ending, .. }) => {
                let state = ending.state();
                self.actions.push(action);
                return self.end_task(now, id, position, state);
            }
            FlowAction::Array { elements, .. } => Stage::Sweeping(elements.state(false)),
            FlowAction::Job(MetaAction::Requeued { why, .. }) => {
                // A site that refuses an offer has fetched nothing for it.
                run.caches.abandon(position, if matches!(why, Setback::Refused { .. }) { Time::MIN } else { now });
                Stage::Pooled
            }
            _ => Stage::Pooled,
        };
        run.enter(position, stage);
        self.actions.push(action);
        false
    }

    /// Takes in what an attempt moved. `task` is its workflow and position, if it has them.
    fn learn(&mut self, now: Time, task: Option<(WorkflowId, usize)>, site: &SiteName, ending: &Ending, usage: &Usage) {
        self.links.learn_link(site, usage);
        let Some((run, position)) = task.and_then(|(id, task)| Some((self.runs.get_mut(&id)?, task))) else { return };
        if ending.exit_code() != Some(0) {
            return run.caches.abandon(position, now);
        }
        let job = &run.tasks[position].job;
        let fetched = run.caches.succeed(now, position, usage.fetched_bytes() as f64, self.links.own_input_bytes(job));
        self.links.learn_app(job, fetched, usage.sent_bytes as f64);
        run.caches.keep_outputs(now, position, site, usage.sent_bytes as f64);
    }

    /// Returns whether it fed the core, as it does with an array.
    pub(super) fn make_ready(&mut self, now: Time, id: WorkflowId, position: usize) -> bool {
        let job = self.runs[&id].tasks[position].job.id;
        let is_array = self.arrays.get(job).is_some();
        let run = self.run(id);
        run.enter(position, if is_array { Stage::Sweeping(JobState::Pending) } else { Stage::Held });
        if is_array {
            let steer = Some(Arc::new(Steer { rank: run.rank(position), ..Steer::default() }));
            let job = Job { steer, ..run.tasks[position].job.clone() };
            self.arrays.handle(now, MetaEvent::Submitted(job));
        }
        is_array
    }

    pub(super) fn cancel_task(&mut self, now: Time, job: JobId) {
        let (id, position) = self.tasks[&job];
        let task = &mut self.run(id).tasks[position];
        task.cancel_requested = true;
        if task.stage.is_active() {
            return self.arrays.handle(now, MetaEvent::Cancel { job });
        }
        self.finish_unreleased(now, job, Ending::Cancelled);
        self.end_task(now, id, position, JobState::Cancelled);
    }

    /// A task that was in the pool stays out of it until the next poll finds it unblocked, and plans it anew.
    pub(super) fn restore_task(&mut self, now: Time, job: JobId, progress: Progress) {
        let (id, position) = self.tasks[&job];
        let is_array = self.arrays.get(job).is_some();
        let run = self.run(id);
        let task = &mut run.tasks[position];
        (task.attempts, task.retries_used) = (progress.attempts, progress.retries_used);
        task.cancel_requested = progress.cancel_requested;
        let stage = match progress.open.clone() {
            Some(OpenAttempt { site, started: Some(since), .. }) => Stage::Running { site, since },
            Some(OpenAttempt { site, .. }) => Stage::Queued { site, at_once: false },
            None if is_array => Stage::Sweeping(JobState::Pending),
            None if progress.cancel_requested => return self.cancel_task(now, job),
            None if progress.retries_used > 0 => return run.back_off(now, position),
            None => return,
        };
        let steer = Steer { hands_back_retries: !is_array, ..Steer::default() };
        let job = Job { steer: Some(Arc::new(steer)), ..task.job.clone() };
        run.enter(position, stage);
        self.arrays.handle(now, MetaEvent::Restored { job, progress });
    }

    /// Returns whether it fed the core.
    fn end_task(&mut self, now: Time, id: WorkflowId, position: usize, state: JobState) -> bool {
        self.tasks.remove(&self.runs[&id].tasks[position].job.id);
        let run = self.run(id);
        if state == JobState::Succeeded {
            let ready = run.succeed(now, position);
            let jobs: Vec<_> = ready.iter().map(|&task| FlowAction::Ready(run.tasks[task].job.id)).collect();
            self.actions.extend(jobs);
            return ready.into_iter().filter(|&task| self.make_ready(now, id, task)).count() > 0;
        }
        let ending = Ending::DependencyFailed { task: run.tasks[position].name.to_string() };
        let doomed: Vec<_> = run.fail(now, position, state).into_iter().map(|task| run.tasks[task].job.id).collect();
        for job in doomed {
            self.tasks.remove(&job);
            self.finish_unreleased(now, job, ending.clone());
        }
        false
    }

    fn finish_unreleased(&mut self, at: Time, job: JobId, ending: Ending) {
        self.actions.push(FlowAction::Job(MetaAction::Finished { job, attempt: None, at, ending, usage: None }));
        self.actions.extend(self.arrays.abandon(job));
    }

    /// An open workflow, to be changed.
    fn run(&mut self, id: WorkflowId) -> &mut Run {
        self.changed.insert(id);
        self.runs.get_mut(&id).expect("a workflow outlives its tasks")
    }
}
