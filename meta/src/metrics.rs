//! The meta-broker's OpenTelemetry instruments. Only the deciding process counts jobs and shows sites.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use gridmoot_api::name::{SiteName, VoName};
use gridmoot_api::site::Site;
use gridmoot_api::summary::Load;
use gridmoot_platform::telemetry;
use opentelemetry::KeyValue;
use opentelemetry::metrics::{AsyncInstrument, Counter, Histogram};
use rustc_hash::FxHashMap;

use crate::store::attempts::Attempt;
use crate::store::batch::{Batch, Ended};

const COMMIT_BOUNDS_S: [f64; 9] = [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5];
const QUEUE_BOUNDS_S: [f64; 9] = [0.01, 0.1, 1.0, 10.0, 60.0, 600.0, 3_600.0, 21_600.0, 86_400.0];

pub struct Metrics {
    submitted: Counter<u64>,
    ended: Counter<u64>,
    offers: Counter<u64>,
    queue_time: Histogram<f64>,
    commit_time: Histogram<f64>,
    /// `None` while another process decides.
    federation: Arc<Mutex<Option<Federation>>>,
}

struct Federation {
    sites: Vec<Site>,
    unfinished: FxHashMap<VoName, u64>,
}

impl Metrics {
    pub fn new() -> Self {
        let meter = telemetry::meter();
        let counter = |name, about| meter.u64_counter(name).with_description(about).build();
        let seconds = |name, about, bounds: &[f64]| {
            meter.f64_histogram(name).with_description(about).with_unit("s").with_boundaries(bounds.into()).build()
        };
        let metrics = Self {
            submitted: counter("gridmoot.jobs.submitted", "Jobs admitted"),
            ended: counter("gridmoot.jobs.ended", "Jobs that have reached a final state"),
            offers: counter("gridmoot.offers", "Offers of jobs to sites"),
            queue_time: seconds("gridmoot.queue.duration", "From an offer to its start", &QUEUE_BOUNDS_S),
            commit_time: seconds("gridmoot.commit.duration", "One commit of the engine", &COMMIT_BOUNDS_S),
            federation: Arc::default(),
        };
        metrics.gauge("gridmoot.deciding", "1 in the process that decides", |federation, gauge| {
            gauge.observe(federation.is_some().into(), &[]);
        });
        metrics.gauge("gridmoot.jobs.unfinished", "Jobs that have not ended", |federation, gauge| {
            for (vo, jobs) in federation.iter().flat_map(|federation| &federation.unfinished) {
                gauge.observe(*jobs, &[label("vo", vo)]);
            }
        });
        metrics.gauge("gridmoot.site.state", "1 for each site's present state", |federation, gauge| {
            for site in federation.iter().flat_map(|federation| &federation.sites) {
                gauge.observe(1, &[label("site", &site.name), label("state", site.state)]);
            }
        });
        metrics.load_gauge("gridmoot.site.cpus", "CPUs that a site has", |load| load.cpus);
        metrics.load_gauge("gridmoot.site.busy_cpus", "CPUs in use at a site", |load| load.busy_cpus);
        metrics.load_gauge("gridmoot.site.queued_jobs", "Jobs that wait at a site", |load| load.queued_jobs);
        metrics
    }

    fn gauge<F>(&self, name: &'static str, about: &'static str, observe: F)
    where
        F: Fn(Option<&Federation>, &dyn AsyncInstrument<u64>) + Send + Sync + 'static,
    {
        let federation = Arc::downgrade(&self.federation);
        let callback = move |gauge: &dyn AsyncInstrument<u64>| {
            if let Some(federation) = federation.upgrade() {
                observe(federation.lock().expect("no holder panics").as_ref(), gauge);
            }
        };
        telemetry::meter().u64_observable_gauge(name).with_description(about).with_callback(callback).build();
    }

    fn load_gauge(&self, name: &'static str, about: &'static str, figure: fn(&Load) -> u64) {
        self.gauge(name, about, move |federation, gauge| {
            for site in federation.iter().flat_map(|federation| &federation.sites) {
                if let Some(summary) = &site.summary {
                    gauge.observe(figure(&summary.load), &[label("site", &site.name)]);
                }
            }
        });
    }

    pub fn publish(&self, sites: Vec<Site>, unfinished: &FxHashMap<VoName, u64>) {
        *self.federation.lock().expect("no holder panics") = Some(Federation { sites, unfinished: unfinished.clone() });
    }

    /// This process no longer decides.
    pub fn withdraw(&self) {
        *self.federation.lock().expect("no holder panics") = None;
    }

    pub fn committed(&self, batch: &Batch, ended: &[Ended], took: Duration) {
        self.commit_time.record(took.as_secs_f64(), &[]);
        for alike in batch.new_jobs.chunk_by(|one, next| one.vo == next.vo) {
            self.submitted.add(alike.len() as u64, &[label("vo", &alike[0].vo)]);
        }
        for alike in ended.chunk_by(|one, next| one.vo == next.vo && one.state == next.state) {
            self.ended.add(alike.len() as u64, &[label("vo", &alike[0].vo), label("state", alike[0].state)]);
        }
    }

    pub fn offered(&self, site: &SiteName) {
        self.offers.add(1, &[label("site", site)]);
    }

    pub fn started(&self, attempt: &Attempt) {
        if let Some(started_at) = attempt.started_at {
            self.queue_time.record((started_at - attempt.offered_at).as_seconds_f64(), &[label("site", &attempt.site)]);
        }
    }
}

fn label(key: &'static str, value: impl ToString) -> KeyValue {
    KeyValue::new(key, value.to_string())
}
