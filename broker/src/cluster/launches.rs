//! Commands that a job starts on its own nodes. Each is a run with a ticket, so the job's account and limits hold.
//! Launches are not stored: after a restart each launcher's next call names its own again.

use std::collections::BTreeMap;
use std::sync::Arc;

use actix_web::http::StatusCode;
use gridmoot_api::ending::Ending;
use gridmoot_api::id::AttemptId;
use gridmoot_api::job::LogStream;
use gridmoot_api::problem::FieldError;
use gridmoot_api::spec::JobSpec;
use gridmoot_api::sync::LogChunk;
use gridmoot_node::agent::protocol::{CHUNK_BYTES, FIRST_LAUNCH, HOLD, Launch, Launched};
use gridmoot_node::spool::{Ticket, Workplace};
use gridmoot_platform::http::HttpError;
use gridmoot_policy::cluster::NodeIndex;
use tokio::sync::Notify;
use uuid::Uuid;

use super::Cluster;

/// Launches of one job, for each of its CPUs.
const LAUNCHES_PER_CPU: usize = 1_000;

/// One job's launches.
#[derive(Default)]
pub struct Launches(BTreeMap<AttemptId, Entry>);

struct Entry {
    node: NodeIndex,
    command: Vec<String>,
    ending: Option<Ending>,
    news: Arc<Notify>,
}

impl Launches {
    pub fn running_on(&self, node: NodeIndex) -> impl Iterator<Item = AttemptId> {
        self.0.iter().filter(move |(_, entry)| entry.node == node && entry.ending.is_none()).map(|(&id, _)| id)
    }

    /// It has the job's variables and size, and none of its files.
    pub fn ticket(&self, id: AttemptId, job: &Ticket) -> Option<Ticket> {
        let command = self.0.get(&id)?.command.clone();
        let spec = JobSpec { command, env: job.spec.env.clone(), resources: job.spec.resources, ..JobSpec::default() };
        Some(Ticket { seal: Uuid::new_v4(), spec, ..job.clone() })
    }

    pub fn wake(&self, id: AttemptId) {
        self.0.get(&id).inspect(|entry| entry.news.notify_one());
    }

    pub fn end(&mut self, id: AttemptId, ending: Ending) {
        self.0.entry(id).and_modify(|entry| entry.ending = Some(ending));
        self.wake(id);
    }

    /// Removes their logs, once the job is over.
    pub fn close(self, workplace: &Workplace) {
        if let Err(error) = workplace.clean(&self.0.into_keys().collect::<Vec<_>>()) {
            tracing::warn!(%error, "cannot remove the logs of a job's launches");
        }
    }
}

impl Cluster {
    /// Starts the command unless it has been, and answers with its next output or its end.
    pub(super) async fn launch(&self, attempt: AttemptId, launch: Launch) -> Result<Launched, HttpError> {
        let (id, offsets) = (AttemptId { number: launch.number | FIRST_LAUNCH, ..attempt }, launch.offsets);
        let (workplace, news) = self.open_launch(attempt, id, launch)?;
        let look = || {
            // The end is read first, as it comes after the last output.
            let ending = self.state().work.get(&attempt).and_then(|work| work.launches.0.get(&id)?.ending.clone());
            let chunk = |(stream, offset)| LogChunk {
                attempt: id,
                stream,
                offset,
                bytes: workplace.log(id, stream, offset, CHUNK_BYTES),
            };
            let chunks = [LogStream::Stdout, LogStream::Stderr].into_iter().zip(offsets).map(chunk);
            let output: Vec<LogChunk> = chunks.filter(|chunk| !chunk.bytes.is_empty()).collect();
            Launched { ending: ending.filter(|_| output.is_empty()), output }
        };
        let first = look();
        if first.ending.is_some() || !first.output.is_empty() {
            return Ok(first);
        }
        tokio::time::timeout(HOLD, news.notified()).await.ok();
        Ok(look())
    }

    fn open_launch(
        &self,
        attempt: AttemptId,
        id: AttemptId,
        launch: Launch,
    ) -> Result<(Arc<Workplace>, Arc<Notify>), HttpError> {
        let state = &mut *self.state();
        let work = state.work.get_mut(&attempt).ok_or_else(|| HttpError::not_found("the job is over"))?;
        if !work.launches.0.contains_key(&id) {
            let is_meant = |node: &NodeIndex| {
                let seat = state.members[*node].seat();
                seat.is_some_and(|seat| seat.node.as_str() == launch.node || launch.node.parse() == Ok(seat.address))
            };
            let node = work.seats.iter().copied().find(is_meant);
            let node = node
                .ok_or_else(|| FieldError::new("node", format!("{:?} is not one of this job's nodes", launch.node)))?;
            if work.launches.0.len() >= LAUNCHES_PER_CPU * work.seats.len() {
                let detail = format!("a job may launch {LAUNCHES_PER_CPU} commands for each of its CPUs");
                return Err(HttpError::new(StatusCode::FORBIDDEN, detail));
            }
            work.launches.0.insert(id, Entry { node, command: launch.command, ending: None, news: Arc::default() });
            state.members[node].news.notify_one();
        }
        Ok((work.batch.workplace.clone(), work.launches.0[&id].news.clone()))
    }
}
