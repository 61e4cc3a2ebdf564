//! `/v1/attempts/{tag}`: how a site fetches the inputs of its open attempts, and hands in their results.

use actix_web::http::StatusCode;
use actix_web::web::{Data, Json, Payload};
use actix_web::{HttpRequest, HttpResponse, get, put};
use gridmoot_api::files::{Results, StoredInput};
use gridmoot_api::id::AttemptId;
use gridmoot_api::sync::MAX_BODY_BYTES;
use gridmoot_platform::http::{HttpError, read_json};

use super::{Answer, input};
use crate::app::App;
use crate::auth::{Caller, Scope};
use crate::files::upload::Owner;
use crate::files::{self, inputs};
use crate::jobs;
use crate::store::{blobs, results};

routes!(list_stored_inputs, get_stored_input, put_results);

/// An attempt that is closed, or another site's, is answered for as if it did not exist.
pub async fn open_attempt(app: &App, caller: &Caller, tag: &str) -> Result<(AttemptId, Owner), HttpError> {
    let site = caller.syncing_site()?;
    let unknown = || HttpError::not_found(format!("{site} has no open attempt {tag}"));
    let attempt = tag.parse().map_err(|_| unknown())?;
    let owner = results::owner_of_open(&mut *app.database.get().await?, attempt, site).await?;
    Ok((attempt, owner.ok_or_else(unknown)?))
}

/// List the stored files that an attempt needs
#[utoipa::path(
    tag = "Sites",
    params(("tag" = String, Path)),
    responses((status = 200, description = "The files", body = Vec<StoredInput>)),
)]
#[get("/v1/attempts/{tag}/inputs")]
async fn list_stored_inputs(app: Data<App>, caller: Caller, request: HttpRequest) -> Answer<Vec<StoredInput>> {
    let (attempt, _) = open_attempt(&app, &caller, request.match_info().query("tag")).await?;
    let job = jobs::find(&app, Scope::Everything, attempt.job).await?;
    Ok(Json(inputs::resolve(&app, &job).await?))
}

/// Download a stored file that an attempt needs
#[utoipa::path(
    tag = "Sites",
    params(("tag" = String, Path), ("key" = uuid::Uuid, Path)),
    responses((status = 200, description = "The bytes", content_type = "application/octet-stream")),
)]
#[get("/v1/attempts/{tag}/inputs/{key}")]
async fn get_stored_input(app: Data<App>, caller: Caller, request: HttpRequest) -> Result<HttpResponse, HttpError> {
    let (_, (vo, _)) = open_attempt(&app, &caller, request.match_info().query("tag")).await?;
    let object = blobs::by_key(&mut *app.database.get().await?, &vo, input::segment(&request, "key", "file")?).await?;
    files::serve(&app, &request, &vo, object.ok_or_else(|| HttpError::not_found("the file has expired"))?).await
}

/// Hand in an attempt's results
///
/// This comes after its kept files are uploaded, and before its end is reported. It is safe to repeat.
#[utoipa::path(
    tag = "Sites",
    params(("tag" = String, Path)),
    request_body = Results,
    responses((status = 204, description = "They are stored")),
)]
#[put("/v1/attempts/{tag}/results")]
async fn put_results(
    app: Data<App>,
    caller: Caller,
    request: HttpRequest,
    body: Payload,
) -> Result<HttpResponse, HttpError> {
    let (attempt, (vo, user)) = open_attempt(&app, &caller, request.match_info().query("tag")).await?;
    let results: Results = read_json(&request, body, MAX_BODY_BYTES).await?;
    results.validate()?;
    let mut db = app.database.get().await?;
    let kept = || results.files.iter().filter(|file| file.url.is_none());
    if kept().next().is_some() {
        let stored = blobs::find(&mut db, &vo, Some(&user), kept().map(|file| file.blob.sha256)).await?;
        if let Some(file) = kept().find(|file| stored.get(&file.blob.sha256).is_none_or(|it| it.size != file.blob.size))
        {
            return Err(HttpError::new(StatusCode::CONFLICT, format!("{} has not been uploaded", file.path)));
        }
    }
    results::insert(&mut db, attempt, &results).await?;
    Ok(HttpResponse::NoContent().finish())
}
