//! Reads request bodies, within limits on each and on all of them together.

use std::time::Duration;

use actix_web::HttpRequest;
use actix_web::http::{StatusCode, header};
use actix_web::web::{Bytes, BytesMut, Payload};
use futures_util::TryStreamExt;
use serde::de::DeserializeOwned;

use super::HttpError;
use super::room::{Claim, FREE_BYTES, hold};

const BODY_TIMEOUT: Duration = Duration::from_secs(60);
/// Once parsed, a body may take this many times its route's limit.
const MOST_GROWTH: usize = 16;

/// Reads a whole body, and holds room for what is parsed from it until the handler returns. One that declares more
/// than `limit` bytes is refused unread.
pub async fn read_body(request: &HttpRequest, body: Payload, limit: usize) -> Result<Bytes, HttpError> {
    if declared_length(request).is_some_and(|length| length > limit) {
        return Err(too_large(limit));
    }
    let (bytes, claim) = tokio::time::timeout(BODY_TIMEOUT, gather(request, body, limit))
        .await
        .map_err(|_| HttpError::new(StatusCode::REQUEST_TIMEOUT, "the body came too slowly"))??;
    if let Some(mut claim) = claim {
        let size = parsed_size(&bytes);
        if size > MOST_GROWTH * limit {
            return Err(HttpError::new(StatusCode::PAYLOAD_TOO_LARGE, "the body holds too many values"));
        }
        let turn = claim.reserve(size).await?;
        hold(request, (claim, turn));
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

/// Whether the request's body may need room.
pub(super) fn may_be_large(request: &HttpRequest) -> bool {
    declared_length(request).map_or_else(|| !request.method().is_safe(), |length| length > FREE_BYTES)
}

fn declared_length(request: &HttpRequest) -> Option<usize> {
    request.headers().get(header::CONTENT_LENGTH)?.to_str().ok()?.parse().ok()
}

/// Takes room as bytes arrive, so a client that declares much and sends little holds little.
async fn gather(request: &HttpRequest, mut body: Payload, limit: usize) -> Result<(Bytes, Option<Claim>), HttpError> {
    let unreadable = |error| HttpError::new(StatusCode::BAD_REQUEST, format!("the body could not be read: {error}"));
    let (mut bytes, mut claim) = (BytesMut::new(), None);
    while let Some(chunk) = body.try_next().await.map_err(unreadable)? {
        let length = bytes.len() + chunk.len();
        if length > limit {
            return Err(too_large(limit));
        }
        if length > FREE_BYTES {
            claim.get_or_insert_with(|| Claim::new(request)).resize(length)?;
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok((bytes.freeze(), claim))
}

/// Roughly the memory that `json` takes while it is parsed, stored and answered. The three bytes of `{},` can become
/// a structure of hundreds, so its length alone says little.
fn parsed_size(json: &[u8]) -> usize {
    const COPIES: usize = 5;
    const OBJECT_BYTES: usize = 384;
    const VALUE_BYTES: usize = 48;
    let (mut size, mut in_string, mut escaped) = (COPIES * json.len(), false, false);
    for byte in json {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => in_string = !in_string,
            _ if in_string => {}
            b'{' => size += OBJECT_BYTES,
            b'[' | b',' => size += VALUE_BYTES,
            _ => {}
        }
    }
    size
}

fn too_large(limit: usize) -> HttpError {
    HttpError::new(StatusCode::PAYLOAD_TOO_LARGE, format!("the body is over the limit of {limit} bytes"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn punctuation_counts_only_outside_strings() {
        assert_eq!(parsed_size(br#"["{,\"[,\\",{}]"#), parsed_size(br#"["abcdefgh",{}]"#));
        assert!(parsed_size(b"[{},{}]") > 100 * 7);
    }
}
