//! What a node says of one of its runs, written to the spool as a runner would have. Any call may come twice.

use std::io;
use std::sync::Arc;

use actix_web::http::StatusCode;
use chrono::Utc;
use gridmoot_api::ending::{Ending, Usage};
use gridmoot_api::id::AttemptId;
use gridmoot_api::sync::LogChunk;
use gridmoot_node::agent::protocol::{Claim, End, FIRST_LAUNCH, Gang};
use gridmoot_node::spool::{Headway, Part, Workplace};
use gridmoot_platform::database::json;
use gridmoot_platform::http::HttpError;
use gridmoot_policy::cluster::NodeIndex;
use uuid::Uuid;

use super::Cluster;
use super::access::launch_token;
use super::state::{State, Work};
use super::store::Placed;

/// A run, and the node that speaks of it.
#[derive(Clone, Copy)]
pub struct RunOn {
    pub id: AttemptId,
    pub node: NodeIndex,
}

impl RunOn {
    fn is_launch(self) -> bool {
        self.id.number >= FIRST_LAUNCH
    }

    /// Whether it is the job's own command, and neither a launch nor the staging for one.
    fn is_command_of(self, work: &Work) -> bool {
        !self.is_launch() && work.seats[0] == self.node
    }
}

impl State {
    /// The job that a run belongs to. A node can reach no run but its own.
    fn work_of(&mut self, run: RunOn) -> Result<&mut Work, HttpError> {
        let has_it = |work: &Work| match run.is_launch() {
            true => work.launches.running_on(run.node).any(|id| id == run.id),
            false => work.batch.attempt == run.id && (run.is_command_of(work) || work.launches.is_staging_on(run.node)),
        };
        let attempts = self.members[run.node].jobs.range(AttemptId { number: 0, ..run.id }..=run.id);
        let attempt = attempts.copied().find(|attempt| has_it(&self.work[attempt]));
        attempt
            .and_then(|attempt| self.work.get_mut(&attempt))
            .ok_or_else(|| HttpError::not_found("this node has no such run"))
    }
}

impl Cluster {
    pub(super) fn workplace_of(&self, run: RunOn) -> Result<Arc<Workplace>, HttpError> {
        Ok(self.state().work_of(run)?.batch.workplace.clone())
    }

    pub(super) async fn claim(&self, run: RunOn, store: Uuid) -> Result<Claim, HttpError> {
        let (placed, claim) = {
            let mut state = self.state();
            if state.members[run.node].record.store != Some(store) {
                return Err(HttpError::new(StatusCode::CONFLICT, "another agent has taken this node's place"));
            }
            let work = state.work_of(run)?;
            if !run.is_command_of(work) {
                return Ok(Claim { ticket: work.launches.ticket(run.id, &work.ticket), gang: None });
            }
            work.is_claimed = true;
            let work = &state.work[&run.id];
            let seats: Vec<_> = work.seats.iter().filter_map(|&node| state.members[node].seat()).collect();
            let placed = Placed {
                attempt: run.id,
                seats: seats.iter().map(|seat| seat.node.clone()).collect(),
                start: state.head.scheduler.running()[&run.id].start,
                ticket: work.ticket.clone(),
            };
            let gang = (work.batch.resources.nodes > 1).then(|| Gang { seats, token: launch_token(work) });
            (placed, Claim { ticket: work.ticket.clone(), gang })
        };
        self.store.save_placement(&placed).await?;
        if self.workplace_of(run)?.start(run.id).map_err(spool_failure)? {
            return Ok(claim);
        }
        self.retire(run.id, false).await?;
        Err(HttpError::new(StatusCode::CONFLICT, "the job was withdrawn"))
    }

    pub(super) fn take_log(&self, run: RunOn, chunk: LogChunk) -> Result<u64, HttpError> {
        let length = self.workplace_of(run)?.append(&LogChunk { attempt: run.id, ..chunk }).map_err(spool_failure)?;
        self.state().work_of(run)?.launches.wake(run.id);
        Ok(length)
    }

    /// A launched command speaks for its whole job.
    pub(super) fn take_headway(&self, run: RunOn, headway: Headway) -> Result<(), HttpError> {
        let batch = self.state().work_of(run)?.batch.clone();
        batch.workplace.write(batch.attempt, Part::Progress, format!("{headway}\n").as_bytes()).map_err(spool_failure)
    }

    pub(super) async fn take_end(&self, run: RunOn, end: End) -> Result<(), HttpError> {
        let workplace = self.workplace_of(run)?;
        let name = self.state().members[run.node].record.name.clone();
        let on_node = |cause| format!("on the node {name}: {cause}");
        if !run.is_command_of(self.state().work_of(run)?) {
            let (ending, usage) = match end {
                End::Recorded(record) => (record.ending, record.usage),
                End::Unrecorded { cause } => (Ending::Lost { message: on_node(cause) }, Usage::default()),
            };
            let mut state = self.state();
            let launches = &mut state.work_of(run)?.launches;
            if run.is_launch() {
                launches.end(run.id, ending, usage);
            } else {
                launches.end_staging(run.node, ending);
                state.members[run.node].news.notify_one();
            }
            return Ok(());
        }
        match end {
            End::Unrecorded { cause } => self.give_up(run.id, &on_node(cause)).await,
            End::Recorded(mut record) => {
                self.wind_up_launches(run.id).await;
                record.usage = record.usage.with_processes_of(self.state().work_of(run)?.launches.usage);
                workplace.write(run.id, Part::Exit, json(&record).as_bytes()).map_err(spool_failure)?;
                self.retire(run.id, record.ending == Ending::SUCCESS).await
            }
        }
    }

    pub(super) async fn give_up_jobs_of(&self, node: NodeIndex, why: &str) -> Result<(), HttpError> {
        let (jobs, cause) = {
            let member = &self.state().members[node];
            (member.jobs.clone(), format!("the node {} {why}", member.record.name))
        };
        for attempt in jobs {
            self.give_up(attempt, &cause).await?;
        }
        Ok(())
    }

    /// The broker finds the job gone without an exit record, and the cause in its notes.
    pub(super) async fn give_up(&self, attempt: AttemptId, cause: &str) -> Result<(), HttpError> {
        let Some(workplace) = self.state().work.get(&attempt).map(|work| work.batch.workplace.clone()) else {
            return Ok(());
        };
        tracing::warn!(%attempt, "giving a job up: {cause}");
        workplace.write(attempt, Part::Notes, cause.as_bytes()).map_err(spool_failure)?;
        self.retire(attempt, false).await
    }

    /// The placement goes first. Once a node has forgotten a job, no broker may ever list it for that node again.
    async fn retire(&self, attempt: AttemptId, succeeded: bool) -> Result<(), HttpError> {
        self.store.forget_placement(attempt).await?;
        let released = self.state().release(attempt, succeeded.then(|| Utc::now().timestamp()));
        self.pass_is_due.notify_one();
        let Some((work, run)) = released else { return Ok(()) };
        work.launches.close(&work.batch.workplace);
        if let Some(run) = run {
            self.store.add_run(&run).await?;
        }
        Ok(())
    }
}

pub fn spool_failure(error: io::Error) -> HttpError {
    HttpError::unavailable(format!("cannot use the work folder: {error}"))
}
