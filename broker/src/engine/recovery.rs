//! Rebuilds the engine from the store and the spools, whatever step the last broker stopped at.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::{Context, Result};
use gridmoot_api::name::SiteName;
use gridmoot_api::sync::Report;
use gridmoot_policy::site::{SiteCore, SiteEvent, Stage};
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

use super::attempt::{Attempt, job_of};
use super::{Engine, Finished, Metrics, Reconciler, Surroundings, Uplink};
use crate::config::Config;
use crate::scheduler::driver;
use crate::store::{Closed, Opened, Recovered};

impl Engine {
    /// `ready` is signalled later, by the first call to the meta-broker.
    pub async fn recover(
        name: SiteName,
        config: &Config,
        surroundings: Surroundings,
        ready: oneshot::Sender<()>,
    ) -> Result<Self> {
        let Surroundings { clock, mut store, meta, meta_url, scheduler, workplaces, caretaker, courier, file_lag } =
            surroundings;
        let Recovered { store: identity, open, events, history } = store.recover(&name, Finished::CAPACITY).await?;
        let mut engine = Self {
            metrics: Metrics::new(&name),
            name,
            prologue: config.prologue.clone(),
            workplaces,
            clock,
            core: SiteCore::new(config.policy.clone()),
            attempts: Default::default(),
            finished: Finished::default(),
            store,
            unsaved: Default::default(),
            changes: Default::default(),
            last_event: events.last().map_or(0, |event| event.number),
            requests: Vec::new(),
            // Replaced below, once the scheduler may be asked for a snapshot.
            driver: mpsc::unbounded_channel().0,
            notices: mpsc::unbounded_channel().1,
            reconciler: Reconciler::new(config, file_lag),
            caretaker,
            courier,
            shipping: Default::default(),
            uplink: Uplink::new(meta_url, meta, identity, events, ready),
            earliest_listing: Instant::now(),
            next_listing: Instant::now(),
            next_pruning: Instant::now(),
            health: Arc::default(),
        };
        engine.health.database.store(true, Ordering::Relaxed);
        engine.tell_core(SiteEvent::Vos(config.vos.iter().map(|(name, vo)| (name.clone(), vo.max_cpus)).collect()));
        engine.tell_core(SiteEvent::Draining(config.draining));
        history.into_iter().for_each(|closed| engine.remember(closed));
        open.into_iter().try_for_each(|opened| engine.restore(opened))?;
        engine.remove_orphans()?;
        for id in Vec::from_iter(engine.attempts.iter().filter(|(_, open)| open.cluster.is_some()).map(|(&id, _)| id)) {
            engine
                .fetch_inputs(id)
                .unwrap_or_else(|error| tracing::warn!(attempt = %id, %error, "cannot fetch inputs"));
        }
        scheduler.resume(engine.attempts.keys().filter_map(|&id| engine.batch_job(id)).collect()).await;
        (engine.driver, engine.notices) = driver::spawn(scheduler);
        Ok(engine)
    }

    fn remember(&mut self, closed: Closed) {
        self.finished.insert(closed.attempt, closed.ended_at, closed.report.clone());
        if let Closed { offer: Some(offer), started_at: Some(started), report: Report::Ended { ending, .. }, .. } =
            closed
        {
            let (started, ended) = (started.timestamp(), closed.ended_at.timestamp());
            self.tell_core(SiteEvent::PastRun { job: job_of(&offer), started, ended, ending });
        }
    }

    fn restore(&mut self, Opened { attempt: id, offer, seal, cluster, started_at }: Opened) -> Result<()> {
        let offer = offer.context("an attempt is stored without its offer")?;
        let workplace = self.workplaces.get(&offer.vo).with_context(|| {
            format!("the VO {} still has jobs here: keep it, with `max_cpus = 0`, until they are over", offer.vo)
        })?;
        let stage = match (cluster.clone(), started_at) {
            (None, _) => Stage::Held,
            (Some(cluster), None) => Stage::Submitted { cluster },
            (Some(cluster), Some(at)) => Stage::Started { cluster, at: at.timestamp() },
        };
        let mut attempt = Attempt::new(offer.clone(), workplace.clone());
        (attempt.seal, attempt.cluster, attempt.started_at, attempt.is_stored) = (seal, cluster, started_at, true);
        self.attempts.insert(id, attempt);
        self.tell_core(SiteEvent::Restored { attempt: id, job: job_of(&offer), stage });
        Ok(())
    }

    /// Removes tickets that were never committed, and what closed attempts have left.
    fn remove_orphans(&self) -> Result<()> {
        for workplace in self.workplaces.values() {
            let mut orphans = workplace.list_job_folders()?;
            orphans.extend(workplace.list()?.into_iter().map(|(id, _)| id));
            orphans.retain(|id| self.attempts.get(id).is_none_or(|attempt| attempt.cluster.is_none()));
            orphans.sort();
            orphans.dedup();
            workplace.clean(&orphans)?;
        }
        Ok(())
    }
}
