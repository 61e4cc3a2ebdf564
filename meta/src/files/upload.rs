//! Takes files in, within their VO's quota.

use std::collections::BTreeSet;

use actix_web::http::StatusCode;
use actix_web::web::Payload;
use bytesize::ByteSize;
use futures_util::TryStreamExt;
use gridmoot_api::files::Blob;
use gridmoot_api::files::transfer::TransferError;
use gridmoot_api::name::{UserName, VoName};
use gridmoot_api::spec::files::Digest;
use gridmoot_platform::http::HttpError;
use gridmoot_platform::objects::{self, WriteError};
use uuid::Uuid;

use super::{object_path, retention};
use crate::app::App;
use crate::store::Connection;
use crate::store::blobs::{self, Object};

pub type Owner = (VoName, UserName);

/// Those of `wanted` that the VO lacks, provided that they would fit.
pub async fn missing(app: &App, (vo, user): &Owner, wanted: Vec<Blob>) -> Result<Vec<Blob>, HttpError> {
    let mut db = app.database.get().await?;
    let stored = blobs::find(&mut db, vo, Some(user), wanted.iter().map(|blob| blob.sha256)).await?;
    let missing: BTreeSet<Blob> = wanted.into_iter().filter(|blob| !stored.contains_key(&blob.sha256)).collect();
    let bytes = missing.iter().map(|blob| blob.size).fold(0, u64::saturating_add);
    if !missing.is_empty()
        && blobs::used_bytes(&mut db, vo).await?.saturating_add(bytes) > app.config.files.quota_of(vo)
    {
        return Err(over_quota(app, &mut db, vo, bytes).await);
    }
    Ok(missing.into_iter().collect())
}

async fn over_quota(app: &App, db: &mut Connection, vo: &VoName, bytes: u64) -> HttpError {
    let used = match blobs::used_bytes(db, vo).await {
        Ok(used) => ByteSize(used),
        Err(error) => return error.into(),
    };
    let (quota, bytes) = (ByteSize(app.config.files.quota_of(vo)), ByteSize(bytes));
    let detail =
        format!("{vo} uses {used} of its quota of {quota}, and has no room for {bytes} more; see `gridmoot storage`");
    HttpError::new(StatusCode::PAYLOAD_TOO_LARGE, detail)
}

/// Stores a body of `size` bytes. It cleans up after a client that goes away, so it must be run to its end.
pub async fn receive(
    app: &App,
    owner: &Owner,
    size: u64,
    expected: Option<Digest>,
    body: Payload,
) -> Result<Blob, HttpError> {
    let ((vo, user), key) = (owner, Uuid::new_v4());
    let mut db = app.database.get().await?;
    if !blobs::reserve(&mut db, (vo, user), Object { key, size }, app.config.files.quota_of(vo)).await? {
        return Err(over_quota(app, &mut db, vo, size).await);
    }
    drop(db);
    let accept = |blob: Blob| match expected {
        _ if blob.size != size => Err(TransferError::lasting(format!("it ended after {} of {size} bytes", blob.size))),
        Some(expected) => blob.check(expected),
        None => Ok(blob),
    };
    let (target, content) = ((&app.files.objects, &object_path(vo, key)), body.map_err(TransferError::lasting));
    let written = objects::write(target, size, content, accept).await.map_err(|error| match error {
        WriteError::Content(error) => {
            HttpError::new(StatusCode::BAD_REQUEST, format!("the upload is damaged: {error}"))
        }
        WriteError::Storage(cause) => HttpError::unavailable(format!("cannot store a file: {cause}")),
    });
    if let Ok(blob) = written {
        let mut db = app.database.get().await?;
        if blobs::complete(&mut db, key, blob.sha256).await? {
            return Ok(blob);
        }
        blobs::find(&mut db, vo, Some(user), [blob.sha256].into_iter()).await?;
    }
    if let Err(error) = retention::discard(app, vo, &[key]).await {
        tracing::warn!("an unused upload stays for a day: {error:#}");
    }
    written
}
