//! `/v1/jobs`

use actix_web::web::{Data, Json, Payload};
use actix_web::{HttpRequest, HttpResponse, get, post};
use gridmoot_api::id::JobId;
use gridmoot_api::job::{Job, JobFilter, JobPage, JobWait};
use gridmoot_api::limits;
use gridmoot_api::problem::FieldError;
use gridmoot_api::spec::JobSpec;
use gridmoot_platform::http::{HttpError, read_json, read_query};

use super::{Answer, created, input};
use crate::app::App;
use crate::auth::{Caller, Scope};
use crate::jobs;
use crate::store::listing::{self, Selection};

routes!(submit_job, list_jobs, get_job, cancel_job);

/// Submit a job
///
/// The answer comes once the job is durable. A job that no site open to the VO could ever run gets a 422.
#[utoipa::path(
    tag = "Jobs",
    request_body = JobSpec,
    params(("Idempotency-Key" = Option<String>, Header, description = "A repeat with this key returns the first job")),
    responses((status = 201, description = "The job", body = Job)),
)]
#[post("/v1/jobs")]
pub async fn submit_job(
    app: Data<App>,
    caller: Caller,
    request: HttpRequest,
    body: Payload,
) -> Result<HttpResponse, HttpError> {
    caller.member()?;
    let key = input::idempotency_key(&request)?;
    let spec = read_json(&request, body, limits::JOB_BYTES).await?;
    let job = jobs::submit(&app, jobs::draft(&caller, spec, key)?).await?;
    Ok(created(format!("/v1/jobs/{}", job.id), &job))
}

/// List jobs, newest first
///
/// A member sees their VO's jobs, an operator those at their site, and an admin all.
#[utoipa::path(tag = "Jobs", params(JobFilter), responses((status = 200, description = "One page", body = JobPage)))]
#[get("/v1/jobs")]
async fn list_jobs(app: Data<App>, caller: Caller, request: HttpRequest) -> Answer<JobPage> {
    let scope = caller.scope()?;
    Ok(Json(page(&app, scope, read_query(&request)?).await?))
}

pub async fn page(app: &App, scope: Scope<'_>, filter: JobFilter) -> Result<JobPage, HttpError> {
    let (states, before) = (input::states(filter.state.as_deref())?, input::cursor(filter.cursor)?);
    if filter.name.as_ref().is_some_and(|name| name.contains('\0')) {
        return Err(FieldError::new("name", "holds a NUL character").into());
    }
    let limit = input::page_size(filter.limit)?;
    let Some((vo, site)) = input::confine(filter.vo, scope.vo()).zip(input::confine(filter.site, scope.site())) else {
        return Ok(JobPage { jobs: Vec::new(), next_cursor: None });
    };
    let selection = Selection {
        states,
        vo,
        site,
        user: filter.user,
        name_prefix: filter.name,
        tags: None,
        reasons: None,
        before,
        limit,
    };
    let (jobs, next) = listing::page(&mut *app.database.get().await?, &selection).await?;
    Ok(JobPage { jobs, next_cursor: next.map(|id| id.to_string()) })
}

/// Get a job, or wait for its end
#[utoipa::path(tag = "Jobs", params(("id" = JobId, Path), JobWait), responses((status = 200, description = "The job", body = Job)))]
#[get("/v1/jobs/{id}")]
async fn get_job(app: Data<App>, caller: Caller, request: HttpRequest) -> Answer<Job> {
    let (scope, id) = (caller.scope()?, input::job_id(&request)?);
    let find = async || jobs::find(&app, scope, id).await;
    Ok(Json(app.wait_for_end(&request, id, read_query::<JobWait>(&request)?.wait_s, find, |job| job.state).await?))
}

/// Cancel a job
///
/// Safe to repeat. A job at a site stays `queued` or `running`, with `cancel_requested`, until the site has stopped it.
#[utoipa::path(tag = "Jobs", params(("id" = JobId, Path)), responses((status = 200, description = "The job", body = Job)))]
#[post("/v1/jobs/{id}/cancel")]
async fn cancel_job(app: Data<App>, caller: Caller, request: HttpRequest) -> Answer<Job> {
    caller.owner_scope()?;
    Ok(Json(jobs::cancel(&app, &caller, input::job_id(&request)?).await?))
}
