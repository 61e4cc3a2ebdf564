//! `/ga4gh/tes/v1`. The TES specification describes the documents.

use actix_web::web::{Data, Json, Payload};
use actix_web::{HttpRequest, get, post};
use gridmoot_api::id::JobId;
use gridmoot_api::limits;
use gridmoot_api::problem::FieldError;
use gridmoot_platform::http::{read_json, read_query};
use serde_json::{Value, json};
use url::Url;

use super::{Answer, input};
use crate::app::App;
use crate::auth::Caller;
use crate::jobs;
use crate::tes::listing::{self, Query};
use crate::tes::model::{Task, TaskList, View};
use crate::tes::{intake, view};

routes!(create_task, list_tasks, get_task, cancel_task, get_service_info);

/// The address that the client called.
fn service_url(request: &HttpRequest) -> Result<Url, FieldError> {
    let connection = request.connection_info();
    format!("{}://{}", connection.scheme(), connection.host()).parse().map_err(|error| FieldError::new("Host", error))
}

/// Create a task
#[utoipa::path(tag = "GA4GH TES", request_body = Task, responses((status = 200, description = "Its id", body = Task)))]
#[post("/ga4gh/tes/v1/tasks")]
pub async fn create_task(app: Data<App>, caller: Caller, request: HttpRequest, body: Payload) -> Answer<Task> {
    caller.member()?;
    let spec = intake::job(read_json(&request, body, limits::JOB_BYTES).await?, &app.config.tes)?;
    let job = jobs::submit(&app, jobs::draft_of_valid(&caller, spec, None)?).await?;
    Ok(Json(Task { id: Some(job.id), ..Task::default() }))
}

/// List tasks, newest first
#[utoipa::path(
    tag = "GA4GH TES",
    params(Query, ("tag_key" = Option<Vec<String>>, Query), ("tag_value" = Option<Vec<String>>, Query)),
    responses((status = 200, description = "One page", body = TaskList)),
)]
#[get("/ga4gh/tes/v1/tasks")]
async fn list_tasks(app: Data<App>, caller: Caller, request: HttpRequest) -> Answer<TaskList> {
    let (vo, service) = (caller.owner_scope()?.vo(), service_url(&request)?);
    Ok(Json(listing::page(&mut *app.database.get().await?, vo, &request, &service).await?))
}

/// Get a task
#[utoipa::path(
    tag = "GA4GH TES",
    path = "/ga4gh/tes/v1/tasks/{id}",
    params(("id" = JobId, Path), ("view" = inline(Option<View>), Query)),
    responses((status = 200, description = "The task", body = Task)),
)]
#[get("/ga4gh/tes/v1/tasks/{id:[^/:]+}")]
async fn get_task(app: Data<App>, caller: Caller, request: HttpRequest) -> Answer<Task> {
    let job = jobs::find(&app, caller.owner_scope()?, input::job_id(&request)?).await?;
    let (Query { view, .. }, service) = (read_query(&request)?, service_url(&request)?);
    Ok(Json(view::task(&mut *app.database.get().await?, job, view, &service).await?))
}

/// Cancel a task
#[utoipa::path(
    tag = "GA4GH TES",
    params(("id" = JobId, Path)),
    responses((status = 200, description = "An empty object", body = Object)),
)]
#[post("/ga4gh/tes/v1/tasks/{id}:cancel")]
async fn cancel_task(app: Data<App>, caller: Caller, request: HttpRequest) -> Answer<Value> {
    caller.owner_scope()?;
    jobs::cancel(&app, &caller, input::job_id(&request)?).await?;
    Ok(Json(json!({})))
}

/// Describe the TES service
#[utoipa::path(tag = "GA4GH TES", security(()), responses((status = 200, description = "The service", body = Object)))]
#[get("/ga4gh/tes/v1/service-info")]
async fn get_service_info(request: HttpRequest) -> Answer<Value> {
    let service = service_url(&request)?;
    Ok(Json(json!({
        "id": "gridmoot",
        "name": "Gridmoot",
        "type": {"group": "org.ga4gh", "artifact": "tes", "version": "1.1.0"},
        "description": "A federated grid broker",
        "organization": {"name": service.host_str(), "url": service},
        "version": env!("CARGO_PKG_VERSION"),
        "tesResources_backend_parameters": intake::BACKEND_PARAMETERS,
    })))
}
