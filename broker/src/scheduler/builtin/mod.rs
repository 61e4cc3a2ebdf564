//! The built-in scheduler: a head that queues and places jobs, and an executor on each node that runs them.

mod head;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use chrono::Utc;
use gridmoot_node::executor::{Departure, Executor};
use tokio::sync::{Notify, mpsc};

use self::head::{Head, NodeId};
use super::{BatchJob, Listed, LocalScheduler, Pace, SchedulerError, Snapshot};
use crate::config::BuiltinConfig;

pub struct Builtin(Arc<Shared>);

struct Shared {
    head: Mutex<Head>,
    /// The broker's own machine.
    local: (NodeId, Executor),
    pass_is_due: Notify,
    changed: Notify,
}

impl Builtin {
    pub fn new(config: &BuiltinConfig) -> Result<Self> {
        let mut hardware = gridmoot_node::hardware::detect().context("cannot read this machine's hardware")?;
        hardware.size.cpus = config.cpus.unwrap_or(hardware.size.cpus);
        hardware.size.memory_mb = config.memory.map_or(hardware.size.memory_mb, |memory| memory.as_u64() >> 20);
        ensure!(hardware.size.cpus > 0, "the built-in scheduler needs at least one CPU to offer");
        ensure!(hardware.size.memory_mb > 0, "`builtin.memory` needs a unit, as in \"64GiB\"");

        let mut head = Head::new(config.backfilling);
        let (departures, departed) = mpsc::unbounded_channel();
        let local = (head.add_node(hardware), Executor::new(departures));
        let shared = Shared { head: Mutex::new(head), local, pass_is_due: Notify::new(), changed: Notify::new() };
        let shared = Arc::new(shared);
        tokio::spawn(shared.clone().schedule(departed));
        Ok(Self(shared))
    }
}

impl Shared {
    fn head(&self) -> MutexGuard<'_, Head> {
        self.head.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Makes one pass after each burst of arrivals and departures.
    async fn schedule(self: Arc<Self>, mut departed: mpsc::UnboundedReceiver<Departure>) {
        let mut departures = Vec::new();
        loop {
            tokio::select! {
                _ = departed.recv_many(&mut departures, usize::MAX) => {}
                () = self.pass_is_due.notified() => {}
            }
            let mut head = self.head();
            for Departure { attempt, orderly } in departures.drain(..) {
                head.remove(attempt);
                if !orderly {
                    self.changed.notify_one();
                }
            }
            for (_node, job) in head.pass(Utc::now().timestamp()) {
                self.local.1.start(job.attempt, job.workplace);
            }
        }
    }
}

#[async_trait]
impl LocalScheduler for Builtin {
    async fn submit(&self, job: &BatchJob) -> Result<(), SchedulerError> {
        self.0.head().submit(job.clone(), Utc::now().timestamp());
        self.0.pass_is_due.notify_one();
        Ok(())
    }

    async fn cancel(&self, job: &Listed) -> Result<(), SchedulerError> {
        let mut head = self.0.head();
        if head.node_of(job.attempt).is_some() {
            self.0.local.1.kill(job.attempt);
        } else {
            head.remove(job.attempt);
            self.0.pass_is_due.notify_one();
            self.0.changed.notify_one();
        }
        Ok(())
    }

    async fn snapshot(&self) -> Result<Snapshot, SchedulerError> {
        Ok(self.0.head().snapshot())
    }

    async fn changed(&self) {
        self.0.changed.notified().await
    }

    async fn resume(&self, jobs: Vec<BatchJob>) {
        let (node, executor) = &self.0.local;
        let mut workplaces: Vec<_> = jobs.iter().map(|job| job.workplace.clone()).collect();
        workplaces.sort_by_key(Arc::as_ptr);
        workplaces.dedup_by_key(|workplace| Arc::as_ptr(workplace));
        for workplace in workplaces {
            let adopted = executor.adopt(&workplace).await;
            for job in jobs.iter().filter(|job| adopted.contains(&job.attempt)) {
                let started = match workplace.progress(job.attempt) {
                    Ok(gridmoot_node::spool::Progress::Started(Some(at))) => at.min(Utc::now()),
                    _ => Utc::now(),
                };
                self.0.head().restore(job.clone(), *node, started.timestamp());
            }
        }
    }

    fn pace(&self) -> Pace {
        Pace { poll: Duration::from_secs(30), rest: Duration::from_millis(20), file_lag: Duration::ZERO }
    }
}
