//! The parts of a process that the engine works with. None does any I/O of its own.

use std::convert::Infallible;
use std::sync::Arc;

use anyhow::{Context, Result};
use chrono::SubsecRound;
use gridmoot_api::Timestamp;
use gridmoot_platform::outside::Clock;
use tokio::sync::mpsc;

use super::{Engine, EngineHandle, QUEUE, Route};
use crate::Config;
use crate::failover::relay::Relay;
use crate::metrics::Metrics;
use crate::peering::{self, Peers};
use crate::store::records::{PeerPost, Records};
use crate::watchers::Watchers;

pub struct Host {
    pub config: Config,
    pub engine: Arc<EngineHandle>,
    pub peers: Peers,
    pub watchers: Watchers,
    pub metrics: Metrics,
    clock: Arc<dyn Clock>,
}

impl Host {
    pub fn new(config: Config, relay: Arc<Relay>, peers: Peers, clock: Arc<dyn Clock>) -> Self {
        let engine = Arc::new(EngineHandle::new(relay));
        Self { config, engine, peers, watchers: Watchers::default(), metrics: Metrics::new(), clock }
    }

    /// Runs the engine and the links to peers for one term.
    pub async fn decide(self: Arc<Self>, records: Box<dyn Records>, post: Arc<dyn PeerPost>) -> Result<Infallible> {
        let engine = Engine::restore(self.clone(), records).await.context("cannot read the federation's state")?;
        let (calls, queue) = mpsc::channel(QUEUE);
        self.engine.reroute(Route::Local(calls));
        self.watchers.set_beside_engine(true);
        tokio::select! {
            biased;
            ended = engine.run(queue) => ended,
            ended = peering::run(&self, &post) => ended,
        }
    }

    /// Cut to the microseconds that PostgreSQL keeps.
    pub(super) fn now(&self) -> Timestamp {
        self.clock.now().trunc_subsecs(6)
    }

    pub(super) fn new_id(&self) -> uuid::Uuid {
        self.clock.new_id()
    }
}
