//! Commands that a job starts on its own nodes. Each is a run with a ticket, so the job's account and limits hold.
//! Before the first on a node other than the job's first, a run under the job's own id stages its inputs there.
//! Launches are not stored: after a restart each launcher's next call names its own again.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use actix_web::http::StatusCode;
use gridmoot_api::ending::{Ending, Usage};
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
/// How long a job's end waits for its launches to stop and say what they used. An agent's call may take 15 s.
const WIND_UP: Duration = Duration::from_secs(5);

/// One job's launches.
#[derive(Default)]
pub struct Launches {
    entries: BTreeMap<AttemptId, Entry>,
    /// By node, how staging ended there, once it has.
    stagings: BTreeMap<NodeIndex, Option<Ending>>,
    /// By those that have ended.
    pub usage: Usage,
    one_ended: Arc<Notify>,
}

struct Entry {
    node: NodeIndex,
    command: Vec<String>,
    ending: Option<Ending>,
    news: Arc<Notify>,
}

impl Launches {
    pub fn running_on(&self, node: NodeIndex) -> impl Iterator<Item = AttemptId> {
        self.entries.iter().filter(move |(_, entry)| entry.node == node && entry.ending.is_none()).map(|(&id, _)| id)
    }

    pub fn is_staging_on(&self, node: NodeIndex) -> bool {
        self.stagings.get(&node) == Some(&None)
    }

    /// Those that the node may start.
    pub fn ready_on(&self, node: NodeIndex) -> impl Iterator<Item = AttemptId> {
        self.running_on(node).filter(move |_| !self.is_staging_on(node))
    }

    /// The ticket of a launch, or else of a staging. It has the job's variables and size, and none of its outputs.
    pub fn ticket(&self, id: AttemptId, job: &Ticket) -> Ticket {
        let (command, inputs) = match self.entries.get(&id) {
            Some(entry) => (entry.command.clone(), Vec::new()),
            None => (["/bin/sh", "-c", ":"].map(String::from).to_vec(), job.spec.inputs.clone()),
        };
        let (env, resources) = (job.spec.env.clone(), job.spec.resources);
        let spec = JobSpec { command, inputs, env, resources, ..JobSpec::default() };
        Ticket { seal: Uuid::new_v4(), spec, ..job.clone() }
    }

    pub fn wake(&self, id: AttemptId) {
        self.entries.get(&id).inspect(|entry| entry.news.notify_one());
    }

    pub fn end(&mut self, id: AttemptId, ending: Ending, usage: Usage) {
        self.entries.entry(id).and_modify(|entry| entry.ending = Some(ending));
        self.usage = self.usage.with_processes_of(usage);
        self.wake(id);
        self.one_ended.notify_one();
    }

    /// Launches on a node where staging has failed end as it did.
    pub fn end_staging(&mut self, node: NodeIndex, ending: Ending) {
        for id in self.running_on(node).filter(|_| ending != Ending::SUCCESS).collect::<Vec<_>>() {
            self.end(id, ending.clone(), Usage::default());
        }
        self.stagings.insert(node, Some(ending));
    }

    /// Removes their logs, once the job is over.
    pub fn close(self, workplace: &Workplace) {
        if let Err(error) = workplace.clean(&self.entries.into_keys().collect::<Vec<_>>()) {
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
            let ending =
                self.state().work.get(&attempt).and_then(|work| work.launches.entries.get(&id)?.ending.clone());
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

    /// Stops what a job has left running, and gives it a moment to end.
    pub(super) async fn wind_up_launches(&self, attempt: AttemptId) {
        let while_any_runs = || {
            let state = &mut *self.state();
            let work = state.work.get_mut(&attempt)?;
            work.launches.entries.values().find(|entry| entry.ending.is_none())?;
            let one_ended = work.launches.one_ended.clone();
            if !std::mem::replace(&mut work.is_ending, true) {
                state.wake_nodes_of(attempt);
            }
            Some(one_ended)
        };
        let wait = async {
            while let Some(one_ended) = while_any_runs() {
                one_ended.notified().await;
            }
        };
        tokio::time::timeout(WIND_UP, wait).await.ok();
    }

    fn open_launch(
        &self,
        attempt: AttemptId,
        id: AttemptId,
        launch: Launch,
    ) -> Result<(Arc<Workplace>, Arc<Notify>), HttpError> {
        let state = &mut *self.state();
        let work = state.work.get_mut(&attempt).ok_or_else(|| HttpError::not_found("the job is over"))?;
        if !work.launches.entries.contains_key(&id) {
            let is_meant = |node: &NodeIndex| {
                let seat = state.members[*node].seat();
                seat.is_some_and(|seat| seat.node.as_str() == launch.node || launch.node.parse() == Ok(seat.address))
            };
            let node = work.seats.iter().copied().find(is_meant);
            let node = node
                .ok_or_else(|| FieldError::new("node", format!("{:?} is not one of this job's nodes", launch.node)))?;
            if work.launches.entries.len() >= LAUNCHES_PER_CPU * work.seats.len() {
                let detail = format!("a job may launch {LAUNCHES_PER_CPU} commands for each of its CPUs");
                return Err(HttpError::new(StatusCode::FORBIDDEN, detail));
            }
            let staging = (node != work.seats[0]).then(|| work.launches.stagings.entry(node).or_default().clone());
            let ending = staging.flatten().filter(|ending| *ending != Ending::SUCCESS);
            work.launches.entries.insert(id, Entry { node, command: launch.command, ending, news: Arc::default() });
            state.members[node].news.notify_one();
        }
        Ok((work.batch.workplace.clone(), work.launches.entries[&id].news.clone()))
    }
}
