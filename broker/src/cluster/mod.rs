//! The built-in scheduler on many machines: the server that node agents and the cluster's operators call.
//!
//! Towards the rest of the broker it plays each job's runner: it takes the ticket, and writes the logs and the exit
//! record that an agent sends. So nodes need no shared file system, and the guarantees are those of any batch system.

mod access;
mod calibration;
mod changes;
mod heartbeat;
mod launches;
mod mapping;
mod member;
mod routes;
mod runs;
mod state;
mod store;
mod tasks;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use chrono::Utc;
use gridmoot_api::id::AttemptId;
use gridmoot_api::name::VoName;
use gridmoot_api::sync::Refusal;
use gridmoot_node::spool::Headway;
use gridmoot_platform::database::Database;
use gridmoot_platform::http::{self, ListenConfig};
use gridmoot_platform::service::Service;
use serde::Deserialize;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};

use self::state::State;
use self::store::{Placed, Store};
use crate::config::Config;
use crate::scheduler::{BatchJob, Listed, LocalScheduler, Pace, SchedulerError, Snapshot};

/// Between looks at which nodes have fallen silent.
const REVIEW_EVERY: Duration = Duration::from_secs(1);

/// The `[cluster]` table. With it, the built-in scheduler runs jobs on node agents, and none on its own machine.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ClusterConfig {
    /// Where agents and operators call.
    pub listen: ListenConfig,
    /// How long a node may be silent before its jobs are given up.
    #[serde(with = "humantime_serde")]
    pub lost_after: Duration,
}

impl Default for ClusterConfig {
    fn default() -> Self {
        let listen = ListenConfig::loopback(ListenConfig::DEFAULT_PORT + 1);
        Self { listen, lost_after: Duration::from_secs(300) }
    }
}

pub(crate) struct Cluster {
    state: Mutex<State>,
    store: Store,
    vos: BTreeMap<VoName, Option<String>>,
    /// Held while a node's or an operator's change is stored and then applied, so that the two happen in one order.
    changing: tokio::sync::Mutex<()>,
    pass_is_due: Notify,
    changed: Notify,
}

/// Returns the scheduler and its listener, which turns callers away until the scheduler has been resumed.
pub(crate) async fn start(
    settings: &ClusterConfig,
    config: &Config,
    dir: &Path,
    database: Database,
) -> Result<(Arc<dyn LocalScheduler>, Service)> {
    ensure!(
        settings.lost_after >= member::SILENT_AFTER,
        "`cluster.lost_after` must be at least {:?}",
        member::SILENT_AFTER
    );
    let store = Store::new(database);
    access::write_first_token(&store, dir).await?;
    let cluster = Arc::new(Cluster {
        state: Mutex::new(State::new(config.builtin.placement, settings.lost_after, store.load().await?)),
        store,
        vos: config.vos.iter().map(|(name, vo)| (name.clone(), vo.account.clone())).collect(),
        changing: Default::default(),
        pass_is_due: Notify::new(),
        changed: Notify::new(),
    });
    let served = cluster.clone();
    let (url, listener) = http::serve(&settings.listen, move |routes| routes::configure(routes, served.clone()))?;
    tracing::info!(%url, "listening for nodes and operators");
    tokio::spawn(cluster.clone().schedule());
    Ok((cluster, listener))
}

impl Cluster {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Makes one pass after each burst of news, and gives up the jobs of lost nodes.
    async fn schedule(self: Arc<Self>) {
        let mut reviewed = Instant::now();
        loop {
            timeout(REVIEW_EVERY, self.pass_is_due.notified()).await.ok();
            if reviewed.elapsed() >= REVIEW_EVERY {
                // Time in which this broker itself stood still counts against no node.
                let lost = self.state().review(reviewed.elapsed().saturating_sub(2 * REVIEW_EVERY));
                reviewed = Instant::now();
                for (attempt, cause) in lost {
                    self.give_up(attempt, &cause).await.ok();
                }
            }
            if self.state().pass(Utc::now().timestamp()) {
                self.changed.notify_one();
            }
        }
    }
}

#[async_trait]
impl LocalScheduler for Cluster {
    async fn submit(&self, job: &BatchJob) -> Result<(), SchedulerError> {
        let unreadable = |error| SchedulerError::Refused {
            cause: Refusal::Fault,
            message: format!("cannot read its ticket: {error}"),
        };
        let ticket = job.workplace.ticket(job.attempt).map_err(unreadable)?;
        self.state().submit(job.clone(), ticket, Utc::now().timestamp());
        self.pass_is_due.notify_one();
        Ok(())
    }

    async fn cancel(&self, job: &Listed) -> Result<(), SchedulerError> {
        self.state().cancel(job.attempt);
        self.pass_is_due.notify_one();
        Ok(())
    }

    async fn snapshot(&self) -> Result<Snapshot, SchedulerError> {
        Ok(self.state().head.snapshot())
    }

    async fn changed(&self) {
        self.changed.notified().await
    }

    async fn resume(&self, jobs: Vec<BatchJob>) {
        let stale: Vec<Placed> = self.state().resume(jobs);
        for placed in stale {
            self.store.forget_placement(placed.attempt).await.ok();
        }
    }

    fn hear(&self, attempt: AttemptId, headway: Headway) {
        self.state().head.hear(attempt, headway);
        self.pass_is_due.notify_one();
    }

    fn pace(&self) -> Pace {
        Pace { poll: Duration::from_secs(30), rest: Duration::from_millis(20), file_lag: Duration::ZERO }
    }
}
