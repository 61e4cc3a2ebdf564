//! Rebuilds the engine's memory from PostgreSQL.

use std::sync::Arc;

use gridmoot_policy::meta::{MetaCore, MetaEvent, OpenAttempt, Progress};
use gridmoot_policy::workflow::FlowCore;
use tokio::time::Instant;

use super::guests::Guests;
use super::outbox::Kind;
use super::sites::Link;
use super::{Engine, Host};
use crate::store::Stored;
use crate::store::records::Records;

impl Engine {
    #[tracing::instrument(skip_all)]
    pub(super) async fn restore(host: Arc<Host>, mut records: Box<dyn Records>) -> anyhow::Result<Self> {
        let (began, now) = (Instant::now(), host.now());
        let (federation, guests) = (records.federation().await?, Guests::restore(&mut *records).await?);
        let core = MetaCore::new(host.config.policy.clone(), federation, now.timestamp());
        let mut engine = Self {
            host,
            records,
            core: FlowCore::new(core),
            guests,
            now,
            read_at: began,
            links: Default::default(),
            shares: Default::default(),
            unfinished: Default::default(),
            bulk: Default::default(),
            open: Default::default(),
            arrays: Default::default(),
            batch: Default::default(),
            answers: Default::default(),
            due: Default::default(),
            deadlines: Default::default(),
            next_tick: began,
        };
        engine.restore_sites().await?;
        engine.refresh().await?;
        engine.records.past_runs(&mut |run| engine.core.handle(now.timestamp(), run)).await?;
        engine.restore_attempts().await?;
        engine.restore_flows().await?;
        engine.restore_jobs().await?;
        engine.refresh().await?;
        engine.greet_peers();
        engine.records.prepare().await?;
        let unfinished_jobs: u64 = engine.unfinished.values().sum();
        tracing::info!(sites = engine.links.len(), unfinished_jobs, took = ?began.elapsed(), "scheduling");
        Ok(engine)
    }

    async fn restore_sites(&mut self) -> Stored<()> {
        for contact in self.records.contacts().await? {
            let link = Link {
                id: contact.id,
                summary: contact.summary().map(Arc::new),
                stores: contact.stores,
                acknowledged: contact.acknowledged as u64,
                last_seen_at: contact.last_seen_at,
                ..Link::default()
            };
            self.add_link(contact.name.0, link);
        }
        Ok(())
    }

    async fn restore_attempts(&mut self) -> Stored<()> {
        for attempt in self.records.open_attempts().await? {
            if !self.links.contains_key(&attempt.site) {
                // The site was removed while no engine ran. The next refresh removes it again, with its attempts.
                self.add_link(attempt.site.clone(), Link::default());
            }
            if !attempt.accepted {
                self.order(&attempt.site, attempt.id, Kind::Offer);
            }
            self.open.insert(attempt.id.job, attempt);
        }
        self.links.values_mut().for_each(|link| link.outbox.presume_sent());
        Ok(())
    }

    async fn restore_jobs(&mut self) -> Stored<()> {
        self.records
            .open_jobs(&mut |mut job, progress| {
                job.route = self.guests.open.get(&job.id).map(|guest| guest.route.clone());
                *self.unfinished.entry(job.vo.clone()).or_default() += 1;
                self.bulk.add(&job);
                let open = self.open.get(&job.id).map(|attempt| OpenAttempt {
                    site: attempt.site.clone(),
                    placement: attempt.placement,
                    started: attempt.started_at.map(|at| at.timestamp()),
                    withdrawing: attempt.withdrawing,
                });
                self.core
                    .handle(self.now.timestamp(), MetaEvent::Restored { job, progress: Progress { open, ..progress } });
            })
            .await
    }
}
