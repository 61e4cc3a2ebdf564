//! The site broker's optional listener, for health checks and Prometheus. It asks for no token, so it is loopback only.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use actix_web::http::Method;
use actix_web::{HttpResponse, web};
use anyhow::{Result, ensure};
use gridmoot_platform::http::{self, Endpoint, ListenConfig};
use gridmoot_platform::service::Service;
use gridmoot_platform::telemetry;

/// Whether each thing that the broker depends on answered last time.
#[derive(Default)]
pub struct Health {
    pub meta_broker: AtomicBool,
    pub scheduler: AtomicBool,
    pub database: AtomicBool,
}

/// The listener lasts as long as the broker's runtime.
pub fn serve(address: SocketAddr, health: Arc<Health>) -> Result<Service> {
    ensure!(address.ip().is_loopback(), "`listen` must be a loopback address, as its routes ask for no token");
    let (url, service) = http::serve(&ListenConfig { address, ..ListenConfig::default() }, move |routes| {
        let endpoints = vec![
            Endpoint::new(Method::GET, "/healthz", async || web::Json(serde_json::json!({"status": "ok"}))),
            Endpoint::new(Method::GET, "/readyz", readiness),
            Endpoint::new(Method::GET, "/metrics", metrics),
        ];
        http::mount(routes.app_data(web::Data::from(health.clone())), endpoints);
    })?;
    tracing::info!(%url, "serving health and metrics");
    Ok(service)
}

async fn readiness(health: web::Data<Health>) -> HttpResponse {
    let [meta_broker, scheduler, database] =
        [&health.meta_broker, &health.scheduler, &health.database].map(|part| part.load(Ordering::Relaxed));
    let mut response =
        if meta_broker && scheduler && database { HttpResponse::Ok() } else { HttpResponse::ServiceUnavailable() };
    response.json(serde_json::json!({"meta_broker": meta_broker, "scheduler": scheduler, "database": database}))
}

async fn metrics() -> HttpResponse {
    match telemetry::prometheus_text() {
        Ok(text) => HttpResponse::Ok().content_type(telemetry::PROMETHEUS_MEDIA_TYPE).body(text),
        Err(error) => HttpResponse::InternalServerError().body(error.to_string()),
    }
}
