//! A site that says exactly what a test tells it to.

use std::collections::VecDeque;

use gridmoot_api::client::Client;
use gridmoot_api::ending::{Ending, Usage};
use gridmoot_api::id::{AttemptId, JobId};
use gridmoot_api::job::LogStream;
use gridmoot_api::name::SiteName;
use gridmoot_api::summary::Summary;
use gridmoot_api::sync::{Cursor, Event, LogChunk, Offer, Order, Report, SyncRequest, VERSIONS};
use serde_json::json;
use uuid::Uuid;

use crate::support::{eventually, named};

pub struct ScriptedSite {
    pub client: Client,
    pub name: SiteName,
    pub store: Uuid,
    pub cursor: Option<Cursor>,
    pub cpus: u32,
    /// What its summaries show as free.
    pub free_cpus: u32,
    events: Vec<Event>,
    last_event: u64,
    logs: Vec<LogChunk>,
    orders: VecDeque<Order>,
}

impl ScriptedSite {
    pub fn new(client: Client, name: &str, cpus: u32) -> Self {
        let (name, store) = (named(name), Uuid::new_v4());
        let (events, logs, orders) = Default::default();
        Self { client, name, store, cursor: None, cpus, free_cpus: cpus, events, last_event: 0, logs, orders }
    }

    fn summary(&self) -> Summary {
        let (cpus, free) = (self.cpus, self.free_cpus);
        let class = json!({
            "hardware": {"size": {"cpus": cpus}}, "nodes": 1, "free_cpus": free, "idle_nodes": u32::from(free == cpus),
            "partial_nodes": u32::from(0 < free && free < cpus), "partial_room": {"cpus": free % cpus},
        });
        let steps = if free > 0 { json!([[free, null]]) } else { json!([]) };
        serde_json::from_value(json!({
            "vos": ["demo", "other"],
            "load": {"cpus": cpus, "busy_cpus": cpus - free, "queued_cpus": 0, "running_jobs": 0, "queued_jobs": 0},
            "record": {"slowdown": 1, "failure_rate": 0},
            "detail": {"openings": [{"classes": [class], "steps": steps, "waits": [[cpus, 600]]}]},
        }))
        .unwrap()
    }

    pub fn request(&self, wait_ms: u32) -> SyncRequest {
        SyncRequest {
            versions: VERSIONS,
            site: self.name.clone(),
            store: self.store,
            cursor: self.cursor,
            events: self.events.clone(),
            logs: self.logs.clone(),
            summary: Some(self.summary()),
            last_event: self.last_event,
            wait_ms,
        }
    }

    /// One call, which is answered at once.
    pub async fn sync(&mut self) {
        self.call(0).await;
    }

    async fn call(&mut self, wait_ms: u32) {
        let request = self.request(wait_ms);
        let answer = eventually("the call is answered", async || match self.client.sync(&request).await {
            Err(error) if error.is_transient() => None,
            answer => Some(answer.unwrap()),
        })
        .await;
        self.events.retain(|event| event.number > answer.acknowledged);
        self.logs.clear();
        self.cursor = Some(answer.cursor);
        self.orders.extend(answer.orders);
    }

    pub async fn next_order(&mut self) -> Order {
        eventually("an order comes", async || {
            if self.orders.is_empty() {
                self.call(1_000).await;
            }
            self.orders.pop_front()
        })
        .await
    }

    pub async fn next_offer(&mut self) -> Offer {
        match self.next_order().await {
            Order::Offer(offer) => (*offer).clone(),
            other => panic!("expected an offer, but: {other:?}"),
        }
    }

    /// The orders that one call brings, and any not yet taken.
    pub async fn all_orders(&mut self) -> Vec<Order> {
        self.sync().await;
        self.orders.drain(..).collect()
    }

    /// Queues an event for the next call.
    pub fn report(&mut self, attempt: AttemptId, report: Report) {
        self.last_event += 1;
        self.events.push(Event { number: self.last_event, attempt, at: chrono::Utc::now(), report });
    }

    /// Queues a chunk of standard output for the next call.
    pub fn print(&mut self, attempt: AttemptId, offset: u64, bytes: &[u8]) {
        self.logs.push(LogChunk { attempt, stream: LogStream::Stdout, offset, bytes: bytes.into() });
    }

    /// Takes the next offer, which must be of `job`, and starts it.
    pub async fn start(&mut self, job: JobId) -> AttemptId {
        let attempt = self.next_offer().await.attempt;
        assert_eq!(attempt.job, job);
        self.report(attempt, Report::Accepted { expected_wait_s: Some(0) });
        self.report(attempt, Report::Started);
        self.sync().await;
        attempt
    }

    pub async fn finish(&mut self, attempt: AttemptId, code: i32) {
        self.report(attempt, ended(Ending::Exited { code }));
        self.sync().await;
    }
}

/// The end of a run of ten seconds.
pub fn ended(ending: Ending) -> Report {
    Report::Ended { ending, usage: Usage { wall_s: 10.0, cpu_s: 4.0, ..Usage::default() } }
}
