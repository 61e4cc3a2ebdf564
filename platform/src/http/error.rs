//! The error that handlers return. It becomes a problem document, and keeps internal causes in the log.

use std::fmt::Display;

use actix_web::http::{StatusCode, header};
use actix_web::{HttpResponse, ResponseError};
use gridmoot_api::problem::{self, FieldError, Problem};

use crate::database::DatabaseError;

/// A refusal or failure, as the client may see it.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{detail}")]
pub struct HttpError {
    status: StatusCode,
    detail: String,
    field: Option<String>,
}

impl HttpError {
    pub fn new(status: StatusCode, detail: impl Into<String>) -> Self {
        Self { status, detail: detail.into(), field: None }
    }

    /// A refusal that names the field at fault.
    pub fn field(status: StatusCode, error: FieldError) -> Self {
        Self { status, detail: error.to_string(), field: Some(error.field) }
    }

    pub fn not_found(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_FOUND, detail)
    }

    /// A failure that the client can do nothing about. `cause` is logged and not sent.
    pub fn internal(cause: impl Display) -> Self {
        tracing::error!("{cause:#}");
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "an internal error; the service's log has the cause")
    }

    /// A failure that should pass. `cause` is logged and not sent.
    pub fn unavailable(cause: impl Display) -> Self {
        tracing::warn!("{cause:#}");
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "the service cannot answer just now; try again")
    }
}

impl From<FieldError> for HttpError {
    fn from(error: FieldError) -> Self {
        Self::field(StatusCode::BAD_REQUEST, error)
    }
}

impl From<DatabaseError> for HttpError {
    fn from(error: DatabaseError) -> Self {
        Self::unavailable(error)
    }
}

impl ResponseError for HttpError {
    fn status_code(&self) -> StatusCode {
        self.status
    }

    fn error_response(&self) -> HttpResponse {
        let mut response = HttpResponse::build(self.status);
        match self.status {
            StatusCode::UNAUTHORIZED => response.insert_header((header::WWW_AUTHENTICATE, "Bearer")),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
                response.insert_header((header::RETRY_AFTER, "1"))
            }
            _ => &mut response,
        };
        response.content_type(problem::MEDIA_TYPE).json(Problem {
            title: self.status.canonical_reason().unwrap_or("Error").into(),
            status: self.status.as_u16(),
            detail: self.detail.clone(),
            field: self.field.clone(),
        })
    }
}
