//! Logs, traces and metrics.
//!
//! Services make `tracing` spans and OpenTelemetry instruments. Both leave by OTLP when the standard `OTEL_*`
//! variables name an endpoint, and the instruments can always be read in Prometheus's format.

use std::collections::HashMap;
use std::io::IsTerminal;
use std::sync::LazyLock;

use anyhow::Result;
use opentelemetry::metrics::Meter;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::{MetricExporter, SpanExporter};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::metrics::SdkMeterProvider;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing::Span;
use tracing::level_filters::LevelFilter;
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt;
use tracing_subscriber::prelude::*;

/// The media type of [`prometheus_text`].
pub const PROMETHEUS_MEDIA_TYPE: &str = prometheus::TEXT_FORMAT;

const TRACEPARENT: &str = "traceparent";

static REGISTRY: LazyLock<prometheus::Registry> = LazyLock::new(prometheus::Registry::new);

/// Sends what is still buffered when it is dropped.
pub struct Telemetry {
    traces: Option<SdkTracerProvider>,
    metrics: SdkMeterProvider,
}

/// Call once, before any instrument is made and outside the async runtime.
///
/// `GRIDMOOT_LOG` sets the level, as in `debug`; `GRIDMOOT_LOG_FORMAT=json` makes each line a JSON object.
pub fn init(service: &'static str, default_level: LevelFilter) -> Result<Telemetry> {
    let resource = match variable("OTEL_SERVICE_NAME") {
        Some(_) => Resource::builder().build(),
        None => Resource::builder().with_service_name(service).build(),
    };

    let scraped = opentelemetry_prometheus::exporter().with_registry(REGISTRY.clone()).scope_info_enabled(false);
    let mut metrics = SdkMeterProvider::builder().with_resource(resource.clone()).with_reader(scraped.build()?);
    if is_exported("METRICS") {
        metrics = metrics.with_periodic_exporter(MetricExporter::builder().with_http().build()?);
    }
    let metrics = metrics.build();
    opentelemetry::global::set_meter_provider(metrics.clone());

    let exporter = is_exported("TRACES").then(|| SpanExporter::builder().with_http().build()).transpose()?;
    let traces = exporter
        .map(|exporter| SdkTracerProvider::builder().with_resource(resource).with_batch_exporter(exporter).build());
    let spans = traces.as_ref().map(|provider| {
        let ours = Targets::new().with_target("gridmoot", LevelFilter::INFO);
        tracing_opentelemetry::layer().with_tracer(provider.tracer("gridmoot")).with_filter(ours)
    });

    let log = fmt::layer().with_writer(std::io::stderr);
    let log = match variable("GRIDMOOT_LOG_FORMAT").as_deref() {
        Some("json") => log.json().boxed(),
        _ => log.with_target(false).with_ansi(std::io::stderr().is_terminal()).boxed(),
    };
    // Libraries stay at `warn`: at finer levels they print queries and headers, which hold secrets.
    let level = variable("GRIDMOOT_LOG").map_or(Ok(default_level), |level| level.parse())?;
    let filter = Targets::new().with_default(level.min(LevelFilter::WARN)).with_target("gridmoot", level);
    // The server reports each malformed request as an error, with which any stranger could fill the log.
    let filter = if level < LevelFilter::DEBUG { filter.with_target("actix_http", LevelFilter::OFF) } else { filter };
    tracing_subscriber::registry().with(spans).with(log.with_filter(filter)).try_init()?;
    Ok(Telemetry { traces, metrics })
}

impl Drop for Telemetry {
    fn drop(&mut self) {
        let traces = self.traces.as_ref().map_or(Ok(()), SdkTracerProvider::shutdown);
        if let Err(error) = traces.and(self.metrics.shutdown()) {
            tracing::warn!("some telemetry was not sent: {error}");
        }
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn is_exported(signal: &str) -> bool {
    let endpoint =
        variable(&format!("OTEL_EXPORTER_OTLP_{signal}_ENDPOINT")).or(variable("OTEL_EXPORTER_OTLP_ENDPOINT"));
    endpoint.is_some()
        && variable(&format!("OTEL_{signal}_EXPORTER")).is_none_or(|exporter| exporter != "none")
        && variable("OTEL_SDK_DISABLED").is_none_or(|disabled| !disabled.eq_ignore_ascii_case("true"))
}

/// Makes instruments. Name them `gridmoot.*`.
pub fn meter() -> Meter {
    opentelemetry::global::meter("gridmoot")
}

/// Every instrument's present value, for `/metrics`.
pub fn prometheus_text() -> Result<String> {
    Ok(prometheus::TextEncoder::new().encode_to_string(&REGISTRY.gather())?)
}

/// The W3C `traceparent` that lets another process continue `span`'s trace. `None` unless traces are exported.
pub fn traceparent(span: &Span) -> Option<String> {
    let mut carrier = HashMap::new();
    TraceContextPropagator::new().inject_context(&span.context(), &mut carrier);
    carrier.remove(TRACEPARENT)
}

/// Makes `span`, which must not have been entered yet, a child of the span that `traceparent` names.
pub fn set_parent(span: &Span, traceparent: &str) {
    let carrier = HashMap::from([(TRACEPARENT.to_owned(), traceparent.to_owned())]);
    // This fails only when traces are not exported.
    span.set_parent(TraceContextPropagator::new().extract(&carrier)).ok();
}
