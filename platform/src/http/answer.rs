//! Keeps a large or streamed answer in the room until its client has read it.

use std::error::Error;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use actix_web::HttpRequest;
use actix_web::body::{BodySize, BoxBody, MessageBody};
use actix_web::dev::ServiceResponse;
use actix_web::http::StatusCode;
use actix_web::web::Bytes;

use super::room::{Claim, FREE_BYTES};

/// The server copies what it is given into a buffer that is not counted, so it is given little at a time.
const PIECE_BYTES: usize = 32 << 10;

/// Without room, a whole answer becomes a 503, and a stream breaks off. News of something created is always sent.
pub(super) fn metered(response: ServiceResponse) -> ServiceResponse {
    if matches!(response.response().body().size(), BodySize::None | BodySize::Sized(0..=SMALL)) {
        return response;
    }
    let (request, response) = response.into_parts();
    let (head, body) = response.into_parts();
    let (size, mut claim) = (body.size(), Claim::new(&request));
    let (chunk, rest) = body.try_into_bytes().map_or_else(|stream| (Bytes::new(), stream), |all| (all, ().boxed()));
    if head.status() == StatusCode::CREATED {
        claim.force(chunk.len());
    } else if let Err(error) = claim.resize(chunk.len()) {
        return ServiceResponse::from_err(error, request);
    }
    let body = Metered { size, chunk, rest, claim, _request: request.clone() };
    ServiceResponse::new(request, head.set_body(body.boxed()))
}

const SMALL: u64 = FREE_BYTES as u64;

struct Metered {
    size: BodySize,
    chunk: Bytes,
    rest: BoxBody,
    claim: Claim,
    /// It counts as under way for as long as this is kept.
    _request: HttpRequest,
}

impl MessageBody for Metered {
    type Error = Box<dyn Error>;

    fn size(&self) -> BodySize {
        self.size
    }

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<Bytes, Self::Error>>> {
        while self.chunk.is_empty() {
            self.chunk = Bytes::new();
            self.claim.force(0);
            let Some(chunk) = ready!(Pin::new(&mut self.rest).poll_next(context)?) else { return Poll::Ready(None) };
            self.claim.resize(chunk.len())?;
            self.chunk = chunk;
        }
        let length = self.chunk.len().min(PIECE_BYTES);
        Poll::Ready(Some(Ok(self.chunk.split_to(length))))
    }
}
