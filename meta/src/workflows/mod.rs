//! Submitting, finding, cancelling and resuming a workflow.

mod draft;

use std::sync::Arc;

use actix_web::http::StatusCode;
use actix_web::web::{self, Bytes};
use gridmoot_api::Timestamp;
use gridmoot_api::audit::AuditAction;
use gridmoot_api::job::JobState;
use gridmoot_api::problem::FieldError;
use gridmoot_api::workflow::{Workflow, WorkflowHead, WorkflowId, WorkflowPolicy};
use gridmoot_platform::http::HttpError;
use gridmoot_platform::telemetry;
use serde::Deserialize;
use tracing::Span;

use self::draft::{Owner, Rerun};
use crate::app::App;
use crate::auth::{Identity, Scope};
use crate::engine::calls::{CancelWorkflow, ForecastWorkflow, StartWorkflow};
use crate::store::workflows::NewTask;
use crate::store::{audit, workflows};
use crate::{arrays, files, jobs};

/// The `[workflows]` table.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WorkflowSettings {
    /// For workflows that name none.
    pub policy: WorkflowPolicy,
}

/// Returns once the workflow is durable. If its key has been used, returns the first workflow.
pub async fn submit(app: &App, caller: &Identity, body: Bytes, key: Option<&[u8]>) -> Result<WorkflowHead, HttpError> {
    let (owner, policy) = (owner(caller)?, app.config.workflows.policy);
    let key = key.map(|key| jobs::owned_key(&owner.vo, &owner.user, key));
    // A large graph would stall this thread's other requests.
    let new =
        web::block(move || draft::first_round(&owner, &body, policy, key)).await.map_err(HttpError::internal)??;
    let tasks = new.layout.names.iter().zip(&new.tasks).filter_map(|(name, task)| match task {
        NewTask::Job(job) => Some((Some(name), &**job)),
        NewTask::Succeeded(_) => None,
    });
    files::inputs::admit_tasks(app, tasks).await?;
    let (new_id, fingerprint) = (new.head.id, new.fingerprint);
    let id = app.engine.call(StartWorkflow(Arc::new(new))).await?;
    if id != new_id && workflows::fingerprint(&mut *app.database.get().await?, id).await? != fingerprint {
        let reused = FieldError::new(jobs::KEY_HEADER, format!("was already used for a different workflow, {id}"));
        return Err(HttpError::field(StatusCode::UNPROCESSABLE_ENTITY, reused));
    }
    find(app, Scope::Everything, id).await
}

/// A workflow outside `scope` gets the same answer as one that does not exist.
pub async fn find(app: &App, scope: Scope<'_>, id: WorkflowId) -> Result<WorkflowHead, HttpError> {
    let head = workflows::head(&mut *app.database.get().await?, id).await?;
    let head = head.filter(|head| scope.vo().is_none_or(|vo| *vo == head.vo));
    head.ok_or_else(|| HttpError::not_found(format!("there is no workflow {id}")))
}

/// Adds the tasks and the forecast.
pub async fn status(app: &App, mut head: WorkflowHead) -> Result<Workflow, HttpError> {
    // The tasks' states are worth having even while nothing can be forecast.
    let forecast = match head.state.is_final() {
        true => None,
        false => app.engine.call(ForecastWorkflow(head.id)).await.ok().flatten(),
    };
    let mut db = app.database.get().await?;
    let layout = workflows::layout(&mut db, head.id).await?;
    let tasks = workflows::tasks(&mut db, &layout).await?;
    // Tasks may have moved on since the head was read.
    head.counts = tasks.iter().map(|task| task.state).collect();
    head.state = head.counts.state(head.cancel_requested);
    let last_end = tasks.iter().filter_map(|task| task.ended_at).max();
    head.ended_at = head.ended_at.or(last_end).filter(|_| head.state.is_final());
    let (finish, path) = match forecast.filter(|_| !head.state.is_final()) {
        Some(forecast) => (forecast.finish, forecast.critical_path),
        None => (None, layout.graph.critical_path(|task| tasks[task].started_at.and(tasks[task].ended_at))),
    };
    Ok(Workflow {
        head,
        expected_finish: finish.and_then(Timestamp::from_timestamp_secs),
        critical_path: path.into_iter().map(|task| layout.names[task].clone()).collect(),
        tasks: layout.names.into_iter().zip(tasks).collect(),
    })
}

/// Returns the workflow as it is once the request is durable.
pub async fn cancel(app: &App, caller: &Identity, id: WorkflowId) -> Result<WorkflowHead, HttpError> {
    let head = find(app, caller.owner_scope()?, id).await?;
    caller.owns(&head.vo, &head.user)?;
    if head.state.is_final() || head.cancel_requested {
        return Ok(head);
    }
    if caller.admin().is_ok() {
        audit::record(&mut *app.database.get().await?, caller, AuditAction::CancelWorkflow, &id.to_string()).await?;
    }
    app.engine.call(CancelWorkflow(id)).await?;
    find(app, Scope::Everything, id).await
}

/// Two calls at once resume it once: both draft the same round, and the engine takes the first.
pub async fn resume(app: &App, caller: &Identity, id: WorkflowId) -> Result<WorkflowHead, HttpError> {
    find(app, caller.owner_scope()?, id).await?;
    // The round is read before the state, so that a state that has ended cannot be that of an earlier round.
    let layout = workflows::layout(&mut *app.database.get().await?, id).await?;
    let head = find(app, Scope::Everything, id).await?;
    caller.owns(&head.vo, &head.user)?;
    arrays::check_has_failed(&format!("workflow {id}"), head.state)?;
    let stored = workflows::jobs(&mut *app.database.get().await?, &layout).await?;
    let mut tasks = Vec::with_capacity(stored.len());
    for job in stored {
        tasks.push(match job.ended_at.filter(|_| job.state == JobState::Succeeded) {
            Some(at) => Rerun::Succeeded(at),
            None => Rerun::Again(Box::new(arrays::remainder(app, job).await?)),
        });
    }
    app.engine.call(StartWorkflow(Arc::new(draft::next_round(&owner(caller)?, head, layout, tasks)))).await?;
    find(app, Scope::Everything, id).await
}

fn owner(caller: &Identity) -> Result<Owner, HttpError> {
    let (vo, user) = caller.member()?;
    Ok(Owner { vo: vo.clone(), user: user.clone(), traceparent: telemetry::traceparent(&Span::current()) })
}
