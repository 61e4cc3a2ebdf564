//! Errors as clients see them: RFC 9457 problem documents.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// The media type of a [`Problem`].
pub const MEDIA_TYPE: &str = "application/problem+json";

/// Why a request failed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, thiserror::Error)]
#[error("{detail}")]
pub struct Problem {
    /// The phrase of the HTTP status.
    pub title: String,
    pub status: u16,
    /// The cause, in plain words.
    pub detail: String,
    /// The field at fault, as a path such as `resources.cpus`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
}

/// One field of a request is wrong.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {cause}")]
pub struct FieldError {
    pub field: String,
    pub cause: String,
}

impl FieldError {
    pub fn new(field: impl Into<String>, cause: impl ToString) -> Self {
        Self { field: field.into(), cause: cause.to_string() }
    }

    /// The same error, seen from the object that holds this one under `parent`.
    pub fn under(self, parent: &str) -> Self {
        Self { field: format!("{parent}.{}", self.field), cause: self.cause }
    }
}
