//! `/v1/workflows`

use actix_web::web::{Data, Json, Payload};
use actix_web::{HttpRequest, HttpResponse, get, post};
use gridmoot_api::limits;
use gridmoot_api::workflow::{
    Workflow, WorkflowFilter, WorkflowHead, WorkflowId, WorkflowPage, WorkflowQuery, WorkflowSpec,
};
use gridmoot_platform::http::{HttpError, read_body, read_query};

use super::{Answer, created, input};
use crate::app::App;
use crate::auth::Caller;
use crate::{store, workflows};

routes!(submit_workflow, list_workflows, get_workflow, cancel_workflow, resume_workflow);

/// Submit a workflow
///
/// It is taken whole or refused whole: for a cycle, an unknown task or output, or a task that no site could ever run.
#[utoipa::path(
    tag = "Workflows",
    request_body = WorkflowSpec,
    params(("Idempotency-Key" = Option<String>, Header, description = "A repeat with this key returns the first")),
    responses((status = 201, description = "The workflow", body = WorkflowHead)),
)]
#[post("/v1/workflows")]
async fn submit_workflow(
    app: Data<App>,
    caller: Caller,
    request: HttpRequest,
    body: Payload,
) -> Result<HttpResponse, HttpError> {
    caller.member()?;
    let key = input::idempotency_key(&request)?;
    let body = read_body(&request, body, limits::WORKFLOW_BYTES).await?;
    let head = workflows::submit(&app, &caller, body, key).await?;
    Ok(created(format!("/v1/workflows/{}", head.id), &head))
}

/// List workflows, newest first
#[utoipa::path(
    tag = "Workflows",
    params(WorkflowFilter),
    responses((status = 200, description = "One page", body = WorkflowPage)),
)]
#[get("/v1/workflows")]
async fn list_workflows(app: Data<App>, caller: Caller, request: HttpRequest) -> Answer<WorkflowPage> {
    Ok(Json(page(&app, &caller, read_query(&request)?).await?))
}

pub async fn page(app: &App, caller: &Caller, filter: WorkflowFilter) -> Result<WorkflowPage, HttpError> {
    let (scope, limit) = (caller.owner_scope()?, input::page_size(filter.limit)?);
    let mut workflows = store::workflows::list(&mut *app.database.get().await?, scope.vo(), &filter, limit + 1).await?;
    let has_more = workflows.len() > limit as usize;
    workflows.truncate(limit as usize);
    Ok(WorkflowPage { next_cursor: workflows.last().filter(|_| has_more).map(|last| last.id), workflows })
}

/// Get a workflow, or wait for its end
#[utoipa::path(
    tag = "Workflows",
    params(("id" = WorkflowId, Path), WorkflowQuery),
    responses((status = 200, description = "The workflow and its tasks", body = Workflow)),
)]
#[get("/v1/workflows/{id}")]
async fn get_workflow(app: Data<App>, caller: Caller, request: HttpRequest) -> Result<HttpResponse, HttpError> {
    let (scope, id) = (caller.owner_scope()?, workflow_id(&request)?);
    let WorkflowQuery { wait_s, brief } = read_query(&request)?;
    let find = async || workflows::find(&app, scope, id).await;
    let head = app.wait_for_end(&request, id.into(), wait_s, find, |head| head.state).await?;
    Ok(match brief {
        Some(true) => HttpResponse::Ok().json(head),
        _ => HttpResponse::Ok().json(workflows::status(&app, head).await?),
    })
}

/// Cancel a workflow
///
/// Safe to repeat. It stays open, with `cancel_requested`, until the sites have stopped its tasks.
#[utoipa::path(
    tag = "Workflows",
    params(("id" = WorkflowId, Path)),
    responses((status = 200, description = "The workflow", body = WorkflowHead)),
)]
#[post("/v1/workflows/{id}/cancel")]
async fn cancel_workflow(app: Data<App>, caller: Caller, request: HttpRequest) -> Answer<WorkflowHead> {
    caller.owner_scope()?;
    Ok(Json(workflows::cancel(&app, &caller, workflow_id(&request)?).await?))
}

/// Resume a workflow that has failed or was cancelled
///
/// Each task that has not succeeded becomes a new job. The others keep their outputs.
#[utoipa::path(
    tag = "Workflows",
    params(("id" = WorkflowId, Path)),
    responses((status = 200, description = "The workflow", body = WorkflowHead)),
)]
#[post("/v1/workflows/{id}/resume")]
async fn resume_workflow(app: Data<App>, caller: Caller, request: HttpRequest) -> Answer<WorkflowHead> {
    caller.member()?;
    Ok(Json(workflows::resume(&app, &caller, workflow_id(&request)?).await?))
}

pub fn workflow_id(request: &HttpRequest) -> Result<WorkflowId, HttpError> {
    input::segment(request, "id", "workflow")
}
