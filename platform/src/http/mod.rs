//! An HTTP server with the rules that every Gridmoot listener keeps.

mod body;
mod error;
mod listen;

use std::sync::Arc;
use std::time::Duration;

use actix_web::dev::{Service as _, ServiceRequest};
use actix_web::http::{StatusCode, header};
use actix_web::web::{self, ServiceConfig};
use actix_web::{App, HttpRequest, HttpResponse, HttpServer};
use anyhow::{Context, Result};
use gridmoot_api::problem::FieldError;
use serde::de::DeserializeOwned;
use tracing::{Instrument, Span, field};
use url::Url;

pub use self::body::{read_body, read_json};
pub use self::error::HttpError;
pub use self::listen::ListenConfig;
use crate::service::{CancellationToken, Service};
use crate::telemetry;

/// Longer than the pause between a site's calls, so that it keeps its connection.
const KEEP_ALIVE: Duration = Duration::from_secs(100);
/// How long requests under way may take once the server is stopping.
const SHUTDOWN_S: u64 = 3;

/// Starts listening, and returns the address in use: port 0 picks a free one.
///
/// Each request gets a span. A handler is dropped when its client goes away, so work that must finish belongs in a task.
pub fn serve(
    listen: &ListenConfig,
    routes: impl Fn(&mut ServiceConfig) + Send + Sync + 'static,
) -> Result<(Url, Service)> {
    serve_routes(listen, Arc::new(routes))
}

/// Not generic, so that the server is compiled once and not for each listener.
fn serve_routes(
    listen: &ListenConfig,
    routes: Arc<dyn Fn(&mut ServiceConfig) + Send + Sync>,
) -> Result<(Url, Service)> {
    let tls = listen.tls()?;
    let stop = CancellationToken::new();
    let server = HttpServer::new(move || {
        App::new().configure(&*routes).default_service(web::to(no_such_route)).wrap_fn(|request, service| {
            let span = request_span(&request);
            let answer = span.in_scope(|| service.call(request));
            async move {
                let mut response = answer.await?;
                Span::current().record("http.response.status_code", response.status().as_u16());
                let no_sniffing = header::HeaderValue::from_static("nosniff");
                response.headers_mut().insert(header::X_CONTENT_TYPE_OPTIONS, no_sniffing);
                Ok(response)
            }
            .instrument(span)
        })
    })
    .keep_alive(KEEP_ALIVE)
    .tcp_nodelay(true)
    .h1_allow_half_closed(false)
    .shutdown_signal(stop.clone().cancelled_owned())
    .shutdown_timeout(SHUTDOWN_S);
    let server = match tls {
        Some(tls) => server.bind_rustls_0_23(listen.address, tls),
        None => server.bind(listen.address),
    }
    .with_context(|| format!("cannot listen on {}", listen.address))?;
    let (address, scheme) = server.addrs_with_scheme()[0];
    let url = format!("{scheme}://{address}").parse()?;
    let running = server.run();
    Ok((url, Service::spawn(stop, async { Ok(running.await?) })))
}

/// Holds the path but not the query, which may carry users' text.
fn request_span(request: &ServiceRequest) -> Span {
    let span = tracing::info_span!(
        "request",
        otel.kind = "server",
        http.request.method = request.method().as_str(),
        url.path = request.path(),
        http.response.status_code = field::Empty,
    );
    if let Some(parent) = request.headers().get("traceparent").and_then(|value| value.to_str().ok()) {
        telemetry::set_parent(&span, parent);
    }
    span
}

async fn no_such_route(request: HttpRequest) -> Result<HttpResponse, HttpError> {
    Err(HttpError::not_found(format!("there is no route {} {}", request.method(), request.path())))
}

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

/// Reads the query string. An error names the parameter at fault, and an empty value counts as none.
pub fn read_query<T: DeserializeOwned>(request: &HttpRequest) -> Result<T, HttpError> {
    let given = url::form_urlencoded::parse(request.query_string().as_bytes()).filter(|(_, value)| !value.is_empty());
    let query = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish();
    serde_path_to_error::deserialize(serde_urlencoded::Deserializer::new(url::form_urlencoded::parse(query.as_bytes())))
        .map_err(|error| FieldError::new(error.path().to_string(), error.inner()).into())
}
