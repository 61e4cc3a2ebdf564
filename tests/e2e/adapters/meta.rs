//! A scripted meta-broker. The test gives the orders, so it can reach states that a good policy would avoid.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use actix_web::web::{self, Data, Json};
use gridmoot_api::id::AttemptId;
use gridmoot_api::job::LogStream;
use gridmoot_api::summary::Summary;
use gridmoot_api::sync::{Cursor, MAX_BODY_BYTES, MAX_MESSAGES, Order, Report, SyncRequest, SyncResponse};
use gridmoot_platform::http::{self, ListenConfig};
use gridmoot_platform::service::Service;
use tokio::sync::watch;
use url::Url;

#[derive(Default)]
pub struct Heard {
    /// Never settled, so a restarted site gets every order again.
    pub orders: Vec<Order>,
    pub reports: HashMap<AttemptId, Vec<Report>>,
    pub logs: HashMap<(AttemptId, bool), Vec<u8>>,
    pub summary: Option<Summary>,
    acknowledged: u64,
}

pub struct ScriptedMeta {
    pub url: Url,
    pub heard: Arc<watch::Sender<Heard>>,
    _server: Service,
}

impl ScriptedMeta {
    pub fn start() -> Self {
        let heard = Arc::new(watch::Sender::new(Heard::default()));
        let shared = Data::from(heard.clone());
        let (url, server) = http::serve(&ListenConfig::loopback(0), move |routes| {
            routes.app_data(shared.clone()).app_data(web::JsonConfig::default().limit(MAX_BODY_BYTES));
            routes.route("/v1/sync", web::post().to(sync));
        })
        .unwrap();
        Self { url, heard, _server: server }
    }
}

async fn sync(heard: Data<watch::Sender<Heard>>, Json(call): Json<SyncRequest>) -> Json<SyncResponse> {
    let position = call.cursor.map_or(0, |cursor| cursor.position as usize);
    heard.send_modify(|heard| {
        for chunk in call.logs {
            let log = heard.logs.entry((chunk.attempt, chunk.stream == LogStream::Stdout)).or_default();
            let known = log.len().checked_sub(chunk.offset as usize).expect("a log has no gaps");
            log.extend(chunk.bytes.get(known..).unwrap_or_default());
        }
        for event in call.events {
            if event.number > heard.acknowledged {
                heard.acknowledged += 1;
                assert_eq!(event.number, heard.acknowledged, "events have no gaps");
                heard.reports.entry(event.attempt).or_default().push(event.report);
            }
        }
        heard.summary = call.summary.or(heard.summary.take());
    });
    let mut changes = heard.subscribe();
    let has_orders = async { drop(changes.wait_for(|heard| heard.orders.len() > position).await) };
    tokio::time::timeout(Duration::from_millis(call.wait_ms.into()), has_orders).await.ok();
    let heard = heard.borrow();
    let orders: Vec<Order> = heard.orders[position..].iter().take(MAX_MESSAGES).cloned().collect();
    let cursor = Cursor { session: uuid::Uuid::nil(), position: (position + orders.len()) as u64 };
    Json(SyncResponse { version: 1, acknowledged: heard.acknowledged, orders, cursor })
}
