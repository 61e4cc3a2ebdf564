//! `/v1/sync`

use std::sync::Arc;

use actix_web::http::StatusCode;
use actix_web::web::{Data, Json, Payload};
use actix_web::{HttpRequest, post};
use gridmoot_api::problem::FieldError;
use gridmoot_api::sync::{MAX_BODY_BYTES, MAX_LOG_BYTES, MAX_MESSAGES, SyncRequest, SyncResponse, VERSIONS, Versions};
use gridmoot_platform::http::{HttpError, read_body, release};
use serde::Deserialize;

use super::Answer;
use crate::app::App;
use crate::auth::Caller;
use crate::engine::calls::Exchange;
use crate::store;

routes!(sync);

/// Exchange a site's news for its orders
///
/// A long poll, for site brokers and peers. Every part of it is safe to repeat.
#[utoipa::path(
    tag = "Sites",
    request_body = SyncRequest,
    responses((status = 200, description = "The orders", body = SyncResponse)),
)]
#[post("/v1/sync")]
pub async fn sync(app: Data<App>, caller: Caller, request: HttpRequest, body: Payload) -> Answer<SyncResponse> {
    let site = caller.syncing_site()?;
    let (mut call, version) = parse(&read_body(&request, body, MAX_BODY_BYTES).await?)?;
    if call.site != *site {
        let other = FieldError::new("site", format!("the token is for {site}, not {}", call.site));
        return Err(HttpError::field(StatusCode::FORBIDDEN, other));
    }
    check_limits(&call)?;
    if !call.logs.is_empty() {
        store::logs::append(&mut *app.database.get().await?, site, &call.logs).await?;
        call.logs.iter_mut().for_each(|chunk| chunk.bytes = Vec::new());
    }
    release(&request);
    let response = app.unless_stopping(app.engine.call(Exchange(Arc::new(call)))).await??;
    // The token may have been revoked while the call was held.
    crate::auth::verify(&app, &request).await?;
    Ok(Json(SyncResponse { version, ..response }))
}

/// A call in a version that is not spoken here may not even parse, and is then refused for its version.
fn parse(body: &[u8]) -> Result<(SyncRequest, u32), FieldError> {
    #[derive(Deserialize)]
    struct Greeting {
        versions: Versions,
    }
    let agree = |theirs: Versions| {
        let Versions { oldest, newest } = VERSIONS;
        let cause = || {
            format!("the caller speaks {} to {}, the meta-broker {oldest} to {newest}", theirs.oldest, theirs.newest)
        };
        VERSIONS.agree(theirs).ok_or_else(|| FieldError::new("versions", cause()))
    };
    match gridmoot_api::json::parse::<SyncRequest>(body) {
        Ok(call) => agree(call.versions).map(|version| (call, version)),
        Err(error) => {
            let greeting = serde_json::from_slice::<Greeting>(body).ok();
            Err(greeting.and_then(|greeting| agree(greeting.versions).err()).unwrap_or(error))
        }
    }
}

fn check_limits(call: &SyncRequest) -> Result<(), FieldError> {
    if call.events.len() > MAX_MESSAGES {
        return Err(FieldError::new("events", format!("has more than {MAX_MESSAGES} entries")));
    }
    if !call.events.is_sorted_by(|one, next| one.number.checked_add(1) == Some(next.number)) {
        return Err(FieldError::new("events", "must be in order, without gaps"));
    }
    if call.events.last().is_some_and(|event| i64::try_from(event.number).is_err()) {
        return Err(FieldError::new("events", "has a number that is too large"));
    }
    if call.logs.iter().map(|chunk| chunk.bytes.len()).sum::<usize>() > MAX_LOG_BYTES {
        return Err(FieldError::new("logs", format!("has more than {MAX_LOG_BYTES} bytes")));
    }
    Ok(())
}
