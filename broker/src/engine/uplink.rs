//! The site's side of the sync protocol: one call at a time, which waits at the meta-broker only if it has no news.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use gridmoot_api::client::ClientError;
use gridmoot_api::name::SiteName;
use gridmoot_api::summary::Summary;
use gridmoot_api::sync::{Cursor, Event, LogChunk, MAX_MESSAGES, MAX_WAIT_MS, SyncRequest, SyncResponse, VERSIONS};
use gridmoot_platform::outside::Upstream;
use tokio::sync::oneshot;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;
use url::Url;
use uuid::Uuid;

use super::Engine;

/// The pause after a failed call doubles from the first of these to the second.
const BACK_OFF: (Duration, Duration) = (Duration::from_millis(50), Duration::from_secs(2));

type Answer = (Arc<SyncRequest>, Result<SyncResponse, ClientError>);

pub struct Uplink {
    url: Url,
    meta: Arc<dyn Upstream>,
    store: Uuid,
    /// Committed and unacknowledged, oldest first.
    outbox: VecDeque<Event>,
    last_event: u64,
    acknowledged: u64,
    cursor: Option<Cursor>,
    /// What the meta-broker has.
    summary: Option<Summary>,
    summary_is_stale: bool,
    call: Option<Call>,
    /// After a failed call: when to try again, and the pause so far.
    retry: Option<(Instant, Duration)>,
    ready: Option<oneshot::Sender<()>>,
}

struct Call {
    request: Arc<SyncRequest>,
    task: AbortOnDropHandle<Result<SyncResponse, ClientError>>,
}

impl Uplink {
    pub fn new(url: Url, meta: Arc<dyn Upstream>, store: Uuid, events: Vec<Event>, ready: oneshot::Sender<()>) -> Self {
        Self {
            url,
            meta,
            store,
            last_event: events.last().map_or(0, |event| event.number),
            outbox: events.into(),
            acknowledged: 0,
            cursor: None,
            summary: None,
            summary_is_stale: true,
            call: None,
            retry: None,
            ready: Some(ready),
        }
    }

    pub fn post(&mut self, committed: Vec<Event>) {
        self.last_event = committed.last().map_or(self.last_event, |event| event.number);
        self.outbox.extend(committed);
    }

    pub fn acknowledged(&self) -> u64 {
        self.acknowledged
    }

    pub fn summary_may_have_changed(&mut self) {
        self.summary_is_stale = true;
    }

    /// For an order that could not be carried out. The pause keeps it from coming back at once.
    pub fn ask_for_orders_again(&mut self) {
        self.cursor = None;
        self.retry = Some((Instant::now() + BACK_OFF.1, BACK_OFF.1));
    }

    pub fn stop_waiting_to_be_ready(&mut self) {
        self.ready.take().map(|ready| ready.send(()));
    }

    /// A call with news is left to finish.
    fn is_busy(&self) -> bool {
        self.call.as_ref().is_some_and(|call| call.request.wait_ms == 0)
    }

    /// When a call is due even if nothing happens.
    pub fn next_wake(&self, logs_due: Option<Instant>) -> Option<Instant> {
        match self.retry {
            _ if self.is_busy() => None,
            Some((at, _)) if self.call.is_none() || Instant::now() < at => Some(at),
            _ => logs_due,
        }
    }

    /// Drops the call under way, if there is one.
    fn send(
        &mut self,
        site: &SiteName,
        events: Vec<Event>,
        logs: Vec<LogChunk>,
        summary: Option<Summary>,
        wait_ms: u32,
    ) {
        let Self { store, cursor, last_event, .. } = *self;
        let site = site.clone();
        let request =
            SyncRequest { versions: VERSIONS, site, store, cursor, events, logs, summary, last_event, wait_ms };
        let (meta, request) = (self.meta.clone(), Arc::new(request));
        let body = request.clone();
        let task = AbortOnDropHandle::new(tokio::spawn(async move { meta.sync(&body).await }));
        self.call = Some(Call { request, task });
    }

    pub async fn answer(&mut self) -> Answer {
        let Some(call) = &mut self.call else { return std::future::pending().await };
        let outcome = (&mut call.task).await.unwrap_or_else(|error| Err(ClientError::Setup(error.to_string())));
        let request = call.request.clone();
        self.call = None;
        (request, outcome)
    }
}

impl Engine {
    /// Makes a call unless the one under way will do.
    pub(super) fn call_meta_broker(&mut self) {
        if self.uplink.is_busy() || self.uplink.retry.is_some_and(|(at, _)| Instant::now() < at) {
            return;
        }
        if !self.health.meta_broker.load(Ordering::Relaxed) {
            // The first call after a break carries nothing, so that its answer shows what the meta-broker has.
            return self.uplink.send(&self.name, Vec::new(), Vec::new(), None, 0);
        }
        let is_due = !self.uplink.outbox.is_empty() || self.shipping.due().is_some_and(|due| due <= Instant::now());
        let logs = if is_due { self.gather_logs() } else { Vec::new() };
        let uplink = &mut self.uplink;
        let mut summary = None;
        if uplink.outbox.len() <= MAX_MESSAGES && std::mem::take(&mut uplink.summary_is_stale) {
            let capabilities = self.courier.capabilities().clone();
            summary =
                self.core.summary(self.clock.now().timestamp()).map(|summary| Summary { capabilities, ..summary });
            summary = summary.filter(|new| uplink.summary.as_ref() != Some(new));
            summary.iter().for_each(|summary| self.metrics.record_load(&summary.load));
        }
        let has_news = summary.is_some() || !logs.is_empty() || !uplink.outbox.is_empty();
        if uplink.call.is_some() && !has_news {
            return;
        }
        let events = uplink.outbox.iter().take(MAX_MESSAGES).cloned().collect();
        uplink.send(&self.name, events, logs, summary, if has_news { 0 } else { MAX_WAIT_MS });
    }

    pub(super) fn take_answer(&mut self, (request, outcome): Answer) -> Result<()> {
        self.uplink.summary_is_stale = true;
        let response = match outcome {
            Ok(response) => response,
            Err(error) => return self.take_failure(&request, error),
        };
        if !self.health.meta_broker.swap(true, Ordering::Relaxed) {
            tracing::info!(site = %self.name, "connected to {}", self.uplink.url);
            if response.acknowledged < self.uplink.last_event - self.uplink.outbox.len() as u64 {
                self.report_everything_again();
            }
        }
        let uplink = &mut self.uplink;
        ensure!(
            response.acknowledged <= uplink.last_event,
            "this site's state is older than what it has already reported: start it with an empty state folder and database"
        );
        uplink.retry = None;
        // A late copy of an earlier call may have put an old summary in place of the last.
        let was_idle = request.wait_ms > 0 && response.orders.is_empty();
        let is_new_session =
            uplink.cursor.replace(response.cursor).is_none_or(|old| old.session != response.cursor.session);
        if request.summary.is_some() || is_new_session || was_idle {
            uplink.summary.clone_from(&request.summary);
        }
        if request.summary.is_some() {
            uplink.stop_waiting_to_be_ready();
        }
        uplink.acknowledged = response.acknowledged;
        while uplink.outbox.pop_front_if(|event| event.number <= response.acknowledged).is_some() {}
        self.logs_were_stored(&request.logs);
        response.orders.into_iter().for_each(|order| self.take_order(order));
        Ok(())
    }

    fn take_failure(&mut self, request: &SyncRequest, error: ClientError) -> Result<()> {
        self.logs_were_lost(&request.logs);
        self.metrics.count_sync_failure();
        let uplink = &mut self.uplink;
        let url = &uplink.url;
        if !error.is_transient() && uplink.ready.is_some() {
            return Err(error).with_context(|| format!("{url} does not accept the site {}", self.name));
        }
        self.health.meta_broker.store(false, Ordering::Relaxed);
        if uplink.retry.is_none() {
            tracing::warn!(site = %self.name, "cannot sync with {url}, and will keep trying: {:#}", anyhow::Error::new(error));
        }
        let pause = uplink.retry.map_or(BACK_OFF.0, |(_, pause)| (pause * 2).min(BACK_OFF.1));
        uplink.retry = Some((Instant::now() + pause, pause));
        // The meta-broker may have stored the summary that was sent.
        uplink.summary = None;
        uplink.stop_waiting_to_be_ready();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Holding;

    #[async_trait::async_trait]
    impl Upstream for Holding {
        async fn sync(&self, _request: &SyncRequest) -> Result<SyncResponse, ClientError> {
            std::future::pending().await
        }
    }

    #[tokio::test]
    async fn logs_that_cannot_leave_during_a_pause_do_not_keep_the_engine_awake() {
        let url = "http://localhost".parse().unwrap();
        let mut uplink = Uplink::new(url, Arc::new(Holding), Uuid::nil(), Vec::new(), oneshot::channel().0);
        uplink.send(&"north".parse().unwrap(), Vec::new(), Vec::new(), None, MAX_WAIT_MS);
        let (logs_due, pause) = (Instant::now(), Duration::from_secs(3_600));
        uplink.retry = Some((logs_due + pause, pause));
        assert_eq!(uplink.next_wake(Some(logs_due)), Some(logs_due + pause));
    }
}
