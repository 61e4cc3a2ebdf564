//! Starts a server, and does what every request needs before and after its handler.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use actix_web::dev::{Service as _, ServiceRequest, ServiceResponse};
use actix_web::http::{ConnectionType, header};
use actix_web::web::{self, ServiceConfig};
use actix_web::{App, Error, HttpRequest, HttpResponse, HttpServer};
use anyhow::{Context, Result};
use tracing::{Instrument, Span, field};
use url::Url;

use super::connections::{self, Connections};
use super::room::{Room, release};
use super::{HttpError, ListenConfig, answer, body};
use crate::service::{CancellationToken, Service};
use crate::telemetry;

/// Longer than the pause between a site's calls, so that it keeps its connection.
const KEEP_ALIVE: Duration = Duration::from_secs(100);
/// How long requests under way may take once the server is stopping.
const SHUTDOWN_S: u64 = 3;

/// Starts listening, and returns the address in use: port 0 picks a free one.
///
/// Each request gets a span. A handler may be dropped when its client goes away, so work that must finish belongs in
/// a task.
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
    let (tls, stop) = (listen.tls()?, CancellationToken::new());
    let connections = Connections::within_file_limit(listen.max_connections.get() as usize)?;
    let (room, counted) = (Arc::new(Room::new(listen, connections.most)), connections.clone());
    let workers = std::thread::available_parallelism().map_or(2, NonZeroUsize::get);
    let per_worker = connections.most.div_ceil(workers);
    let server = HttpServer::new(move || {
        let (app, connections) = (App::new().app_data(room.clone()).configure(&*routes), connections.clone());
        app.default_service(web::to(no_such_route)).wrap_fn(move |request, service| {
            let (span, is_large) = (request_span(&request), body::may_be_large(request.request()));
            let handler = span.in_scope(|| service.call(request));
            answer(handler, is_large, connections.are_scarce()).instrument(span)
        })
    })
    .workers(workers)
    .max_connections(per_worker)
    .on_connect(move |_, kept| _ = kept.insert(counted.count()))
    .keep_alive(KEEP_ALIVE)
    .tcp_nodelay(true)
    .h1_allow_half_closed(false)
    .shutdown_signal(stop.clone().cancelled_owned())
    .shutdown_timeout(SHUTDOWN_S);
    let server = connections::listen(listen.address)
        .and_then(|listener| match tls {
            Some(tls) => server.listen_rustls_0_23(listener, tls),
            None => server.listen(listener),
        })
        .with_context(|| format!("cannot listen on {}", listen.address))?;
    let (address, scheme) = server.addrs_with_scheme()[0];
    let url = format!("{scheme}://{address}").parse()?;
    let running = server.run();
    Ok((url, Service::spawn(stop, async { Ok(running.await?) })))
}

async fn answer(
    handler: impl Future<Output = Result<ServiceResponse, Error>> + 'static,
    has_large_body: bool,
    is_last: bool,
) -> Result<ServiceResponse, Error> {
    // Work on a body goes on in other threads when its client leaves, so its handler stays to hold the room.
    let response = match has_large_body {
        true => actix_web::rt::spawn(handler.in_current_span()).await.map_err(HttpError::internal)??,
        false => handler.await?,
    };
    release(response.request());
    let mut response = answer::metered(response);
    Span::current().record("http.response.status_code", response.status().as_u16());
    response.headers_mut().insert(header::X_CONTENT_TYPE_OPTIONS, header::HeaderValue::from_static("nosniff"));
    if is_last {
        response.response_mut().head_mut().set_connection_type(ConnectionType::Close);
    }
    Ok(response)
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
