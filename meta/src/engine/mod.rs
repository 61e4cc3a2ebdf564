//! The loop round `MetaCore`, and the only writer of jobs.
//!
//! Each turn takes every waiting call, feeds the core, stores all that changed in one commit, and only then answers
//! callers and sends orders. Memory runs ahead of PostgreSQL within a turn, so after any error the engine is
//! dropped, and another is restored in its place.

mod actions;
mod bulk;
pub mod calls;
mod delivery;
mod flows;
mod guests;
mod handle;
mod host;
mod intake;
mod outbox;
mod restore;
mod sites;
mod sync;
mod time;

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use gridmoot_api::Timestamp;
use gridmoot_api::id::JobId;
use gridmoot_api::name::{SiteName, VoName};
use gridmoot_api::share::Share;
use gridmoot_policy::meta::MetaEvent;
use gridmoot_policy::workflow::FlowCore;
use rustc_hash::FxHashMap;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};
use tracing::Instrument;

use self::bulk::Bulk;
use self::calls::{
    Answer, Call, Cancel, CancelWorkflow, DryRun, Exchange, Explain, ForecastWorkflow, Obey, Rejection, ShowTo,
    StartWorkflow, Submit,
};
use self::flows::OpenArray;
use self::guests::Guests;
use self::handle::Envelope;
pub use self::handle::{EngineHandle, QUEUE, Reply, Route};
pub use self::host::Host;
use self::sites::Link;
use crate::store::Stored;
use crate::store::attempts::Attempt;
use crate::store::batch::Batch;
use crate::store::records::Records;

/// Calls that share one commit, at most.
const CALLS_PER_TURN: usize = 1_024;
/// How often chores are done. Nothing on a job's path waits for this.
const TICK: Duration = Duration::from_secs(1);

struct Engine {
    host: Arc<Host>,
    records: Box<dyn Records>,
    core: FlowCore,
    /// When this turn began.
    now: Timestamp,
    read_at: Instant,
    links: BTreeMap<SiteName, Link>,
    shares: FxHashMap<VoName, Share>,
    /// Jobs that have not ended, for the limit on them.
    unfinished: FxHashMap<VoName, u64>,
    bulk: Bulk,
    /// Each job's open attempt.
    open: FxHashMap<JobId, Attempt>,
    arrays: FxHashMap<JobId, OpenArray>,
    guests: Guests,
    batch: Batch,
    /// Answers that wait for the batch to commit.
    answers: Vec<(Reply, Result<Answer, Rejection>)>,
    /// Sites whose held calls may have something to be answered with.
    due: BTreeSet<SiteName>,
    /// When each held call must be answered.
    deadlines: BTreeSet<(Instant, SiteName)>,
    next_tick: Instant,
}

impl Engine {
    async fn run(mut self, mut queue: mpsc::Receiver<Envelope>) -> Result<Infallible> {
        let (host, mut calls) = (self.host.clone(), Vec::new());
        loop {
            self.turn(&mut calls).await?;
            tokio::select! {
                biased;
                () = host.engine.registry_changed.notified() => self.refresh().await?,
                _ = queue.recv_many(&mut calls, CALLS_PER_TURN) => {}
                () = sleep_until(self.next_wake()) => {}
            }
        }
    }

    async fn turn(&mut self, calls: &mut Vec<Envelope>) -> Result<()> {
        self.read_clock()?;
        let mut intake = self.prepare_intake(calls).await?;
        let mut questions = Vec::new();
        for Envelope { call, reply, .. } in calls.drain(..) {
            match call {
                Call::Submit(Submit(job)) => {
                    let admitted = self.submit(job, &mut intake);
                    self.answers.push((reply, admitted.map(Answer::Submit)));
                }
                Call::Cancel(Cancel(job)) => {
                    self.cancel(job);
                    self.answers.push((reply, Ok(Answer::Cancel(()))));
                }
                Call::StartWorkflow(StartWorkflow(workflow)) => {
                    let admitted = self.start_workflow(workflow).await?;
                    self.answers.push((reply, admitted.map(Answer::StartWorkflow)));
                }
                Call::CancelWorkflow(CancelWorkflow(workflow)) => {
                    self.cancel_workflow(workflow);
                    self.answers.push((reply, Ok(Answer::CancelWorkflow(()))));
                }
                Call::Refresh(_) => {
                    self.refresh().await?;
                    self.answers.push((reply, Ok(Answer::Refresh(()))));
                }
                Call::Obey(Obey(orders)) => {
                    self.obey(&orders).await?;
                    self.answers.push((reply, Ok(Answer::Obey(()))));
                }
                Call::Exchange(Exchange(request)) => self.exchange(&request, reply),
                Call::ListSites(_)
                | Call::Explain(_)
                | Call::DryRun(_)
                | Call::ShowTo(_)
                | Call::ForecastWorkflow(_) => questions.push((call, reply)),
            }
        }
        if self.next_tick <= Instant::now() {
            self.next_tick = Instant::now() + TICK;
            self.tend_sites();
            self.host.metrics.publish(self.sites(), &self.unfinished);
        }
        self.decide();
        self.commit().await?;
        self.deliver().await?;
        for (question, reply) in questions {
            reply.send(self.look_up(question)).ok();
        }
        Ok(())
    }

    /// Answers a call that changes nothing.
    fn look_up(&mut self, question: Call) -> Result<Answer, Rejection> {
        let now = self.now.timestamp();
        match question {
            Call::Explain(Explain(job)) => Ok(Answer::Explain(self.core.explain(now, job))),
            Call::DryRun(DryRun(job)) => Ok(Answer::DryRun(self.core.dry_run(now, &job.for_policy()))),
            Call::ForecastWorkflow(ForecastWorkflow(id)) => Ok(Answer::ForecastWorkflow(self.core.forecast(now, id))),
            Call::ShowTo(ShowTo(peer)) => self.show_to(&peer).map(Answer::ShowTo),
            _ => Ok(Answer::ListSites(self.sites())),
        }
    }

    fn tell(&mut self, event: MetaEvent) {
        self.core.handle(self.now.timestamp(), event);
    }

    async fn commit(&mut self) -> Stored<()> {
        let batch = mem::take(&mut self.batch);
        if !batch.is_empty() {
            let span = tracing::debug_span!("commit", new_jobs = batch.new_jobs.len(), changed = batch.jobs.len());
            let began = Instant::now();
            let ended = self.records.commit(&batch).instrument(span).await?;
            self.host.metrics.committed(&batch, &ended, began.elapsed());
            for job in ended {
                self.unfinished.entry(job.vo).and_modify(|count| *count = count.saturating_sub(1));
            }
            batch.jobs.iter().filter(|(_, job)| job.ended_at.is_some()).for_each(|(id, _)| self.bulk.remove(*id));
            // Those who wait for an array or a workflow care for its end, not for each step of its parts.
            let jobs = batch.jobs.iter().filter(|(_, job)| job.elements.is_none() || job.ended_at.is_some());
            let workflows = batch.workflows.values().filter(|workflow| workflow.ended_at.is_some());
            self.host.watchers.wake(jobs.map(|(id, _)| *id).chain(workflows.map(|workflow| workflow.id.into())));
            batch.peering.positions.keys().for_each(|peer| self.host.peers.wake(peer));
        }
        // Callers take their jobs back, which costs a copy while the batch still shares them.
        drop(batch);
        for (reply, answer) in self.answers.drain(..) {
            reply.send(answer).ok();
        }
        Ok(())
    }

    fn next_wake(&self) -> Instant {
        if self.core.is_behind() {
            return Instant::now();
        }
        let core = self.core.next_wake().map(|at| {
            // Its clock has whole seconds, so it can have nothing new to say before the next.
            let wait_ms = at.max(self.now.timestamp() + 1).saturating_mul(1000) - self.host.now().timestamp_millis();
            Instant::now() + Duration::from_millis(wait_ms.max(0) as u64).min(TICK)
        });
        let held_call = self.deadlines.first().map(|(deadline, _)| *deadline);
        [core, held_call].into_iter().flatten().fold(self.next_tick, Instant::min)
    }
}
