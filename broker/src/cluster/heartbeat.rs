//! Takes a node's heartbeat, and answers with its work.

use actix_web::http::StatusCode;
use gridmoot_api::cluster::NodeLoad;
use gridmoot_api::limits::{MEGABYTES_PER_NODE, UNITS_PER_NODE};
use gridmoot_api::problem::FieldError;
use gridmoot_node::agent::protocol::{Assignment, HOLD, Heartbeat, Orders, Stop};
use gridmoot_platform::http::HttpError;
use gridmoot_policy::cluster::NodeIndex;
use tokio::time::{Instant, timeout};

use super::Cluster;
use super::member::NodeRecord;

impl Cluster {
    pub(super) async fn heartbeat(&self, node: NodeIndex, beat: Heartbeat) -> Result<Orders, HttpError> {
        check(&beat)?;
        let is_known =
            |record: &NodeRecord| record.store == Some(beat.store) && record.machine.as_ref() == Some(&beat.machine);
        if !is_known(&self.state().members[node].record) {
            self.enrol(node, &beat).await?;
        }
        let (news, is_first) = {
            let mut state = self.state();
            let member = &mut state.members[node];
            let load = NodeLoad { cpu_available: beat.load.cpu_available.clamp(0.01, 1.0), ..beat.load };
            let (news, is_first) = (member.news.clone(), !member.is_calling());
            (member.heard, member.load, member.trouble) = (Instant::now(), Some(load), beat.trouble);
            if state.notice_state(node) {
                self.pass_is_due.notify_one();
            }
            (news, is_first)
        };
        if beat.wait && !is_first {
            timeout(HOLD, news.notified()).await.ok();
        }
        Ok(self.orders(node))
    }

    /// Stores what a node says of itself. One that comes with a new folder has lost its jobs.
    async fn enrol(&self, node: NodeIndex, beat: &Heartbeat) -> Result<(), HttpError> {
        let _changing = self.changing.lock().await;
        let (record, is_calling) = {
            let state = self.state();
            let member = &state.members[node];
            if state.index_of(&member.record.name)? != node {
                return Err(HttpError::not_found("the node was removed"));
            }
            (member.record.clone(), member.is_calling())
        };
        if record.store != Some(beat.store) {
            if is_calling {
                let detail = format!("another agent is calling as {}: each node needs a token of its own", record.name);
                return Err(HttpError::new(StatusCode::SERVICE_UNAVAILABLE, detail));
            }
            self.give_up_jobs_of(node, "came back without its files").await?;
        }
        self.set_record(NodeRecord { store: Some(beat.store), machine: Some(beat.machine.clone()), ..record }).await
    }

    pub(super) async fn set_record(&self, record: NodeRecord) -> Result<(), HttpError> {
        self.store.save_node(&record).await?;
        self.state().set_record(record);
        self.pass_is_due.notify_one();
        Ok(())
    }

    fn orders(&self, node: NodeIndex) -> Orders {
        let mut state = self.state();
        let tasks = state.members[node].tasks.iter_mut().filter_map(|pending| pending.send()).collect();
        let assignment = |&attempt| {
            let (work, running) = (&state.work[&attempt], &state.head.scheduler.running()[&attempt]);
            let own = (work.seats[0] == node || work.launches.is_staging_on(node)).then_some(attempt);
            let asked = || (work.is_ending || work.batch.workplace.is_cancelled(attempt)).then_some(Stop::Ask);
            Assignment {
                attempt,
                vo: work.batch.vo.clone(),
                cpus: running.cpus,
                malleable: running.job.is_malleable(),
                gpus: work.batch.resources.gpus,
                runs: own.into_iter().chain(work.launches.ready_on(node)).collect(),
                stop: work.must_die.then_some(Stop::Kill).or_else(asked),
            }
        };
        let member = &state.members[node];
        Orders {
            node: member.record.name.clone(),
            vos: self.vos.clone(),
            jobs: member.jobs.iter().map(assignment).collect(),
            tasks,
        }
    }
}

fn check(beat: &Heartbeat) -> Result<(), FieldError> {
    let (size, speed) = (beat.machine.hardware.size, beat.machine.hardware.speed);
    if !(1..=UNITS_PER_NODE).contains(&size.cpus) || size.gpus > UNITS_PER_NODE {
        return Err(FieldError::new("cpus", format!("a node has 1 to {UNITS_PER_NODE} CPUs, and no more GPUs")));
    }
    if !(1..=MEGABYTES_PER_NODE).contains(&size.memory_mb) {
        return Err(FieldError::new("memory", format!("a node has 1 to {MEGABYTES_PER_NODE} MiB")));
    }
    if !(1e-3..=1e3).contains(&speed) {
        return Err(FieldError::new("speed", "must be from 0.001 to 1000"));
    }
    Ok(())
}
