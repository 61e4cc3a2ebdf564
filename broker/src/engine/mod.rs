//! The loop round `SiteCore`. Each turn takes in whatever has happened, lets the core decide, commits the changes
//! in one statement, and only then tells the scheduler and the meta-broker.

mod attempt;
mod decisions;
mod finished;
mod logs;
mod metrics;
mod orders;
mod progress;
mod reconcile;
mod recovery;
mod surroundings;
mod sweeper;
mod transfers;
mod uplink;
mod watch;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::Result;
use futures_util::FutureExt;
use gridmoot_api::Timestamp;
use gridmoot_api::id::AttemptId;
use gridmoot_api::name::{SiteName, VoName};
use gridmoot_api::sync::{Event, Report};
use gridmoot_platform::outside::Clock;
use gridmoot_policy::site::{SiteCore, SiteEvent};
use rustc_hash::{FxHashMap, FxHashSet};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};
use tokio::time::{Instant, sleep, sleep_until};

use self::attempt::Attempt;
use self::finished::Finished;
use self::logs::Shipping;
use self::metrics::Metrics;
use self::reconcile::Reconciler;
pub use self::surroundings::{Caretaker, SpoolFiles, Surroundings};
use self::uplink::Uplink;
pub use self::watch::Signs;
use crate::files::Courier;
use crate::listener::Health;
use crate::scheduler::driver::{Notice, Request};
use crate::store::{Changes, Closed, Records};

/// Between listings of the spools, which stand in for call-backs on a shared file system.
const LIST_EVERY: Duration = Duration::from_secs(1);
const LIST_EVERY_WHEN_IDLE: Duration = Duration::from_secs(10);
const PRUNE_EVERY: Duration = Duration::from_secs(3600);
const COMMIT_RETRY: Duration = Duration::from_millis(500);

pub struct Engine {
    name: SiteName,
    prologue: Option<String>,
    workplaces: BTreeMap<VoName, Arc<dyn SpoolFiles>>,
    clock: Arc<dyn Clock>,
    core: SiteCore,
    attempts: FxHashMap<AttemptId, Attempt>,
    finished: Finished,

    store: Box<dyn Records>,
    /// The open attempts that differ from their rows.
    unsaved: FxHashSet<AttemptId>,
    changes: Changes,
    last_event: u64,
    /// For the scheduler, once `changes` are committed.
    requests: Vec<Request>,

    driver: UnboundedSender<Request>,
    notices: UnboundedReceiver<Notice>,
    reconciler: Reconciler,
    caretaker: Box<dyn Caretaker>,
    courier: Courier,
    shipping: Shipping,
    uplink: Uplink,
    earliest_listing: Instant,
    next_listing: Instant,
    next_pruning: Instant,
    health: Arc<Health>,
    metrics: Metrics,
}

impl Engine {
    pub(crate) fn health(&self) -> Arc<Health> {
        self.health.clone()
    }

    /// Returns only if the meta-broker turns the site away at its first call, or knows more of it than its store does.
    pub async fn run(mut self) -> Result<()> {
        loop {
            self.keep_house().await;
            self.decide();
            self.commit().await;
            self.call_meta_broker();
            if !self.changes.is_empty() {
                continue;
            }
            if !self.attempts.is_empty() {
                self.next_listing = self.earliest_listing;
            }

            let wake = self.next_wake();
            tokio::select! {
                biased;
                answer = self.uplink.answer() => self.take_answer(answer)?,
                signs = self.caretaker.signs() => self.take_signs(signs),
                Some(notice) = self.notices.recv() => self.take_notice(notice),
                Some(delivered) = self.courier.delivered() => self.take_delivery(delivered),
                () = sleep_until(wake) => {}
            }
            // Whatever else is ready shares the commit.
            if let Some(signs) = self.caretaker.signs().now_or_never() {
                self.take_signs(signs);
            }
            while let Ok(notice) = self.notices.try_recv() {
                self.take_notice(notice);
            }
        }
    }

    fn next_wake(&self) -> Instant {
        let until = |at: Timestamp| (at - self.clock.now()).to_std().ok().filter(|wait| !wait.is_zero());
        let core = self.core.next_wake().and_then(|at| Timestamp::from_timestamp(at, 0));
        let core = core.map(|at| Instant::now() + until(at).unwrap_or(Duration::from_millis(100)));
        [core, self.uplink.next_wake(self.shipping.due())].into_iter().flatten().fold(self.next_listing, Instant::min)
    }

    async fn keep_house(&mut self) {
        let now = Instant::now();
        if now >= self.next_listing {
            self.list_spools();
            // A job can fill its spool with files, so listings get a bounded part of the engine's time.
            self.earliest_listing = Instant::now() + LIST_EVERY.max(now.elapsed() * 20);
            self.next_listing = self.earliest_listing + LIST_EVERY_WHEN_IDLE;
        }
        if now >= self.next_pruning {
            self.next_pruning = now + PRUNE_EVERY;
            if let Err(error) = self.store.prune_history().await {
                tracing::warn!("cannot prune the history: {error:#}");
            }
        }
    }

    /// Nothing else may happen until the database takes the changes, so this tries for ever.
    async fn commit(&mut self) {
        let mut changes = std::mem::take(&mut self.changes);
        changes.opened.extend(self.unsaved.drain().filter_map(|id| Some(self.attempts.get_mut(&id)?.save())));
        if !changes.is_empty() {
            while let Err(error) = self.store.commit(&changes, self.uplink.acknowledged()).await {
                if self.health.database.swap(false, Ordering::Relaxed) {
                    tracing::error!(site = %self.name, "cannot commit, and will keep trying: {error:#}");
                }
                sleep(COMMIT_RETRY).await;
            }
            self.health.database.store(true, Ordering::Relaxed);
        }
        for request in self.requests.drain(..) {
            self.driver.send(request).ok();
        }
        self.uplink.post(changes.events);
        // Only now, because an open attempt without a ticket counts as started.
        let used = changes.closed.iter().filter(|closed| closed.cluster.is_some());
        self.caretaker
            .sweep(used.filter_map(|closed| Some((closed.offer.as_ref()?.vo.clone(), closed.attempt))).collect());
    }

    fn tell_core(&mut self, event: SiteEvent) {
        self.core.handle(self.clock.now().timestamp(), event);
        self.uplink.summary_may_have_changed();
    }

    fn report(&mut self, attempt: AttemptId, at: Timestamp, report: Report) {
        self.last_event += 1;
        self.changes.events.push(Event { number: self.last_event, attempt, at, report });
    }

    /// Makes an attempt's final report, and moves it to the history.
    fn close(&mut self, id: AttemptId, ended_at: Timestamp, report: Report) {
        self.metrics.count_closed(&report);
        self.report(id, ended_at, report.clone());
        self.finished.insert(id, ended_at, report.clone());
        self.shipping.forget(id);
        let (offer, cluster, started_at) = match self.attempts.remove(&id) {
            Some(attempt) => {
                attempt.note(&report);
                (Some(attempt.offer), attempt.cluster, attempt.started_at)
            }
            None => (None, None, None),
        };
        self.changes.closed.push(Closed { attempt: id, offer, cluster, started_at, ended_at, report });
    }
}
