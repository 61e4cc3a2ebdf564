//! Reads the parts of a request, so that a bad one is refused by name.

use std::fmt::Display;
use std::str::FromStr;

use actix_web::HttpRequest;
use actix_web::web::Payload;
use gridmoot_api::limits;
use gridmoot_api::problem::FieldError;
use gridmoot_platform::http::{HttpError, read_json};
use serde::de::DeserializeOwned;

const SMALL_BODY_BYTES: usize = 16 << 10;
const DEFAULT_PAGE: u32 = 100;

/// One segment of the path. Text that cannot name anything names nothing that exists, so it gets a 404.
pub fn segment<T: FromStr>(request: &HttpRequest, name: &str, kind: &str) -> Result<T, HttpError> {
    let text = request.match_info().query(name);
    text.parse().map_err(|_| HttpError::not_found(format!("there is no {kind} {text}")))
}

pub fn job_id(request: &HttpRequest) -> Result<gridmoot_api::id::JobId, HttpError> {
    segment(request, "id", "job")
}

/// A body that is not a job.
pub async fn small_body<T: DeserializeOwned>(request: &HttpRequest, body: Payload) -> Result<T, HttpError> {
    read_json(request, body, SMALL_BODY_BYTES).await
}

/// A query parameter that holds values with commas between them.
pub fn list<T: FromStr>(field: &str, text: &str, choices: &[impl Display]) -> Result<Vec<T>, FieldError> {
    let unknown = |word: &str| {
        let choices: Vec<_> = choices.iter().map(ToString::to_string).collect();
        FieldError::new(field, format!("{word:?} is not one of {}", choices.join(", ")))
    };
    text.split(',').map(str::trim).map(|word| word.parse().map_err(|_| unknown(word))).collect()
}

/// The `limit` of a list.
pub fn page_size(limit: Option<u32>) -> Result<u32, FieldError> {
    match limit.unwrap_or(DEFAULT_PAGE) {
        limit @ 1..=limits::PAGE_JOBS => Ok(limit),
        limit => Err(FieldError::new("limit", format!("must be from 1 to {}, not {limit}", limits::PAGE_JOBS))),
    }
}

/// Combines what a filter asks for with what the caller is confined to. `None` means that nothing can match.
pub fn confine<T: Clone + PartialEq>(asked: Option<T>, confined_to: Option<&T>) -> Option<Option<T>> {
    match (asked, confined_to) {
        (Some(asked), Some(own)) if asked != *own => None,
        (asked, own) => Some(asked.or(own.cloned())),
    }
}
