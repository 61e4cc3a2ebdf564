//! Large arrays and workflows: how soon they are accepted and cancelled, and what each step of a chain costs.

use std::time::Instant;

use gridmoot_api::array::ArraySpec;
use gridmoot_api::client::Client;
use gridmoot_api::job::JobState;
use gridmoot_api::spec::JobSpec;
use gridmoot_api::workflow::{WorkflowId, WorkflowSpec};

use crate::support::{Federation, command, ended, reaches, submit};
use crate::{CPUS, figure};

const ELEMENTS: u32 = 1_000_000;
const TASKS: usize = 100_000;
/// Tasks in each layer of the large workflow. Each waits for two of the layer before.
const WIDTH: usize = 1_000;
const CHAIN: usize = 200;

pub async fn run() {
    let federation = Federation::up(2, CPUS / 2).await;
    let (member, sleep) = (&federation.member, command(&["sleep", "600"]));

    let chain = graph(&command(&["/bin/true"]), CHAIN, |task| Vec::from_iter(task.checked_sub(1)));
    let (state, ms) = timed(async { end(member, member.submit_workflow(&chain, None).await.unwrap().id).await }).await;
    assert_eq!(state, JobState::Succeeded);
    figure(&format!("each task of a chain of {CHAIN}"), ms / CHAIN as f64, "ms");

    let array = JobSpec { array: Some(ArraySpec { count: Some(ELEMENTS), ..ArraySpec::default() }), ..sleep.clone() };
    let (id, ms) = timed(submit(member, &array)).await;
    figure(&format!("an array of {ELEMENTS} is accepted"), ms, "ms");
    reaches(member, id, JobState::Running).await;
    let (_, ms) = timed(async { ended(member, member.cancel(id).await.unwrap().id).await }).await;
    figure("it is cancelled, and its running elements are gone", ms, "ms");

    let parents =
        |task: usize| Vec::from_iter(task.checked_sub(WIDTH).into_iter().flat_map(|above| [above, above ^ 1]));
    let large = graph(&sleep, TASKS, parents);
    let (head, ms) = timed(member.submit_workflow(&large, None)).await;
    figure(&format!("a workflow of {TASKS} tasks is accepted"), ms, "ms");
    let id = head.unwrap().id;
    let (_, ms) = timed(async { member.workflow(id).await.unwrap() }).await;
    figure("its status, with every task and the forecast", ms, "ms");
    let (_, ms) = timed(async { end(member, member.cancel_workflow(id).await.unwrap().id).await }).await;
    figure("it is cancelled", ms, "ms");
}

fn graph(job: &JobSpec, tasks: usize, parents: impl Fn(usize) -> Vec<usize>) -> WorkflowSpec {
    let name = |task: usize| format!("task-{task}");
    let task = |task| (name(task), JobSpec { after: parents(task).into_iter().map(name).collect(), ..job.clone() });
    WorkflowSpec { tasks: (0..tasks).map(task).collect(), ..WorkflowSpec::default() }
}

async fn end(member: &Client, id: WorkflowId) -> JobState {
    member.wait_for_workflow(id, 60).await.unwrap().state
}

async fn timed<T>(work: impl Future<Output = T>) -> (T, f64) {
    let start = Instant::now();
    (work.await, start.elapsed().as_secs_f64() * 1e3)
}
