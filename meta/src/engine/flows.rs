//! The engine's part in arrays and workflows: admitting and restoring them, and storing what the core says of them.

use std::sync::Arc;

use gridmoot_api::Timestamp;
use gridmoot_api::id::JobId;
use gridmoot_api::job::JobState;
use gridmoot_api::tally::Tally;
use gridmoot_api::workflow::{WorkflowHead, WorkflowId};
use gridmoot_platform::database::json;
use gridmoot_policy::Job;
use gridmoot_policy::workflow::{self as core, FlowAction};

use super::Engine;
use super::calls::Rejection;
use crate::store::Stored;
use crate::store::records::Tasks;
use crate::store::submissions::NewJob;
use crate::store::workflows::{Layout, NewTask, NewWorkflow, WorkflowChange};

/// An array that has not ended.
pub struct OpenArray {
    /// What its elements are made from.
    job: Arc<NewJob>,
    started_at: Option<Timestamp>,
}

impl Engine {
    /// Returns whether it told the core anything.
    pub(super) fn act_on_flow(&mut self, action: FlowAction) -> bool {
        match action {
            FlowAction::Job(action) => return self.act(action),
            FlowAction::Ready(job) => self.batch.job(job).state = Some(JobState::Pending),
            FlowAction::Element { array, index } => {
                let of = &self.arrays[&array].job;
                let element = NewJob::new(of.vo.clone(), of.user.clone(), of.spec.element(array, index));
                *self.unfinished.entry(of.vo.clone()).or_default() += 1;
                let (id, traceparent) = (array.element(index), of.traceparent.clone());
                let element = NewJob { id, traceparent, submitted_at: self.now, ..element };
                self.batch.new_jobs.push(Arc::new(element));
            }
            FlowAction::Array { id, elements } => {
                let (array, change) = (self.arrays.get_mut(&id).expect("it was declared"), self.batch.job(id));
                if elements.running + elements.succeeded + elements.failed > 0 {
                    array.started_at.get_or_insert(self.now);
                }
                (change.elements, change.started_at) = (Some(json(&elements)), array.started_at);
                if elements.ended() == elements.total() {
                    self.arrays.remove(&id);
                } else {
                    change.state = Some(elements.state(false));
                }
            }
            FlowAction::Workflow { id, state, tasks, cancel_requested } => {
                let ended_at = state.is_final().then_some(self.now);
                let change = WorkflowChange { id, state, counts: json(&tasks), cancel_requested, ended_at };
                self.batch.workflows.insert(id, change);
            }
        }
        false
    }

    /// Does nothing for a job that is not an array.
    pub(super) fn open_array(&mut self, job: &Arc<NewJob>, elements: Option<Tally>, started_at: Option<Timestamp>) {
        if let Some((spec, elements)) = job.spec.array.as_ref().zip(elements) {
            self.bulk.add_bytes(job.id, &job.vo, json(&job.spec).len());
            self.core.declare_array(job.id, spec, elements);
            self.arrays.insert(job.id, OpenArray { job: job.clone(), started_at });
        }
    }

    /// Admits a workflow, or a new round of one, whole or not at all. A repeat gets the id of the first.
    pub(super) async fn start_workflow(&mut self, new: Arc<NewWorkflow>) -> Stored<Result<WorkflowId, Rejection>> {
        let is_same =
            |other: &&Arc<NewWorkflow>| other.head.id == new.head.id || (new.key.is_some() && other.key == new.key);
        if let Some(first) = self.batch.new_workflows.iter().find(is_same) {
            return Ok(Ok(first.head.id));
        }
        Ok(match self.records.existing_workflow(&new).await? {
            Some((first, round)) if round >= new.layout.round => Ok(WorkflowId(first)),
            None if new.layout.round > 0 => Err(Rejection::Interrupted),
            _ => self.admit_workflow(new),
        })
    }

    fn admit_workflow(&mut self, new: Arc<NewWorkflow>) -> Result<WorkflowId, Rejection> {
        let (head, layout, admission) = (&new.head, &new.layout, self.core.admission());
        let tasks = new.tasks.iter().zip(&layout.names).zip(&layout.jobs).map(|((task, name), &id)| {
            let (job, inputs, ended) = match task {
                NewTask::Job(job) => (job.for_policy(), core::cached_inputs(&job.spec), None),
                NewTask::Succeeded(at) => {
                    let job = Job::new(JobId(id), head.vo.clone(), head.user.clone(), 0, &Default::default());
                    (job, Vec::new(), Some((JobState::Succeeded, at.timestamp())))
                }
            };
            if ended.is_none()
                && let Err(mut misfit) = admission.check(&job)
            {
                misfit.field = format!("tasks.{name}.{}", misfit.field);
                return Err(Rejection::Unrunnable(misfit));
            }
            Ok(core::NewTask { name: name.clone(), job, inputs, ended, failed_at: None })
        });
        let tasks = tasks.collect::<Result<_, _>>()?;
        self.count_in(&head.vo, (head.counts.total() - head.counts.ended()).into())?;
        for task in &new.tasks {
            if let NewTask::Job(job) = task {
                self.open_array(job, job.spec.elements(), None);
                self.batch.new_jobs.push(job.clone());
            }
        }
        self.add_workflow(head, layout, tasks);
        self.batch.new_workflows.push(new.clone());
        Ok(head.id)
    }

    pub(super) fn cancel_workflow(&mut self, id: WorkflowId) {
        self.core.cancel_workflow(id).into_iter().for_each(|job| self.cancel(job));
    }

    /// Comes before the open jobs are restored.
    pub(super) async fn restore_flows(&mut self) -> Stored<()> {
        for (array, traceparent) in self.records.open_arrays().await? {
            let job = NewJob { id: array.id, traceparent, ..NewJob::new(array.vo, array.user, array.spec) };
            self.open_array(&Arc::new(job), array.elements, array.started_at);
        }
        for head in self.records.open_workflows().await? {
            let Tasks { layout, jobs, mut failed_at } = self.records.tasks(head.id).await?;
            let waiting = jobs.iter().filter(|job| job.state == JobState::Waiting).count();
            *self.unfinished.entry(head.vo.clone()).or_default() += waiting as u64;
            let tasks = jobs.into_iter().zip(&layout.names).map(|(job, name)| core::NewTask {
                name: name.clone(),
                inputs: core::cached_inputs(&job.spec),
                ended: job.ended_at.map(|at| (job.state, at.timestamp())),
                failed_at: failed_at.remove(&job.id.0),
                job: Job::new(job.id, head.vo.clone(), head.user.clone(), job.submitted_at.timestamp(), &job.spec),
            });
            self.add_workflow(&head, &layout, tasks.collect());
        }
        Ok(())
    }

    fn add_workflow(&mut self, head: &WorkflowHead, layout: &Layout, tasks: Vec<core::NewTask>) {
        tasks.iter().filter(|task| task.ended.is_none()).for_each(|task| self.bulk.add(&task.job));
        self.core.add_workflow(core::NewWorkflow {
            id: head.id,
            policy: head.policy,
            submitted: head.submitted_at.timestamp(),
            cancel_requested: head.cancel_requested,
            graph: layout.graph.clone(),
            tasks,
        });
    }
}
