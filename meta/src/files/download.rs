//! Sends a stored file, or a range of it.

use std::io::{Seek, SeekFrom};

use actix_web::body::SizedStream;
use actix_web::http::StatusCode;
use actix_web::http::header::{self, ContentRange, ContentRangeSpec, Header, Range};
use actix_web::{HttpRequest, HttpResponse};
use gridmoot_api::files::transfer::CHUNK_BYTES;
use gridmoot_api::name::VoName;
use gridmoot_platform::http::HttpError;
use object_store::{GetOptions, GetResultPayload};
use tokio::io::AsyncReadExt;
use tokio_util::io::ReaderStream;

use super::object_path;
use crate::app::App;
use crate::store::blobs::Object;

pub async fn serve(
    app: &App,
    request: &HttpRequest,
    vo: &VoName,
    Object { key, size }: Object,
) -> Result<HttpResponse, HttpError> {
    let mut response = HttpResponse::Ok();
    // A job chooses these bytes, so no browser may take them for a page.
    response
        .content_type("application/octet-stream")
        .insert_header((header::CONTENT_SECURITY_POLICY, "sandbox; default-src 'none'"))
        .insert_header((header::ACCEPT_RANGES, "bytes"));
    let mut options = GetOptions::default();
    if let Ok(Range::Bytes(ranges)) = Range::parse(request)
        && let [range] = &ranges[..]
    {
        let outside = || HttpError::new(StatusCode::RANGE_NOT_SATISFIABLE, format!("the file has {size} bytes"));
        let (first, last) = range.to_satisfiable_range(size).ok_or_else(outside)?;
        let part = ContentRangeSpec::Bytes { range: Some((first, last)), instance_length: Some(size) };
        response.status(StatusCode::PARTIAL_CONTENT).insert_header(ContentRange(part));
        options.range = Some((first..last + 1).into());
    }
    let object = app.files.objects.get_opts(&object_path(vo, key), options).await.map_err(|error| match error {
        object_store::Error::NotFound { .. } => HttpError::new(
            StatusCode::GONE,
            "the file is missing from this meta-broker's storage, which all meta-brokers of a federation must share",
        ),
        error => HttpError::unavailable(error),
    })?;
    let length = object.range.end - object.range.start;
    Ok(match object.payload {
        GetResultPayload::Stream(chunks) => response.body(SizedStream::new(length, chunks)),
        // object_store would read it 8 KiB at a time, with a hand-over between threads for each.
        GetResultPayload::File(mut file, _) => {
            file.seek(SeekFrom::Start(object.range.start)).map_err(HttpError::unavailable)?;
            let part = tokio::fs::File::from_std(file).take(length);
            response.body(SizedStream::new(length, ReaderStream::with_capacity(part, CHUNK_BYTES)))
        }
    })
}
