//! `/v1/blobs`, `/v1/storage` and `/v1/jobs/{id}/outputs`

use std::time::Duration;

use actix_web::http::StatusCode;
use actix_web::http::header::{ContentLength, Header};
use actix_web::web::{Data, Json, Path, Payload};
use actix_web::{HttpRequest, HttpResponse, get, post};
use gridmoot_api::files::{Blob, BlobList, Prune, Results, StorageUse, UploadQuery};
use gridmoot_api::id::{AttemptId, JobId};
use gridmoot_api::limits;
use gridmoot_api::name::VoName;
use gridmoot_api::problem::FieldError;
use gridmoot_platform::http::{HttpError, read_json, read_query};

use super::{Answer, input, staging};
use crate::app::App;
use crate::auth::Caller;
use crate::files::upload::{self, Owner};
use crate::files::{self, retention};
use crate::jobs;
use crate::store::{blobs, results};

/// Room for as many as one job may have.
const BLOB_LIST_BYTES: usize = 200 * limits::FILES;

routes!(upload_blob, find_missing_blobs, list_outputs, get_output, get_storage, prune_storage);

/// A member uploads for themselves, and a site for the owner of one of its attempts.
async fn uploader(app: &App, caller: &Caller, query: &UploadQuery) -> Result<Owner, HttpError> {
    match &query.attempt {
        Some(tag) => Ok(staging::open_attempt(app, caller, tag).await?.1),
        None => caller.member().map(|(vo, user)| (vo.clone(), user.clone())),
    }
}

/// Upload a file
///
/// The body is the file, with a `Content-Length`. Jobs of the VO can then name its `sha256` as an input's `blob`.
#[utoipa::path(
    tag = "Files",
    params(UploadQuery),
    request_body(content_type = "application/octet-stream"),
    responses((status = 200, description = "The file is stored", body = Blob)),
)]
#[post("/v1/blobs")]
async fn upload_blob(app: Data<App>, caller: Caller, request: HttpRequest, body: Payload) -> Answer<Blob> {
    let query: UploadQuery = read_query(&request)?;
    let owner = uploader(&app, &caller, &query).await?;
    let size = ContentLength::parse(&request).map_err(|_| FieldError::new("Content-Length", "is needed"))?.0 as u64;
    let task = actix_web::rt::spawn(async move { upload::receive(&app, &owner, size, query.sha256, body).await });
    Ok(Json(task.await.map_err(HttpError::internal)??))
}

/// Ask which files have yet to be uploaded
///
/// It gets a 413 if they would not fit in the VO's quota.
#[utoipa::path(
    tag = "Files",
    request_body = BlobList,
    responses((status = 200, description = "Those that the VO lacks", body = BlobList)),
)]
#[post("/v1/blobs/missing")]
async fn find_missing_blobs(app: Data<App>, caller: Caller, request: HttpRequest, body: Payload) -> Answer<BlobList> {
    let owner = uploader(&app, &caller, &read_query(&request)?).await?;
    let BlobList { blobs } = read_json(&request, body, BLOB_LIST_BYTES).await?;
    Ok(Json(BlobList { blobs: upload::missing(&app, &owner, blobs).await? }))
}

async fn latest_attempt(app: &App, caller: &Caller, request: &HttpRequest) -> Result<(VoName, AttemptId), HttpError> {
    let job = jobs::find(app, caller.owner_scope()?, input::job_id(request)?).await?;
    Ok((job.vo, AttemptId { job: job.id, number: job.attempts }))
}

/// List a job's output files, and how each of its steps went
///
/// They are those of its latest attempt, once that has ended.
#[utoipa::path(
    tag = "Files",
    params(("id" = JobId, Path)),
    responses((status = 200, description = "What it left", body = Results)),
)]
#[get("/v1/jobs/{id}/outputs")]
async fn list_outputs(app: Data<App>, caller: Caller, request: HttpRequest) -> Answer<Results> {
    Ok(Json(outputs(&app, &caller, &request).await?))
}

pub async fn outputs(app: &App, caller: &Caller, request: &HttpRequest) -> Result<Results, HttpError> {
    let (_, attempt) = latest_attempt(app, caller, request).await?;
    Ok(results::get(&mut *app.database.get().await?, attempt).await?)
}

/// Download a kept output
///
/// One `Range` is honoured. A file that has expired gets a 410.
#[utoipa::path(
    tag = "Files",
    path = "/v1/jobs/{id}/outputs/{path}",
    params(("id" = JobId, Path), ("path" = String, Path)),
    responses((status = 200, description = "The bytes", content_type = "application/octet-stream")),
)]
#[get("/v1/jobs/{id}/outputs/{path:.+}")]
async fn get_output(
    app: Data<App>,
    caller: Caller,
    request: HttpRequest,
    route: Path<(String, String)>,
) -> Result<HttpResponse, HttpError> {
    download(app, caller, request, route).await
}

pub async fn download(
    app: Data<App>,
    caller: Caller,
    request: HttpRequest,
    route: Path<(String, String)>,
) -> Result<HttpResponse, HttpError> {
    let ((vo, attempt), path) = (latest_attempt(&app, &caller, &request).await?, &route.1);
    let mut db = app.database.get().await?;
    let file = if path.contains('\0') { None } else { results::kept_file(&mut db, attempt, path).await? };
    let file = file.ok_or_else(|| HttpError::not_found(format!("the job has kept no file {path}")))?;
    let object = blobs::find(&mut db, &vo, None, [file.blob.sha256].into_iter()).await?.into_values().next();
    drop(db);
    let object = object.ok_or_else(|| HttpError::new(StatusCode::GONE, "the file has expired, or been pruned"))?;
    files::serve(&app, &request, &vo, object).await
}

async fn storage_use(app: &App, vo: &VoName) -> Answer<StorageUse> {
    let (used_bytes, config) = (blobs::used_bytes(&mut *app.database.get().await?, vo).await?, &app.config.files);
    Ok(Json(StorageUse { used_bytes, quota_bytes: config.quota_of(vo), keep_s: config.keep.as_secs() }))
}

/// See how much of its quota your VO uses
#[utoipa::path(tag = "Files", responses((status = 200, description = "The VO's use", body = StorageUse)))]
#[get("/v1/storage")]
async fn get_storage(app: Data<App>, caller: Caller) -> Answer<StorageUse> {
    storage_use(&app, caller.member()?.0).await
}

/// Delete your uploads and outputs early
#[utoipa::path(
    tag = "Files",
    request_body = Prune,
    responses((status = 200, description = "The VO's use afterwards", body = StorageUse)),
)]
#[post("/v1/storage/prune")]
async fn prune_storage(app: Data<App>, caller: Caller, request: HttpRequest, body: Payload) -> Answer<StorageUse> {
    let (vo, user) = caller.member()?;
    let Prune { unused_for_s } = input::small_body(&request, body).await?;
    let pruned = retention::prune(&app, vo, Some(user), Duration::from_secs(unused_for_s.into())).await;
    pruned.map_err(HttpError::unavailable)?;
    storage_use(&app, vo).await
}
