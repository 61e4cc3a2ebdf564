//! A meta-broker with a thousand connected sites and a million pending jobs.
//!
//! The sites are the production `SiteCore` with no batch system: their jobs start at once, and end when told to.

use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::Utc;
use futures_util::future::join_all;
use gridmoot_api::admin::NewSite;
use gridmoot_api::client::Client;
use gridmoot_api::ending::{Ending, Usage};
use gridmoot_api::id::AttemptId;
use gridmoot_api::job::JobFilter;
use gridmoot_api::name::SiteName;
use gridmoot_api::summary::{Cluster, NodeClass, Nodes, Room};
use gridmoot_api::sync::{Event, MAX_WAIT_MS, Order, Report, SyncRequest, VERSIONS};
use gridmoot_platform::state_dir::StateDir;
use gridmoot_policy::Job;
use gridmoot_policy::site::{SiteAction, SiteCore, SiteEvent};
use reqwest::Method;

use crate::support::{Federation, command, eventually};
use crate::{figure, load, percentile_ms};

const SITES: usize = 1_000;
const PENDING: usize = 1_000_000;
const OPENINGS: usize = 100;

pub async fn run() {
    let mut federation = Federation::up(0, 1).await;
    let mut sites = Vec::new();
    for number in 0..SITES {
        sites.push(Site::join(&federation, format!("site-{number}").parse().unwrap()).await);
    }
    let url = federation.member.url().join("v1/jobs").unwrap();
    let headers = load::authorization(&federation);
    let (probes, others) = sites.split_at_mut(OPENINGS);
    let measure = async {
        let submit = load::post(&url, &headers, r#"{"command": ["true"]}"#, 50, PENDING);
        let outcome = tokio::select! { outcome = submit => outcome, _ = join_all(probes.iter_mut().map(Site::serve)) => unreachable!() };
        figure(&format!("submitting {PENDING} jobs to {SITES} sites"), outcome.per_second, "jobs/s");
        let mut delays = Vec::new();
        for site in probes {
            delays.push(site.time_to_refill().await);
        }
        let worst = percentile_ms(&mut delays, 1.0);
        figure(
            "an opening is filled, median",
            percentile_ms(&mut delays, 0.5),
            &format!("ms       worst: {worst:.1} ms"),
        );
    };
    tokio::select! { () = measure => {}, _ = join_all(others.iter_mut().map(Site::serve)) => unreachable!() }

    for state in [None, Some("running"), Some("failed")] {
        let start = Instant::now();
        federation.member.jobs(&JobFilter { state: state.map(Into::into), ..JobFilter::default() }).await.unwrap();
        figure(&format!("a page of {} jobs", state.unwrap_or("all")), start.elapsed().as_secs_f64() * 1e3, "ms");
    }
    time_the_dashboard(&federation.admin).await;
    figure("the meta-broker's peak memory", peak_memory_mb(&federation), "MB");
    let start = Instant::now();
    federation.restart().await;
    eventually("it schedules", async || federation.member.submit(&command(&["true"]), None).await.ok()).await;
    figure("from SIGKILL until it takes a job again", start.elapsed().as_secs_f64(), "s");
    figure("its peak memory after that", peak_memory_mb(&federation), "MB");
}

async fn time_the_dashboard(admin: &Client) {
    let newest = admin.jobs(&JobFilter::default()).await.unwrap().jobs[0].id.to_string();
    for page in
        [&[""][..], &["sites"], &["sites", "site-0"], &["jobs"], &["jobs", &newest], &["usage"], &["predictions"]]
    {
        let mut times = Vec::new();
        for _ in 0..5 {
            let start = Instant::now();
            let answer = admin.request(Method::GET, page).send().await.unwrap();
            answer.error_for_status().unwrap().bytes().await.unwrap();
            times.push(start.elapsed());
        }
        let path = page.join("/").replace(&newest, "ID");
        figure(&format!("the dashboard's /{path}, median"), percentile_ms(&mut times, 0.5), "ms");
    }
}

fn peak_memory_mb(federation: &Federation) -> f64 {
    let pid = StateDir::holder(&federation.private("gridmoot")).unwrap();
    procfs::process::Process::new(pid.as_raw()).unwrap().status().unwrap().vmhwm.unwrap() as f64 / 1024.0
}

/// A site of one CPU.
struct Site {
    client: Client,
    core: SiteCore,
    request: SyncRequest,
    running: Option<AttemptId>,
    queued: Vec<AttemptId>,
    offers: u64,
}

impl Site {
    async fn join(federation: &Federation, name: SiteName) -> Self {
        let token = federation.admin.add_site(&NewSite { name: name.clone() }).await.unwrap().token;
        let class =
            NodeClass { hardware: Arc::default(), nodes: vec![Nodes { count: 1, up: true, used: Room::default() }] };
        let mut core = SiteCore::new(Default::default());
        core.handle(now(), SiteEvent::Vos(vec![("demo".parse().unwrap(), None)]));
        core.handle(now(), SiteEvent::Snapshot(vec![Cluster { classes: vec![class], ..Cluster::default() }]));
        let request = SyncRequest {
            versions: VERSIONS,
            site: name,
            store: uuid::Uuid::new_v4(),
            cursor: None,
            events: Vec::new(),
            logs: Vec::new(),
            summary: None,
            last_event: 0,
            wait_ms: 0,
        };
        let mut site =
            Self { client: federation.client(&token), core, request, running: None, queued: Vec::new(), offers: 0 };
        site.sync(0).await;
        site
    }

    async fn serve(&mut self) {
        loop {
            self.sync(MAX_WAIT_MS).await;
        }
    }

    /// Ends jobs until the site is empty, and times the next offer.
    async fn time_to_refill(&mut self) -> Duration {
        self.sync(0).await;
        while let Some(attempt) = self.running.take() {
            let ending = Ending::SUCCESS;
            self.core.handle(now(), SiteEvent::Ended { attempt, at: now(), ending: ending.clone() });
            self.report(attempt, Report::Ended { ending, usage: Usage::default() });
            self.decide();
        }
        let (start, offers) = (Instant::now(), self.offers);
        while self.offers == offers {
            self.sync(MAX_WAIT_MS).await;
        }
        start.elapsed()
    }

    async fn sync(&mut self, wait_ms: u32) {
        (self.request.wait_ms, self.request.summary) = (wait_ms, self.core.summary(now()));
        let answer = self.client.sync(&self.request).await.unwrap();
        self.request.events.retain(|event| event.number > answer.acknowledged);
        self.request.cursor = Some(answer.cursor);
        for order in answer.orders {
            if let Order::Offer(offer) = order {
                let job = Job::new(offer.attempt.job, offer.vo.clone(), offer.user.clone(), now(), &offer.spec);
                self.core.handle(now(), SiteEvent::Offer { attempt: offer.attempt, job, terms: offer.terms.clone() });
                self.offers += 1;
            }
        }
        self.decide();
    }

    fn decide(&mut self) {
        for action in self.core.poll_actions(now()) {
            match action {
                SiteAction::Accept { attempt, expected_wait_s } => {
                    self.report(attempt, Report::Accepted { expected_wait_s })
                }
                SiteAction::Refuse { attempt, cause, message } => {
                    self.report(attempt, Report::Refused { cause, message })
                }
                SiteAction::Drop { attempt } => self.report(attempt, Report::Withdrawn),
                SiteAction::Submit { attempt, .. } => self.queued.push(attempt),
                SiteAction::Expect { .. } => {}
            }
        }
        if self.running.is_none()
            && let Some(attempt) = self.queued.pop()
        {
            self.running = Some(attempt);
            self.core.handle(now(), SiteEvent::Started { attempt, at: now() });
            self.report(attempt, Report::Started);
        }
    }

    fn report(&mut self, attempt: AttemptId, report: Report) {
        self.request.last_event += 1;
        self.request.events.push(Event { number: self.request.last_event, attempt, at: Utc::now(), report });
    }
}

fn now() -> gridmoot_api::Time {
    Utc::now().timestamp()
}
