//! Reads request bodies, within limits on each and on all of them together.

use std::time::Duration;

use actix_web::http::{StatusCode, header};
use actix_web::web::{Bytes, BytesMut, Payload};
use actix_web::{HttpMessage, HttpRequest};
use futures_util::TryStreamExt;
use serde::de::DeserializeOwned;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::HttpError;

const BODY_TIMEOUT: Duration = Duration::from_secs(60);
/// Each body may have this much whatever the others hold, so that large requests cannot shut usual ones out.
const FREE_BYTES: usize = 16 << 10;

/// One permit for each further byte, over all the requests that the process has in hand.
static ROOM: Semaphore = Semaphore::const_new(128 << 20);

/// Reads a whole body. One that declares more than `limit` bytes is refused unread.
pub async fn read_body(request: &HttpRequest, body: Payload, limit: usize) -> Result<Bytes, HttpError> {
    let declared = request.headers().get(header::CONTENT_LENGTH).and_then(|value| value.to_str().ok()?.parse().ok());
    if declared.is_some_and(|length: usize| length > limit) {
        return Err(too_large(limit));
    }
    let (bytes, room) = tokio::time::timeout(BODY_TIMEOUT, gather(body, limit, &ROOM))
        .await
        .map_err(|_| HttpError::new(StatusCode::REQUEST_TIMEOUT, "the body came too slowly"))??;
    // What is parsed from the body lives until the answer, so the room is held as long as the request is.
    if let Some(room) = room {
        request.extensions_mut().insert(room);
    }
    Ok(bytes)
}

/// Reads a JSON body, whatever type it declares. An error names the field at fault.
pub async fn read_json<T: DeserializeOwned>(
    request: &HttpRequest,
    body: Payload,
    limit: usize,
) -> Result<T, HttpError> {
    Ok(gridmoot_api::json::parse(&read_body(request, body, limit).await?)?)
}

/// Takes room as bytes arrive, so a client that declares much and sends little holds little.
async fn gather(
    mut body: Payload,
    limit: usize,
    room: &Semaphore,
) -> Result<(Bytes, Option<SemaphorePermit<'_>>), HttpError> {
    let unreadable = |error| HttpError::new(StatusCode::BAD_REQUEST, format!("the body could not be read: {error}"));
    let (mut bytes, mut held) = (BytesMut::new(), None::<SemaphorePermit>);
    while let Some(chunk) = body.try_next().await.map_err(unreadable)? {
        let length = bytes.len() + chunk.len();
        if length > limit {
            return Err(too_large(limit));
        }
        if length > FREE_BYTES {
            let more = room.try_acquire_many(chunk.len().min(length - FREE_BYTES) as u32).map_err(|_| {
                HttpError::new(StatusCode::SERVICE_UNAVAILABLE, "too many large requests are under way; try again")
            })?;
            match &mut held {
                Some(held) => held.merge(more),
                None => held = Some(more),
            }
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok((bytes.freeze(), held))
}

fn too_large(limit: usize) -> HttpError {
    HttpError::new(StatusCode::PAYLOAD_TOO_LARGE, format!("the body is over the limit of {limit} bytes"))
}

#[cfg(test)]
mod tests {
    use actix_web::test::TestRequest;
    use actix_web::{FromRequest, ResponseError};

    use super::*;

    #[tokio::test]
    async fn large_bodies_share_the_room_and_small_ones_need_none() {
        let room = Semaphore::new(100);
        let read = async |length| {
            let (request, mut body) = TestRequest::default().set_payload(vec![0; length]).to_http_parts();
            let body = Payload::from_request(&request, &mut body).await.unwrap();
            gather(body, 2 * FREE_BYTES, &room).await.map_err(|error| error.status_code().as_u16())
        };
        let first = read(FREE_BYTES + 100).await.unwrap();
        assert_eq!(read(FREE_BYTES + 1).await.unwrap_err(), 503);
        assert_eq!(read(FREE_BYTES).await.unwrap().0.len(), FREE_BYTES);
        drop(first);
        assert!(read(FREE_BYTES + 1).await.is_ok());
        assert_eq!(read(2 * FREE_BYTES + 1).await.unwrap_err(), 413);
    }
}
