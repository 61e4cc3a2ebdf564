//! Sees one run through: claims its ticket, gives it to a runner, and sends the broker what the runner writes.
//! It can take up a run at any stage, as it does after the agent has restarted.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use gridmoot_api::client::ClientError;
use gridmoot_api::id::AttemptId;
use gridmoot_api::job::LogStream;
use gridmoot_api::name::NodeName;
use gridmoot_api::sync::LogChunk;
use serde::Serialize;
use serde::de::DeserializeOwned;
use uuid::Uuid;

use super::folder::Mark;
use super::protocol::{CHUNK_BYTES, Claim, End};
use super::{Shared, launcher};
use crate::spool::{Part, TicketState, Workplace};

/// Logs are looked at often at first, and less often as a job runs on.
const LOOK_EVERY: (Duration, Duration) = (Duration::from_millis(50), Duration::from_millis(500));

pub struct Run {
    pub shared: Arc<Shared>,
    pub workplace: Arc<Workplace>,
    pub node: NodeName,
    pub id: AttemptId,
    /// The same as `id`, unless this is a launch.
    pub job: AttemptId,
}

impl Run {
    pub async fn follow(self) {
        let end = match self.see_through().await {
            Ok(end) => end,
            // The broker lists the run again if it still wants it, as it does a launch after a restart.
            Err(error) if error.is::<ClientError>() => return,
            Err(error) => End::Unrecorded { cause: format!("{error:#}") },
        };
        if self.shared.executor.runner(self.id).is_none()
            && let Err(error) = self.call::<()>("end", &end).await
        {
            tracing::debug!(attempt = %self.id, "the broker does not want this run's end: {error:#}");
        }
    }

    async fn see_through(&self) -> Result<End> {
        let (id, executor) = (self.id, &self.shared.executor);
        let seal = match self.shared.folder.mark_of(id)? {
            Some(mark) => mark.seal,
            None => self.claim().await?,
        };
        if executor.runner(id).is_none() && self.workplace.ticket_state(id)? == TicketState::Waiting {
            executor.start(id, self.workplace.clone());
        }
        // The runner may give up, or be cancelled, while its inbox fills.
        tokio::select! {
            relayed = self.relay() => relayed?,
            Err(error) = self.fill_inbox() => return Err(error),
        }
        self.send_outbox().await?;
        let cause = || self.workplace.notes(id).unwrap_or_else(|| "its runner vanished".into());
        Ok(self.workplace.exit_record(id, seal).map_or_else(|| End::Unrecorded { cause: cause() }, End::Recorded))
    }

    /// Sends logs and reports until the runner is done.
    async fn relay(&self) -> Result<()> {
        let (id, executor) = (self.id, &self.shared.executor);
        let (began, mut departures) = (Instant::now(), self.shared.departures.clone());
        let (mut offsets, mut headway) = ([(LogStream::Stdout, 0), (LogStream::Stderr, 0)], None);
        loop {
            let is_over = executor.runner(id).is_none();
            for (stream, offset) in &mut offsets {
                self.send_log(*stream, offset, is_over).await?;
            }
            if is_over {
                return Ok(());
            }
            if let Some(news) = self.workplace.headway(id).filter(|news| headway != Some(*news)) {
                self.call::<()>("progress", headway.insert(news)).await?;
            }
            let pause = (began.elapsed() / 10).clamp(LOOK_EVERY.0, LOOK_EVERY.1);
            tokio::time::timeout(pause, departures.changed()).await.ok();
        }
    }

    /// The mark is written before any runner is, so a run without one has never started here.
    async fn claim(&self) -> Result<Uuid> {
        let Claim { mut ticket, gang } = self.call("claim", &self.shared.folder.store).await?;
        ticket.spec.env.insert("GRIDMOOT_NODE".into(), self.node.to_string());
        if let Some(gang) = gang {
            launcher::equip(&self.shared, self.id, &gang, &mut ticket.spec.env).await?;
        }
        if self.id != self.job {
            launcher::enter(&self.workplace.spool.job_folder(self.job), &mut ticket.spec);
        }
        self.workplace.prepare()?;
        if crate::staging::has_inbox(&ticket.spec) {
            self.workplace.parcels(self.id, Part::Inbox).make()?;
        }
        self.workplace.issue(self.id, &ticket)?;
        self.shared.folder.mark(self.id, &Mark { job: self.job, vo: ticket.vo, seal: ticket.seal })?;
        Ok(ticket.seal)
    }

    /// The broker answers with the length that it has, which is where the next chunk begins.
    async fn send_log(&self, stream: LogStream, offset: &mut u64, is_over: bool) -> Result<()> {
        let mut must_confirm = is_over && *offset > 0;
        loop {
            let bytes = self.workplace.log(self.id, stream, *offset, CHUNK_BYTES);
            if bytes.is_empty() && !std::mem::take(&mut must_confirm) {
                return Ok(());
            }
            *offset = self.call("log", &LogChunk { attempt: self.id, stream, offset: *offset, bytes }).await?;
        }
    }

    pub(super) async fn call<T: DeserializeOwned>(&self, what: &str, body: &impl Serialize) -> Result<T> {
        self.shared.uplink.post(&["runs", &self.id.to_string(), what], body).await
    }
}
