//! `/v1/jobs`

use std::time::Duration;

use actix_web::http::header;
use actix_web::web::{Data, Json, Payload};
use actix_web::{HttpRequest, HttpResponse, get, post};
use gridmoot_api::id::JobId;
use gridmoot_api::job::{Job, JobFilter, JobPage, JobState, JobWait};
use gridmoot_api::limits;
use gridmoot_api::problem::FieldError;
use gridmoot_api::spec::JobSpec;
use gridmoot_platform::http::{HttpError, read_json, read_query};
use strum::VariantArray;
use tokio::time::{Instant, sleep_until};

use super::{Answer, input};
use crate::app::App;
use crate::auth::Caller;
use crate::jobs::{self, KEY_HEADER};
use crate::store::listing::{self, Selection};

const LONGEST_WAIT_S: u32 = 60;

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
async fn submit_job(
    app: Data<App>,
    caller: Caller,
    request: HttpRequest,
    body: Payload,
) -> Result<HttpResponse, HttpError> {
    caller.member()?;
    let key = request.headers().get(KEY_HEADER).map(|key| key.as_bytes());
    if key.is_some_and(|key| !(1..=limits::LABEL_BYTES).contains(&key.len())) {
        return Err(FieldError::new(KEY_HEADER, format!("must be 1 to {} bytes long", limits::LABEL_BYTES)).into());
    }
    let spec = read_json(&request, body, limits::JOB_BYTES).await?;
    let job = jobs::submit(&app, jobs::draft(&caller, spec, key)?).await?;
    Ok(HttpResponse::Created().insert_header((header::LOCATION, format!("/v1/jobs/{}", job.id))).json(job))
}

/// List jobs, newest first
///
/// A member sees their VO's jobs, an operator those at their site, and an admin all.
#[utoipa::path(tag = "Jobs", params(JobFilter), responses((status = 200, description = "One page", body = JobPage)))]
#[get("/v1/jobs")]
async fn list_jobs(app: Data<App>, caller: Caller, request: HttpRequest) -> Answer<JobPage> {
    let scope = caller.scope()?;
    let filter: JobFilter = read_query(&request)?;
    let mut states = match &filter.state {
        Some(states) => input::list("state", states, JobState::VARIANTS)?,
        None => JobState::VARIANTS.to_vec(),
    };
    states.sort();
    states.dedup();
    let before = filter.cursor.map(|cursor| cursor.parse()).transpose();
    let before = before.map_err(|_| FieldError::new("cursor", "must be the next_cursor of an earlier page"))?;
    if filter.name.as_ref().is_some_and(|name| name.contains('\0')) {
        return Err(FieldError::new("name", "holds a NUL character").into());
    }
    let limit = input::page_size(filter.limit)?;
    let Some((vo, site)) = input::confine(filter.vo, scope.vo()).zip(input::confine(filter.site, scope.site())) else {
        return Ok(Json(JobPage { jobs: Vec::new(), next_cursor: None }));
    };
    let selection = Selection { states, vo, site, user: filter.user, name_prefix: filter.name, before, limit };
    let (jobs, next) = listing::page(&mut *app.database.get().await?, &selection).await?;
    Ok(Json(JobPage { jobs, next_cursor: next.map(|id| id.to_string()) }))
}

/// Get a job, or wait for its end
#[utoipa::path(tag = "Jobs", params(("id" = JobId, Path), JobWait), responses((status = 200, description = "The job", body = Job)))]
#[get("/v1/jobs/{id}")]
async fn get_job(app: Data<App>, caller: Caller, request: HttpRequest) -> Answer<Job> {
    let (scope, id) = (caller.scope()?, input::job_id(&request)?);
    let wait_s = read_query::<JobWait>(&request)?.wait_s.unwrap_or(0).min(LONGEST_WAIT_S);
    let deadline = Instant::now() + Duration::from_secs(wait_s.into());
    let mut watch = app.watchers.watch(id);
    loop {
        let job = jobs::find(&app, scope, id).await?;
        if job.state.is_final() || Instant::now() >= deadline || app.stopping.is_cancelled() {
            return Ok(Json(job));
        }
        tokio::select! {
            () = watch.changed() => {}
            () = sleep_until(deadline) => {}
            () = app.stopping.cancelled() => {}
        }
    }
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
