//! Gives each task of a workflow its job, and points each input at the job that makes it.

use std::sync::Arc;

use gridmoot_api::Timestamp;
use gridmoot_api::array::Indices;
use gridmoot_api::id::JobId;
use gridmoot_api::job::JobState;
use gridmoot_api::name::{UserName, VoName};
use gridmoot_api::problem::FieldError;
use gridmoot_api::spec::JobSpec;
use gridmoot_api::spec::files::Input;
use gridmoot_api::workflow::{WorkflowHead, WorkflowId, WorkflowPolicy, WorkflowSpec};
use gridmoot_api::{json, limits};
use rustc_hash::{FxHashMap, FxHashSet};
use uuid::Uuid;

use crate::store::submissions::NewJob;
use crate::store::workflows::{Layout, NewTask, NewWorkflow};
use crate::{jobs, store};

pub struct Owner {
    pub vo: VoName,
    pub user: UserName,
    pub traceparent: Option<String>,
}

/// A task of a workflow that is being resumed.
pub enum Rerun {
    Succeeded(Timestamp),
    Again(Box<JobSpec>),
}

impl Owner {
    fn job(&self, spec: JobSpec, waiting: bool) -> NewJob {
        NewJob {
            waiting,
            traceparent: self.traceparent.clone(),
            ..NewJob::new(self.vo.clone(), self.user.clone(), spec)
        }
    }
}

pub fn first_round(
    owner: &Owner,
    body: &[u8],
    default_policy: WorkflowPolicy,
    key: Option<Uuid>,
) -> Result<NewWorkflow, FieldError> {
    let spec: WorkflowSpec = json::parse(body)?;
    let graph = spec.validate()?;
    let (names, mut tasks) = (spec.tasks.into_iter().enumerate())
        .map(|(position, (name, job))| {
            let app = job.app.or_else(|| app_of(&name));
            let job = JobSpec { name: job.name.or_else(|| Some(name.clone())), app, after: Vec::new(), ..job };
            (name, owner.job(job, !graph.parents(position).is_empty()))
        })
        .collect::<(Vec<_>, Vec<_>)>();
    let producers: FxHashMap<&str, _> =
        names.iter().zip(&tasks).map(|(name, job)| (name.as_str(), (job.id, indices(&job.spec)))).collect();
    for (name, task) in names.iter().zip(&mut tasks) {
        let inputs = std::mem::take(&mut task.spec.inputs).into_iter();
        task.spec.inputs = inputs.flat_map(|input| connect(input, &producers)).collect();
        // An offer must fit in a site's call, whichever way its job came in.
        if gridmoot_platform::database::json(&task.spec).len() > limits::TASK_BYTES {
            return Err(FieldError::new(format!("tasks.{name}"), format!("is over {} bytes", limits::TASK_BYTES)));
        }
    }
    let head = WorkflowHead {
        id: WorkflowId(Uuid::now_v7()),
        name: spec.name,
        state: JobState::Pending,
        vo: owner.vo.clone(),
        user: owner.user.clone(),
        policy: spec.policy.unwrap_or(default_policy),
        cancel_requested: false,
        counts: tasks.iter().map(NewJob::state).collect(),
        submitted_at: store::now(),
        ended_at: None,
    };
    Ok(NewWorkflow {
        head,
        layout: Layout { round: 0, jobs: tasks.iter().map(|job| job.id.0).collect(), names, graph },
        key,
        fingerprint: key.map(|_| jobs::digest(&[body])),
        tasks: tasks.into_iter().map(|job| NewTask::Job(Arc::new(job))).collect(),
    })
}

/// Without an app, all of a user's tasks would be predicted alike. `align-1` and `align-2` both count as `align`.
fn app_of(task: &str) -> Option<String> {
    Some(task.trim_end_matches(|last: char| !last.is_alphabetic())).filter(|stem| !stem.is_empty()).map(Into::into)
}

/// An input from an array becomes a folder, with one entry for each element.
fn connect(input: Input, producers: &FxHashMap<&str, (JobId, Option<Indices>)>) -> Vec<Input> {
    match input.task.as_deref().map(|task| &producers[task]) {
        None => vec![input],
        Some((job, None)) => vec![Input { job: Some(*job), ..input }],
        Some((array, Some(indices))) => {
            let of = |index| Input {
                job: Some(array.element(index)),
                path: format!("{}/{index}", input.path),
                ..input.clone()
            };
            indices.clone().map(of).collect()
        }
    }
}

fn indices(spec: &JobSpec) -> Option<Indices> {
    spec.array.as_ref()?.indices().ok()
}

/// Whatever read from a task that runs again runs again too, and must read from the new job.
pub fn next_round(owner: &Owner, mut head: WorkflowHead, mut layout: Layout, tasks: Vec<Rerun>) -> NewWorkflow {
    let succeeded: Vec<bool> = tasks.iter().map(|task| matches!(task, Rerun::Succeeded(_))).collect();
    let sources = tasks.iter().flat_map(|task| match task {
        Rerun::Again(spec) => spec.inputs.as_slice(),
        Rerun::Succeeded(_) => &[],
    });
    let sources: FxHashSet<JobId> = sources.filter_map(|input| input.job).collect();
    let (mut successors, mut drafts) = (FxHashMap::default(), Vec::new());
    for (position, task) in tasks.into_iter().enumerate() {
        drafts.push(match task {
            Rerun::Succeeded(at) => NewTask::Succeeded(at),
            Rerun::Again(spec) => {
                let job = owner.job(*spec, layout.graph.parents(position).iter().any(|&parent| !succeeded[parent]));
                let old = JobId(std::mem::replace(&mut layout.jobs[position], job.id.0));
                let elements = indices(&job.spec).into_iter().flatten();
                let pairs = elements.map(|index| (old.element(index), job.id.element(index))).chain([(old, job.id)]);
                successors.extend(pairs.filter(|(old, _)| sources.contains(old)));
                NewTask::Job(Arc::new(job))
            }
        });
    }
    head.counts = Default::default();
    for draft in &mut drafts {
        let NewTask::Job(job) = draft else {
            head.counts.succeeded += 1;
            continue;
        };
        head.counts[job.state()] += 1;
        for source in Arc::make_mut(job).spec.inputs.iter_mut().flat_map(|input| &mut input.job) {
            *source = successors.get(source).copied().unwrap_or(*source);
        }
    }
    (head.cancel_requested, head.ended_at) = (false, None);
    layout.round += 1;
    NewWorkflow { head, layout, key: None, fingerprint: None, tasks: drafts }
}
