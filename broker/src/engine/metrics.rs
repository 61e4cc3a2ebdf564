//! The site broker's instruments.

use gridmoot_api::ending::Reason;
use gridmoot_api::name::SiteName;
use gridmoot_api::summary::Load;
use gridmoot_api::sync::Report;
use gridmoot_platform::telemetry;
use opentelemetry::KeyValue;
use opentelemetry::metrics::{Counter, Gauge};

pub struct Metrics {
    site: KeyValue,
    closed: Counter<u64>,
    failures: Counter<u64>,
    cpus: Gauge<u64>,
    jobs: Gauge<u64>,
}

impl Metrics {
    pub fn new(site: &SiteName) -> Self {
        let meter = telemetry::meter();
        let counter = |name, text| meter.u64_counter(name).with_description(text).build();
        let gauge = |name, text| meter.u64_gauge(name).with_description(text).build();
        Self {
            site: KeyValue::new("site", std::sync::Arc::<str>::from(site.as_str())),
            closed: counter("gridmoot.broker.attempts", "Attempts that are over, by outcome"),
            failures: counter("gridmoot.broker.failed_calls", "Calls that failed, by whom they were to"),
            cpus: gauge("gridmoot.broker.cpus", "The site's CPUs: all, busy, and asked for by queued jobs"),
            jobs: gauge("gridmoot.broker.jobs", "Jobs at the site, local users' included"),
        }
    }

    pub fn count_closed(&self, report: &Report) {
        self.closed.add(1, &self.labels("outcome", outcome(report)));
    }

    pub fn count_scheduler_failure(&self) {
        self.failures.add(1, &self.labels("to", "scheduler"));
    }

    pub fn count_sync_failure(&self) {
        self.failures.add(1, &self.labels("to", "meta_broker"));
    }

    pub fn record_load(&self, load: &Load) {
        for (state, cpus) in [("all", load.cpus), ("busy", load.busy_cpus), ("queued", load.queued_cpus)] {
            self.cpus.record(cpus, &self.labels("state", state));
        }
        for (state, jobs) in [("running", load.running_jobs), ("queued", load.queued_jobs)] {
            self.jobs.record(jobs, &self.labels("state", state));
        }
    }

    fn labels(&self, name: &'static str, value: &'static str) -> [KeyValue; 2] {
        [self.site.clone(), KeyValue::new(name, value)]
    }
}

/// A report in one word.
pub fn outcome(report: &Report) -> &'static str {
    match report {
        Report::Accepted { .. } => "accepted",
        Report::Refused { .. } => "refused",
        Report::Started | Report::Progress { .. } => "started",
        Report::Withdrawn => "withdrawn",
        Report::Ended { ending, .. } => Reason::from(ending).into(),
    }
}
