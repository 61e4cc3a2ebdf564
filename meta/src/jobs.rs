//! Submitting, finding and cancelling a job, as every front end needs them.

use std::sync::Arc;

use actix_web::http::StatusCode;
use gridmoot_api::audit::AuditAction;
use gridmoot_api::id::JobId;
use gridmoot_api::job::Job;
use gridmoot_api::name::{UserName, VoName};
use gridmoot_api::problem::FieldError;
use gridmoot_api::spec::JobSpec;
use gridmoot_api::workflow::WorkflowId;
use gridmoot_platform::database::json;
use gridmoot_platform::http::HttpError;
use gridmoot_platform::telemetry;
use sha2::{Digest, Sha256};
use tracing::Span;
use uuid::Uuid;

use crate::app::App;
use crate::auth::{Identity, Scope};
use crate::engine::calls::{Cancel, Submit};
use crate::store::submissions::NewJob;
use crate::store::{audit, jobs};
use crate::{files, workflows};

pub const KEY_HEADER: &str = "Idempotency-Key";

/// Checks a member's job, and readies it for the engine.
pub fn draft(caller: &Identity, spec: JobSpec, key: Option<&[u8]>) -> Result<NewJob, HttpError> {
    spec.validate()?;
    draft_of_valid(caller, spec, key)
}

/// The same, for a job that has been checked.
pub fn draft_of_valid(caller: &Identity, spec: JobSpec, key: Option<&[u8]>) -> Result<NewJob, HttpError> {
    let (vo, user) = caller.member()?;
    Ok(NewJob {
        key: key.map(|key| owned_key(vo, user, key)),
        traceparent: telemetry::traceparent(&Span::current()),
        ..NewJob::new(vo.clone(), user.clone(), spec)
    })
}

/// An idempotency key as it is stored. Names hold no NUL, so no two owners' keys can meet.
pub fn owned_key(vo: &VoName, user: &UserName, key: &[u8]) -> Uuid {
    digest(&[format!("{vo}\0{user}\0").as_bytes(), key])
}

/// A hash that fits a `uuid` column.
pub fn digest(parts: &[&[u8]]) -> Uuid {
    let hash = parts.iter().fold(Sha256::new(), Sha256::chain_update).finalize();
    Uuid::from_slice(&hash[..16]).expect("that is 16 bytes")
}

/// Returns once the job is durable. If its key has been used, returns the first job.
pub async fn submit(app: &App, job: NewJob) -> Result<Job, HttpError> {
    files::inputs::admit(app, &job).await?;
    let job = Arc::new(job);
    let id = app.engine.call(Submit(job.clone())).await?;
    if id == job.id {
        return Ok(Arc::unwrap_or_clone(job).into());
    }
    let first = find(app, Scope::Everything, id).await?;
    // The stored description has been through JSON, which may move a number by its last bit.
    if serde_json::from_str::<JobSpec>(&json(&job.spec)).is_ok_and(|spec| spec == first.spec) {
        return Ok(first);
    }
    let reused = FieldError::new(KEY_HEADER, format!("was already used for a different job, {id}"));
    Err(HttpError::field(StatusCode::UNPROCESSABLE_ENTITY, reused))
}

/// Returns the job as it is once the request is durable.
pub async fn cancel(app: &App, caller: &Identity, id: JobId) -> Result<Job, HttpError> {
    let job = find(app, caller.owner_scope()?, id).await?;
    caller.owns(&job.vo, &job.user)?;
    if job.state.is_final() || job.cancel_requested {
        return Ok(job);
    }
    if caller.admin().is_ok() {
        audit::record(&mut *app.database.get().await?, caller, AuditAction::CancelJob, &id.to_string()).await?;
    }
    app.engine.call(Cancel(id)).await?;
    find(app, Scope::Everything, id).await
}

/// A job outside `scope` gets the same answer as one that does not exist.
pub async fn find(app: &App, scope: Scope<'_>, id: JobId) -> Result<Job, HttpError> {
    let job = jobs::get(&mut *app.database.get().await?, id).await?;
    if let Some(job) = job.filter(|job| scope.covers(job)) {
        return Ok(job);
    }
    Err(HttpError::not_found(match workflows::find(app, scope, WorkflowId(id.0)).await {
        Ok(_) => format!("{id} is a workflow, not a job: see `gridmoot workflow status {id}`"),
        Err(_) => format!("there is no job {id}"),
    }))
}
