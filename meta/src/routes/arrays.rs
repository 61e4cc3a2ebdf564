//! The routes of jobs that are arrays.

use actix_web::web::{Data, Json};
use actix_web::{HttpRequest, HttpResponse, get, post};
use gridmoot_api::array::ElementFilter;
use gridmoot_api::id::JobId;
use gridmoot_api::job::{Job, JobPage};
use gridmoot_platform::http::{HttpError, read_query};

use super::{Answer, created, input};
use crate::app::App;
use crate::auth::Caller;
use crate::{arrays, jobs, store};

/// Bytes of descriptions in one page. Each element has a copy of its array's.
const PAGE_BYTES: i64 = 16 << 20;

routes!(list_elements, rerun_array);

/// List an array's elements, in order of index
///
/// An element is listed once it has been released to the pool. The array's `elements` counts all of them.
#[utoipa::path(
    tag = "Arrays",
    params(("id" = JobId, Path), ElementFilter),
    responses((status = 200, description = "One page", body = JobPage)),
)]
#[get("/v1/jobs/{id}/elements")]
async fn list_elements(app: Data<App>, caller: Caller, request: HttpRequest) -> Answer<JobPage> {
    Ok(Json(elements(&app, &caller, input::job_id(&request)?, read_query(&request)?).await?))
}

pub async fn elements(app: &App, caller: &Caller, id: JobId, filter: ElementFilter) -> Result<JobPage, HttpError> {
    let array = arrays::find(app, caller.owner_scope()?, id).await?;
    let (states, after) = (input::states(filter.state.as_deref())?, input::cursor(filter.cursor)?.unwrap_or(array.id));
    let fitting = PAGE_BYTES / gridmoot_platform::database::json(&array.spec).len() as i64;
    let limit = i64::from(input::page_size(filter.limit)?).min(fitting.max(1));
    let mut db = app.database.get().await?;
    let mut ids = store::arrays::elements(&mut db, array.id, after, &states, limit + 1).await?;
    let has_more = ids.len() > limit as usize;
    ids.truncate(limit as usize);
    let jobs = store::jobs::get_many(&mut db, &ids).await?.into_iter().rev().filter(|job| states.contains(&job.state));
    Ok(JobPage { jobs: jobs.collect(), next_cursor: ids.last().filter(|_| has_more).map(ToString::to_string) })
}

/// Run again the elements that did not succeed
///
/// The array must have ended. The answer is a new array, in which the elements keep their indices.
#[utoipa::path(
    tag = "Arrays",
    params(
        ("id" = JobId, Path),
        ("Idempotency-Key" = Option<String>, Header, description = "A repeat with this key returns the first new array"),
    ),
    responses((status = 201, description = "The new array", body = Job)),
)]
#[post("/v1/jobs/{id}/rerun")]
async fn rerun_array(app: Data<App>, caller: Caller, request: HttpRequest) -> Result<HttpResponse, HttpError> {
    caller.member()?;
    let array = arrays::find(&app, caller.owner_scope()?, input::job_id(&request)?).await?;
    caller.owns(&array.vo, &array.user)?;
    arrays::check_has_failed(&format!("array {}", array.id), array.state)?;
    let draft = jobs::draft(&caller, arrays::remainder(&app, array).await?, input::idempotency_key(&request)?)?;
    let job = jobs::submit(&app, draft).await?;
    Ok(created(format!("/v1/jobs/{}", job.id), &job))
}
