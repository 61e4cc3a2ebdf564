//! Reads the parts of a request, so that a bad one is refused by name.

use std::fmt::Display;
use std::str::FromStr;

use actix_web::HttpRequest;
use actix_web::web::Payload;
use gridmoot_api::id::JobId;
use gridmoot_api::job::JobState;
use gridmoot_api::limits;
use gridmoot_api::problem::FieldError;
pub use gridmoot_platform::http::segment;
use gridmoot_platform::http::{HttpError, read_json};
use serde::de::DeserializeOwned;
use strum::VariantArray;

use crate::jobs::KEY_HEADER;

const SMALL_BODY_BYTES: usize = 16 << 10;
const DEFAULT_PAGE: u32 = 100;

pub fn job_id(request: &HttpRequest) -> Result<JobId, HttpError> {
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

/// The `state` of a list of jobs. Without it, all.
pub fn states(text: Option<&str>) -> Result<Vec<JobState>, FieldError> {
    let mut states = text.map_or(Ok(JobState::VARIANTS.to_vec()), |text| list("state", text, JobState::VARIANTS))?;
    states.sort();
    states.dedup();
    Ok(states)
}

/// The `cursor` of a list of jobs.
pub fn cursor(text: Option<String>) -> Result<Option<JobId>, FieldError> {
    let cursor = text.map(|text| text.parse()).transpose();
    cursor.map_err(|_| FieldError::new("cursor", "must be the next_cursor of an earlier page"))
}

pub fn idempotency_key(request: &HttpRequest) -> Result<Option<&[u8]>, FieldError> {
    let key = request.headers().get(KEY_HEADER).map(|key| key.as_bytes());
    if key.is_some_and(|key| !(1..=limits::LABEL_BYTES).contains(&key.len())) {
        return Err(FieldError::new(KEY_HEADER, format!("must be 1 to {} bytes long", limits::LABEL_BYTES)));
    }
    Ok(key)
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
