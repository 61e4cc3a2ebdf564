//! An HTTP server with the rules that every Gridmoot listener keeps.

mod answer;
mod body;
mod connections;
mod endpoint;
mod error;
mod listen;
mod room;
mod server;

use std::str::FromStr;

use actix_web::HttpRequest;
use actix_web::http::{StatusCode, header};
use gridmoot_api::problem::FieldError;
use serde::de::DeserializeOwned;

pub use self::body::{read_body, read_json};
pub use self::endpoint::{Endpoint, mount, refuse_other_methods};
pub use self::error::HttpError;
pub use self::listen::ListenConfig;
pub use self::room::{Account, charge_to, hold, release};
pub use self::server::serve;

/// The token in a request's `Authorization` header.
pub fn bearer_token(request: &HttpRequest) -> Result<&str, HttpError> {
    let value = request.headers().get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
    match value.and_then(|value| value.split_once(' ')) {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => Ok(token.trim()),
        _ => Err(HttpError::new(
            StatusCode::UNAUTHORIZED,
            "this route needs a token, sent as `Authorization: Bearer TOKEN`",
        )),
    }
}

/// One segment of the path. Text that cannot name anything names nothing that exists, so it gets a 404.
pub fn segment<T: FromStr>(request: &HttpRequest, name: &str, kind: &str) -> Result<T, HttpError> {
    let text = request.match_info().query(name);
    text.parse().map_err(|_| HttpError::not_found(format!("there is no {kind} {text}")))
}

/// Reads the query string. An error names the parameter at fault, and an empty value counts as none.
pub fn read_query<T: DeserializeOwned>(request: &HttpRequest) -> Result<T, HttpError> {
    let given = url::form_urlencoded::parse(request.query_string().as_bytes()).filter(|(_, value)| !value.is_empty());
    let query = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish();
    serde_path_to_error::deserialize(serde_urlencoded::Deserializer::new(url::form_urlencoded::parse(query.as_bytes())))
        .map_err(|error| FieldError::new(error.path().to_string(), error.inner()).into())
}
