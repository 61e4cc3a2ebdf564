//! What supervisors, load balancers and Prometheus ask.

use actix_web::web::{Data, Json};
use actix_web::{HttpResponse, get};
use gridmoot_platform::http::HttpError;
use gridmoot_platform::telemetry;
use serde::Serialize;
use utoipa::ToSchema;

use super::Answer;
use crate::app::App;
use crate::auth::Caller;
use crate::engine::Route;
use crate::engine::calls::Rejection;

routes!(liveness, readiness, metrics);

#[derive(Serialize, ToSchema)]
struct Liveness {
    status: &'static str,
    version: &'static str,
}

#[derive(Serialize, ToSchema)]
struct Readiness {
    /// Whether this is the process that decides.
    deciding: bool,
}

/// Say that the process is alive
#[utoipa::path(tag = "Service", security(()), responses((status = 200, description = "It is", body = Liveness)))]
#[get("/healthz")]
async fn liveness() -> Json<Liveness> {
    Json(Liveness { status: "ok", version: env!("CARGO_PKG_VERSION") })
}

/// Say whether the process can take requests
///
/// It can if it reaches PostgreSQL and some process decides. If not, the answer is a 503.
#[utoipa::path(tag = "Service", security(()), responses((status = 200, description = "It can", body = Readiness)))]
#[get("/readyz")]
async fn readiness(app: Data<App>) -> Answer<Readiness> {
    match app.engine.route() {
        route if route.is_open() && !app.stopping.is_cancelled() => {
            Ok(Json(Readiness { deciding: matches!(route, Route::Local(_)) }))
        }
        _ => Err(Rejection::Interrupted.into()),
    }
}

/// Read metrics, in Prometheus's format
#[utoipa::path(tag = "Service", responses((status = 200, description = "The metrics", content_type = "text/plain")))]
#[get("/metrics")]
async fn metrics(caller: Caller) -> Result<HttpResponse, HttpError> {
    caller.reads_metrics()?;
    let text = telemetry::prometheus_text().map_err(HttpError::internal)?;
    Ok(HttpResponse::Ok().content_type(telemetry::PROMETHEUS_MEDIA_TYPE).body(text))
}
