//! Why a job waits or went where it did, and what would become of one.

use std::sync::Arc;

use actix_web::web::{Data, Json, Payload};
use actix_web::{HttpRequest, get, post};
use gridmoot_api::explain::{Explanation, Standing};
use gridmoot_api::id::JobId;
use gridmoot_api::job::{Attempt, AttemptList};
use gridmoot_api::limits;
use gridmoot_api::spec::JobSpec;
use gridmoot_platform::http::{HttpError, read_json};

use super::{Answer, input};
use crate::app::App;
use crate::auth::Caller;
use crate::engine::calls::{DryRun, Explain};
use crate::{jobs, store};

routes!(explain_job, list_attempts, dry_run);

/// Explain a job
#[utoipa::path(
    tag = "Jobs",
    params(("id" = JobId, Path)),
    responses((status = 200, description = "Its prospects, overall and site by site", body = Explanation)),
)]
#[get("/v1/jobs/{id}/explain")]
async fn explain_job(app: Data<App>, caller: Caller, request: HttpRequest) -> Answer<Explanation> {
    Ok(Json(explanation(&app, &caller, input::job_id(&request)?).await?))
}

pub async fn explanation(app: &App, caller: &Caller, id: JobId) -> Result<Explanation, HttpError> {
    let scope = caller.owner_scope()?;
    if !jobs::find(app, scope, id).await?.state.is_final()
        && let Some(explanation) = app.engine.call(Explain(id)).await?
    {
        return Ok(explanation);
    }
    let job = jobs::find(app, scope, id).await?;
    let last = store::attempts::of_job(&mut *app.database.get().await?, id).await?.pop();
    let standing = match (job.elements, last.filter(|_| job.started_at.is_some())) {
        (Some(elements), _) => Standing::Array { elements },
        (_, Some(last)) => Standing::Ran { site: last.site, placement: last.placement },
        _ => Standing::NeverRan { ending: job.message.unwrap_or_else(|| job.state.to_string()) },
    };
    Ok(Explanation {
        message: standing.to_string(),
        standing,
        expected_start: job.started_at.map(|at| at.timestamp()),
        expected_finish: job.ended_at.map(|at| at.timestamp()),
        run_range_s: None,
        wait_bound_s: None,
        sites: Vec::new(),
    })
}

/// List the sites that a job has been offered to
#[utoipa::path(
    tag = "Jobs",
    params(("id" = JobId, Path)),
    responses((status = 200, description = "Its attempts", body = AttemptList)),
)]
#[get("/v1/jobs/{id}/attempts")]
async fn list_attempts(app: Data<App>, caller: Caller, request: HttpRequest) -> Answer<AttemptList> {
    Ok(Json(AttemptList { attempts: attempts(&app, &caller, input::job_id(&request)?).await? }))
}

pub async fn attempts(app: &App, caller: &Caller, id: JobId) -> Result<Vec<Attempt>, HttpError> {
    let job = jobs::find(app, caller.owner_scope()?, id).await?;
    let stored = store::attempts::of_job(&mut *app.database.get().await?, job.id).await?;
    let attempts = stored.into_iter().map(|attempt| Attempt {
        number: attempt.id.number,
        site: attempt.site,
        placement: attempt.placement,
        predicted_run_s: attempt.terms.predicted_run_s,
        offered_at: attempt.offered_at,
        started_at: attempt.started_at,
        closed_at: attempt.closed_at,
        outcome: attempt.outcome,
    });
    Ok(attempts.collect())
}

/// Explain a job without submitting it
#[utoipa::path(
    tag = "Jobs",
    request_body = JobSpec,
    responses((status = 200, description = "Its prospects, overall and site by site", body = Explanation)),
)]
#[post("/v1/dry-run")]
async fn dry_run(app: Data<App>, caller: Caller, request: HttpRequest, body: Payload) -> Answer<Explanation> {
    caller.member()?;
    let job = jobs::draft(&caller, read_json(&request, body, limits::JOB_BYTES).await?, None)?;
    Ok(Json(app.engine.call(DryRun(Arc::new(job))).await?))
}
