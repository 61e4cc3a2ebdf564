//! A batch system with one node. It may refuse a job, take it without saying so, forget it, or run it twice.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use gridmoot_api::id::AttemptId;
use gridmoot_api::summary::{Cluster, Hardware, NodeClass, Nodes, Queued, Room, Running};
use gridmoot_api::sync::Refusal;
use gridmoot_broker::parts::SpoolFiles;
use gridmoot_broker::scheduler::{BatchJob, Listed, LocalScheduler, Pace, SchedulerError, Snapshot, Standing};
use rand::RngExt;
use tokio_util::sync::CancellationToken;

use super::runner::Runner;
use super::{Access, FILE_LAG};
use crate::checks::Guarantee;
use crate::plan::{Machine, Outage};
use crate::process::{READ, WRITE};
use crate::world::{State, World};

#[derive(Default)]
pub struct Queue {
    entries: Vec<Entry>,
    last_id: u64,
}

struct Entry {
    id: u64,
    attempt: AttemptId,
    cpus: u32,
    walltime_s: i64,
    /// Set once it runs.
    since: Option<Duration>,
    kill: CancellationToken,
}

impl Queue {
    pub fn first(&self) -> Option<AttemptId> {
        self.entries.first().map(|entry| entry.attempt)
    }

    pub fn kill_a_node(&self) {
        self.entries.iter().find(|entry| entry.since.is_some()).inspect(|entry| entry.kill.cancel());
    }

    pub fn forget_waiting(&mut self) {
        self.entries.retain(|entry| entry.since.is_some());
    }

    fn add(&mut self, job: &BatchJob) {
        self.last_id += 1;
        let (cpus, walltime_s) = (job.resources.cpus, job.resources.walltime_s.into());
        let kill = CancellationToken::new();
        self.entries.push(Entry { id: self.last_id, attempt: job.attempt, cpus, walltime_s, since: None, kill });
    }

    fn busy_cpus(&self) -> u32 {
        self.entries.iter().filter(|entry| entry.since.is_some()).map(|entry| entry.cpus).sum()
    }
}

/// Starts the waiting jobs that fit, as soon as the queue moves.
async fn dispatch(world: World, site: usize) {
    world.outlast(Machine::Site(site), Outage::QueueStalls).await;
    start_what_fits(&world, site);
}

fn start_what_fits(world: &World, site: usize) {
    let mut state = world.lock();
    let (now, queue) = (state.elapsed(), &mut state.sites[site].queue);
    let mut free = world.plan.sites[site].cpus - queue.busy_cpus();
    for entry in queue.entries.iter_mut().filter(|entry| entry.since.is_none()) {
        let Some(left) = free.checked_sub(entry.cpus) else { continue };
        (free, entry.since) = (left, Some(now));
        let (id, kill, runner) =
            (entry.id, entry.kill.clone(), Runner { world: world.clone(), site, attempt: entry.attempt });
        tokio::spawn(async move {
            runner.run(kill).await;
            runner.world.lock().sites[site].queue.entries.retain(|entry| entry.id != id);
            dispatch(runner.world, site).await;
        });
    }
}

impl Access {
    fn is_down(&self, state: &mut State) -> bool {
        state.is_out(self.process.machine, Outage::BatchSystemDown)
    }

    fn survey(&self, state: &mut State) -> Snapshot {
        let began = state.time_at(self.process.machine).timestamp() - state.elapsed().as_secs() as i64;
        let (queue, mut snapshot) = (&state.sites[self.site].queue, Snapshot::default());
        let room = |cpus| Room { cpus, ..Room::default() };
        let hardware = Arc::new(Hardware { size: room(state.plan.sites[self.site].cpus), ..Hardware::default() });
        let nodes = vec![Nodes { count: 1, up: true, used: room(queue.busy_cpus()) }];
        let mut cluster =
            Cluster { name: "main".into(), classes: vec![NodeClass { hardware, nodes }], ..Cluster::default() };
        for &Entry { id, attempt, cpus, walltime_s, since, .. } in &queue.entries {
            let listed =
                Listed { attempt, id: id.to_string(), workplace: self.place().clone(), standing: Standing::Active };
            snapshot.tagged.insert(attempt, listed);
            let attempt = Some(attempt);
            match since.map(|since| began + since.as_secs() as i64) {
                Some(since) => cluster.running.push(Running { attempt, cpus, ends_by: since + walltime_s }),
                None => cluster.queued.push(Queued { attempt, cpus, walltime_s, expected_start: None }),
            }
        }
        Snapshot { clusters: vec![cluster], ..snapshot }
    }
}

fn no_answer() -> SchedulerError {
    SchedulerError::Unclear("it does not answer".into())
}

#[async_trait]
impl LocalScheduler for Access {
    async fn submit(&self, job: &BatchJob) -> Result<(), SchedulerError> {
        let (world, site) = (&self.process.world, self.site);
        let outcome = self.process.call(WRITE, |state| {
            let refusal = || SchedulerError::Refused { cause: Refusal::Busy, message: "the queue is full".into() };
            let mishap = state.mishap(world.plan.rates.batch_system).then(|| state.dice.random_range(0..5));
            let (copies, outcome) = match mishap {
                _ if self.is_down(state) => (0, Err(no_answer())),
                None => (1, Ok(())),
                Some(0) => (0, Err(refusal())),
                Some(1) => (0, Err(no_answer())),
                Some(2) => (1, Err(no_answer())),
                Some(3) => (0, Ok(())),
                Some(_) => (2, Ok(())),
            };
            state.note(self.process.machine, format_args!("submits {}: {copies} queued, {outcome:?}", job.attempt));
            (0..copies).for_each(|_| state.sites[site].queue.add(job));
            tokio::spawn(dispatch(world.clone(), site));
            outcome
        });
        let outcome = outcome.await;
        world.pause(1..100).await;
        outcome
    }

    async fn cancel(&self, job: &Listed) -> Result<(), SchedulerError> {
        self.process.world.pause(1..100).await;
        let remove = self.process.call(WRITE, |state| {
            if self.is_down(state) {
                return Err(no_answer());
            }
            let (entries, id) = (&mut state.sites[self.site].queue.entries, job.id.parse::<u64>().unwrap());
            entries.iter().filter(|entry| entry.id == id).for_each(|entry| entry.kill.cancel());
            entries.retain(|entry| entry.id != id || entry.since.is_some());
            state.check_stop(job.attempt);
            Ok(())
        });
        remove.await
    }

    /// It is out of date by the time that it arrives.
    async fn snapshot(&self) -> Result<Snapshot, SchedulerError> {
        let snapshot = self.process.call(READ, |state| (!self.is_down(state)).then(|| self.survey(state))).await;
        self.process.world.pause(1..100).await;
        snapshot.ok_or_else(no_answer)
    }

    /// The engine has just been rebuilt, so this is the moment to compare it with the store.
    async fn resume(&self, jobs: Vec<BatchJob>) {
        let compare = self.process.call(READ, |state| {
            let mut resumed = Vec::from_iter(jobs.iter().map(|job| job.attempt));
            resumed.sort();
            let stored = state.sites[self.site].store.attempts.values().filter(|row| row.cluster.is_some());
            let stored = Vec::from_iter(stored.map(|row| row.attempt));
            if resumed != stored {
                state.violate(Guarantee::MemoryAgrees, format!("{resumed:?} are resumed, and {stored:?} stored"));
            }
        });
        compare.await
    }

    fn pace(&self) -> Pace {
        Pace { poll: Duration::from_secs(2), rest: Duration::from_millis(200), file_lag: FILE_LAG }
    }
}
