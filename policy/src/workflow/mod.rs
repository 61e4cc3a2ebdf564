//! Workflows and arrays, as a layer round [`MetaCore`].
//!
//! [`FlowCore`] takes the core's events and gives its actions, with a few of its own. It holds each task back until
//! the task's parents have succeeded, and then puts it in the pool as an ordinary job, steered by the workflow's policy.

mod caches;
mod dls;
mod follow;
mod forecast;
mod greedy;
mod heft;
mod lanes;
mod links;
mod outlook;
mod plan;
mod policy;
mod reliable;
mod run;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;
use std::sync::Arc;

use gridmoot_api::array::ArraySpec;
use gridmoot_api::explain::{Explanation, Standing};
use gridmoot_api::id::JobId;
use gridmoot_api::job::JobState;
use gridmoot_api::name::SiteName;
use gridmoot_api::tally::Tally;
use gridmoot_api::workflow::{Graph, WorkflowId, WorkflowPolicy};
use gridmoot_api::{Seconds, Time};
use rustc_hash::FxHashMap;

pub use self::caches::{CachedInput, cached_inputs};
use self::caches::{Caches, Fetched};
pub use self::forecast::Forecast;
use self::links::Links;
use self::outlook::Outlook;
use self::run::{Run, Stage};
use crate::Job;
use crate::array::ArrayCore;
use crate::meta::{MetaAction, MetaCore, MetaEvent};

/// While tasks wait in the pool and nothing happens to their workflow, it is planned again after one second, then two,
/// and so on up to this.
const LONGEST_PLAN_S: Seconds = 60;

/// A workflow that is new, resumed, or restored after a restart.
pub struct NewWorkflow {
    pub id: WorkflowId,
    pub policy: WorkflowPolicy,
    pub submitted: Time,
    pub cancel_requested: bool,
    pub graph: Graph,
    /// In the graph's positions.
    pub tasks: Vec<NewTask>,
}

pub struct NewTask {
    pub name: String,
    pub job: Job,
    /// The inputs that a site would keep in its cache, from [`cached_inputs`].
    pub inputs: Vec<CachedInput>,
    /// Its final state, and since when, if it has one already.
    pub ended: Option<(JobState, Time)>,
    /// The site to avoid, if an earlier try failed.
    pub failed_at: Option<SiteName>,
}

/// A decision, to be stored with the others of its poll.
#[derive(Clone, Debug, PartialEq)]
pub enum FlowAction {
    /// As from [`MetaCore`]. `Finished` also comes for arrays, and for tasks that never reached the pool.
    Job(MetaAction),
    /// The element now exists, as a `pending` job.
    Element { array: JobId, index: u32 },
    /// The array's tally has changed. The last one follows the array's `Finished`.
    Array { id: JobId, elements: Tally },
    /// The task is `pending` now. One that waits for nothing when its workflow is added is so from the start.
    Ready(JobId),
    /// The workflow's tally has changed. If its state is final, it has been forgotten.
    Workflow { id: WorkflowId, state: JobState, tasks: Tally, cancel_requested: bool },
}

/// [`MetaCore`] with arrays and workflows. It dereferences to the core for questions.
pub struct FlowCore {
    arrays: ArrayCore,
    links: Links,
    runs: BTreeMap<WorkflowId, Run>,
    /// The tasks that have not ended.
    tasks: FxHashMap<JobId, (WorkflowId, usize)>,
    /// Workflows added since the last poll, whose first tasks are not ready yet.
    added: Vec<WorkflowId>,
    changed: BTreeSet<WorkflowId>,
    wakes: BTreeSet<(Time, WorkflowId)>,
    actions: Vec<FlowAction>,
}

impl Deref for FlowCore {
    type Target = MetaCore;

    fn deref(&self) -> &MetaCore {
        &self.arrays.core
    }
}

impl FlowCore {
    pub fn new(core: MetaCore) -> Self {
        Self {
            arrays: ArrayCore::new(core),
            links: Links::default(),
            runs: BTreeMap::new(),
            tasks: FxHashMap::default(),
            added: Vec::new(),
            changed: BTreeSet::new(),
            wakes: BTreeSet::new(),
            actions: Vec::new(),
        }
    }

    /// Says that the job `id` is an array, before any event of it or of its elements. `elements` is its last tally.
    pub fn declare_array(&mut self, id: JobId, spec: &ArraySpec, elements: Tally) {
        self.arrays.declare(id, spec, elements);
    }

    /// After a restart, this comes before the `Restored` events of its tasks, and those before the next poll.
    pub fn add_workflow(&mut self, new: NewWorkflow) {
        let open = new.tasks.iter().enumerate().filter(|(_, task)| task.ended.is_none());
        self.tasks.extend(open.map(|(position, task)| (task.job.id, (new.id, position))));
        self.added.push(new.id);
        self.changed.insert(new.id);
        // An array's outputs are made all over the federation.
        let open_task = |job| self.tasks.get(&job).filter(|(id, _)| *id == new.id && self.arrays.get(job).is_none());
        let caches = Caches::new(new.tasks.iter().map(|task| &task.inputs[..]), |job| Some(open_task(job)?.1));
        self.runs.insert(new.id, Run::new(new, caches));
    }

    /// Marks a workflow as cancelled, and returns the jobs that need a `Cancel` event, each before its parents.
    pub fn cancel_workflow(&mut self, id: WorkflowId) -> Vec<JobId> {
        let Some(run) = self.runs.get_mut(&id) else { return Vec::new() };
        run.cancel_requested = true;
        self.changed.insert(id);
        let tasks = run.graph.order().iter().rev().map(|&task| &run.tasks[task]);
        tasks.filter(|task| !task.stage.state().is_final()).map(|task| task.job.id).collect()
    }

    pub fn handle(&mut self, now: Time, event: MetaEvent) {
        match event {
            MetaEvent::Restored { job, progress } if self.tasks.contains_key(&job.id) => {
                self.restore_task(now, job.id, progress);
            }
            MetaEvent::Cancel { job } if self.tasks.contains_key(&job) => self.cancel_task(now, job),
            event => {
                if let MetaEvent::PastRun { job, site, ending, usage: Some(usage), .. } = &event {
                    self.links.learn_link(site, usage);
                    if ending.exit_code() == Some(0) && usage.staged_bytes > 0 {
                        self.links.learn_app(job, Fetched::Own(usage.fetched_bytes() as f64), usage.sent_bytes as f64);
                    }
                }
                self.arrays.handle(now, event);
            }
        }
    }

    /// A task whose last parent ends in this poll is offered in it too, if a site has room.
    pub fn poll_actions(&mut self, now: Time) -> Vec<FlowAction> {
        for id in std::mem::take(&mut self.added) {
            let run = &self.runs[&id];
            let unblocked: Vec<usize> = (0..run.tasks.len()).filter(|&task| run.is_unblocked(task)).collect();
            for task in unblocked {
                self.make_ready(now, id, task);
            }
        }
        let mut to_plan = self.changed.clone();
        while let Some(&(_, id)) = self.wakes.first().filter(|&&(at, _)| at <= now) {
            self.wakes.pop_first();
            to_plan.insert(id);
        }
        let mut seen = to_plan.clone();
        let mut reported = BTreeSet::new();
        let mut fed = true;
        while std::mem::take(&mut fed) {
            to_plan.into_iter().for_each(|id| self.plan(now, id));
            reported.append(&mut self.changed);
            for action in self.arrays.poll_actions(now) {
                fed |= self.follow(now, action);
            }
            to_plan = self.changed.iter().copied().filter(|id| self.runs[id].wants_plan(now)).collect();
            fed |= !to_plan.is_empty();
        }
        reported.append(&mut self.changed);
        seen.extend(&reported);
        seen.into_iter().for_each(|id| self.settle(now, id, reported.contains(&id)));
        std::mem::take(&mut self.actions)
    }

    pub fn next_wake(&self) -> Option<Time> {
        self.arrays.core.next_wake().into_iter().chain(self.wakes.first().map(|&(at, _)| at)).min()
    }

    pub fn forecast(&self, now: Time, id: WorkflowId) -> Option<Forecast> {
        Some(self.runs.get(&id)?.forecast(&mut Outlook::new(now, self, &self.links), &self.arrays))
    }

    /// As the core's, and also for arrays and for tasks that the core does not have.
    pub fn explain(&self, now: Time, id: JobId) -> Option<Explanation> {
        let task = self.tasks.get(&id).map(|&(id, task)| (&self.runs[&id], task));
        let (job, standing) = match (self.arrays.get(id), task) {
            (Some((Some(job), elements)), _) => (job, Standing::Array { elements }),
            (_, Some((run, task))) if !run.tasks[task].stage.is_active() => (&run.tasks[task].job, run.standing(task)),
            (_, Some((run, task))) => return Some(run.explain_steer(task, self.arrays.core.explain(now, id)?)),
            _ => return self.arrays.core.explain(now, id),
        };
        let sites = self.dry_run(now, job).sites;
        let message = standing.to_string();
        let (expected_start, expected_finish, run_range_s, wait_bound_s) = Default::default();
        Some(Explanation { standing, message, expected_start, expected_finish, run_range_s, wait_bound_s, sites })
    }

    fn plan(&mut self, now: Time, id: WorkflowId) {
        let run = self.runs.get_mut(&id).expect("a workflow's wake leaves with it");
        run.end_back_offs(now);
        if !run.wants_plan(now) {
            return;
        }
        run.planned = now;
        let steers = run.plan(&mut Outlook::new(now, &self.arrays.core, &self.links));
        for (position, steer) in steers {
            let task = &mut run.tasks[position];
            if task.stage == Stage::Held {
                (task.job.steer, task.job.submitted) = (Some(Arc::new(steer)), now);
                self.arrays.handle(now, MetaEvent::Restored { job: task.job.clone(), progress: task.progress() });
                run.enter(position, Stage::Pooled);
            } else if task.job.steer.as_deref() != Some(&steer) {
                task.job.steer = Some(Arc::new(steer));
                self.arrays.handle(now, MetaEvent::Steer { job: task.job.id, steer: task.job.steer.clone() });
            }
        }
    }

    /// Reports a workflow if it has `changed`, and forgets it or sets its next wake.
    fn settle(&mut self, now: Time, id: WorkflowId, changed: bool) {
        let run = self.runs.get_mut(&id).expect("only this removes one");
        let (tasks, cancel_requested) = (run.tally, run.cancel_requested);
        let state = tasks.state(cancel_requested);
        if changed {
            run.stirred = now;
            self.actions.push(FlowAction::Workflow { id, state, tasks, cancel_requested });
        }
        if let Some(at) = run.wake.take() {
            self.wakes.remove(&(at, id));
        }
        if state.is_final() {
            self.runs.remove(&id);
            return;
        }
        let replan = (run.unbound > 0).then(|| now + (now - run.stirred).clamp(1, LONGEST_PLAN_S));
        run.wake = replan.into_iter().chain(run.backing_off.first().map(|&(until, _)| until)).min();
        self.wakes.extend(run.wake.map(|at| (at, id)));
    }
}
