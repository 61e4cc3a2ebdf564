//! The built-in scheduler: a head that queues and places jobs, and an executor on each node that runs them.
//! Here the one node is the broker's own machine; `crate::cluster` gives the same head nodes that call in.

pub(crate) mod head;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use chrono::Utc;
use gridmoot_api::id::AttemptId;
use gridmoot_node::affinity::{Pinner, Share};
use gridmoot_node::executor::{Departure, Executor};
use gridmoot_node::gpus::Gpus;
use gridmoot_node::spool::Headway;
use gridmoot_policy::cluster::{Decision, NodeIndex};
use gridmoot_policy::prediction::Label;
use tokio::sync::{Notify, mpsc};

use self::head::{Head, job_of};
use super::{BatchJob, Listed, LocalScheduler, Pace, SchedulerError, Snapshot};
use crate::config::BuiltinConfig;

pub struct Builtin(Arc<Shared>);

struct Shared {
    head: Mutex<Head>,
    node: NodeIndex,
    executor: Executor,
    /// Locked after the head.
    gpus: Mutex<Gpus>,
    pass_is_due: Notify,
    changed: Notify,
}

impl Builtin {
    pub fn new(config: &BuiltinConfig) -> Result<Self> {
        let mut hardware = gridmoot_node::hardware::detect().context("cannot read this machine's hardware")?;
        hardware.size.cpus = config.cpus.unwrap_or(hardware.size.cpus);
        hardware.size.memory_mb = config.memory.map_or(hardware.size.memory_mb, |memory| memory.as_u64() >> 20);
        hardware.size.gpus = config.gpus;
        ensure!(hardware.size.cpus > 0, "the built-in scheduler needs at least one CPU to offer");
        ensure!(hardware.size.memory_mb > 0, "`builtin.memory` needs a unit, as in \"64GiB\"");

        let mut head = Head::new(config.placement);
        let (departures, departed) = mpsc::unbounded_channel();
        let (node, executor) = (head.add_node(), Executor::new(departures));
        head.set_node(node, Some((Label(0), hardware)), true);
        let (head, gpus) = (Mutex::new(head), Mutex::new(Gpus::new(config.gpus)));
        let shared = Shared { head, node, executor, gpus, pass_is_due: Notify::new(), changed: Notify::new() };
        let shared = Arc::new(shared);
        tokio::spawn(shared.clone().schedule(departed));
        Ok(Self(shared))
    }
}

impl Shared {
    fn head(&self) -> MutexGuard<'_, Head> {
        self.head.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn gpus(&self) -> MutexGuard<'_, Gpus> {
        self.gpus.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A job that cannot be told its GPUs is dropped, and the broker finds that it never started.
    fn start(&self, head: &mut Head, attempt: AttemptId) {
        let (job, mut gpus) = (head.job(attempt), self.gpus());
        gpus.retain(|other| head.scheduler.running().contains_key(other));
        if gpus.assign(attempt, job.resources.gpus) && gpus.announce(attempt, attempt, &job.workplace).is_ok() {
            return self.executor.start(attempt, job.workplace.clone());
        }
        tracing::error!(%attempt, "cannot give a job its GPUs");
        head.remove(attempt);
        self.pass_is_due.notify_one();
        self.changed.notify_one();
    }

    /// Makes one pass after each burst of arrivals and departures.
    async fn schedule(self: Arc<Self>, mut departed: mpsc::UnboundedReceiver<Departure>) {
        let (mut departures, pinner) = (Vec::new(), Pinner::new(self.executor.clone()));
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
            for decision in head.scheduler.pass(Utc::now().timestamp()) {
                if let Decision::Start { key, .. } = decision {
                    self.start(&mut head, key);
                }
            }
            let holdings_have_changed = head.holdings_have_changed();
            if holdings_have_changed {
                self.changed.notify_one();
            }
            if holdings_have_changed || head.has_malleable_jobs() {
                let shares = head.scheduler.running().iter().map(|(&job, running)| Share {
                    job,
                    runs: vec![job],
                    cpus: running.cpus,
                    malleable: running.job.is_malleable(),
                });
                pinner.set(shares.collect());
            }
        }
    }
}

#[async_trait]
impl LocalScheduler for Builtin {
    async fn submit(&self, job: &BatchJob) -> Result<(), SchedulerError> {
        self.0.head().submit(job.clone(), job_of(job, Utc::now().timestamp()));
        self.0.pass_is_due.notify_one();
        Ok(())
    }

    async fn cancel(&self, job: &Listed) -> Result<(), SchedulerError> {
        let mut head = self.0.head();
        if head.scheduler.running().contains_key(&job.attempt) {
            self.0.executor.kill(job.attempt);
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
        let mut workplaces: Vec<_> = jobs.iter().map(|job| job.workplace.clone()).collect();
        workplaces.sort_by_key(Arc::as_ptr);
        workplaces.dedup_by_key(|workplace| Arc::as_ptr(workplace));
        for workplace in workplaces {
            let adopted = self.0.executor.adopt(&workplace).await;
            for job in jobs.iter().filter(|job| adopted.contains(&job.attempt)) {
                let started = match workplace.ticket_state(job.attempt) {
                    Ok(gridmoot_node::spool::TicketState::Started(Some(at))) => at.min(Utc::now()),
                    _ => Utc::now(),
                };
                self.0.head().restore(job.clone(), job_of(job, started.timestamp()), vec![self.0.node]);
                self.0.gpus().recall(job.attempt, job.attempt, &workplace);
            }
        }
        self.0.pass_is_due.notify_one();
    }

    fn hear(&self, attempt: AttemptId, headway: Headway) {
        self.0.head().hear(attempt, headway);
        self.0.pass_is_due.notify_one();
    }

    fn pace(&self) -> Pace {
        Pace { poll: Duration::from_secs(30), rest: Duration::from_millis(20), file_lag: Duration::ZERO }
    }
}
