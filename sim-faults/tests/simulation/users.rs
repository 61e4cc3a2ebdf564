//! Users, who submit jobs, arrays and workflows, and cancel some.

use std::sync::Arc;

use gridmoot_api::array::ArraySpec;
use gridmoot_api::id::JobId;
use gridmoot_api::job::JobState;
use gridmoot_api::spec::{JobSpec, Resources};
use gridmoot_api::workflow::{WorkflowHead, WorkflowId};
use gridmoot_meta::parts::calls::{Cancel, CancelWorkflow, Rejection, StartWorkflow, Submit};
use gridmoot_meta::parts::{Layout, NewJob, NewTask, NewWorkflow};
use tokio::time::sleep;
use uuid::Uuid;

use crate::checks::Guarantee;
use crate::meta::ask;
use crate::plan::{Machine, Submission};
use crate::world::{World, vo};

pub async fn act(world: World, number: usize) {
    let submission = &world.plan.submissions[number];
    let (federation, is_workflow) = (submission.federation, submission.tasks.len() > 1);
    sleep(submission.at).await;
    let key = submission.has_key.then(|| world.lock().new_id());
    let id = loop {
        match submit(&world, submission, key).await {
            Ok(id) => break id,
            Err(_) if key.is_some() => world.pause(100..2_000).await,
            Err(_) => return,
        }
    };
    world.lock().record_acknowledgement(federation, id);

    let Some(pause) = submission.cancel_after else { return };
    sleep(pause).await;
    world.lock().ledger.cancelled.insert(number);
    let cancel = async || match is_workflow {
        true => ask(&world, federation, CancelWorkflow(WorkflowId(id))).await,
        false => ask(&world, federation, Cancel(JobId(id))).await,
    };
    while cancel().await.is_err() {
        world.pause(100..2_000).await;
    }
    let mut state = world.lock();
    let jobs = &state.federations[federation].store.jobs;
    if jobs.get(&JobId(id)).is_some_and(|row| !row.job.cancel_requested && !row.job.state.is_final()) {
        state.violate(Guarantee::NeverLost, format!("the cancelling of {id} is acknowledged, and not stored"));
    }
}

/// Each try has new ids, as it would through the API.
async fn submit(world: &World, submission: &Submission, key: Option<Uuid>) -> Result<Uuid, Rejection> {
    let mut jobs = Vec::from_iter(submission.tasks.clone().map(|task| draft(world, submission, task)));
    if jobs.len() == 1 {
        let job = Arc::new(NewJob { key, ..jobs.remove(0) });
        return ask(world, submission.federation, Submit(job)).await.map(|id| id.0);
    }
    let head = WorkflowHead {
        id: WorkflowId(world.lock().new_id()),
        name: None,
        state: JobState::Pending,
        vo: vo(),
        user: jobs[0].user.clone(),
        policy: submission.policy,
        cancel_requested: false,
        counts: jobs.iter().map(NewJob::state).collect(),
        submitted_at: jobs[0].submitted_at,
        ended_at: None,
    };
    let parents = Vec::from_iter(submission.tasks.clone().map(|task| world.plan.tasks[task].parents.clone()));
    let layout = Layout {
        round: 0,
        names: submission.tasks.clone().map(|task| format!("task{task}")).collect(),
        jobs: jobs.iter().map(|job| job.id.0).collect(),
        graph: parents.try_into().unwrap(),
    };
    let tasks = jobs.into_iter().map(|job| NewTask::Job(Arc::new(job))).collect();
    let workflow = NewWorkflow { head, layout, key, fingerprint: None, tasks };
    ask(world, submission.federation, StartWorkflow(Arc::new(workflow))).await.map(|id| id.0)
}

fn draft(world: &World, submission: &Submission, task: usize) -> NewJob {
    let (plan, mut state) = (&world.plan.tasks[task], world.lock());
    let spec = JobSpec {
        command: vec![task.to_string()],
        resources: Resources { cpus: plan.cpus, walltime_s: plan.run.as_secs() as u32 + 20, ..Resources::default() },
        retries: plan.retries,
        array: plan.elements.map(|count| ArraySpec { count: Some(count), indices: None, max_running: Some(3) }),
        ..JobSpec::default()
    };
    NewJob {
        id: JobId(state.new_id()),
        submitted_at: state.time_at(Machine::Meta(submission.federation)),
        waiting: !plan.parents.is_empty(),
        ..NewJob::new(vo(), ["ada", "bo"][task % 2].parse().unwrap(), spec)
    }
}
