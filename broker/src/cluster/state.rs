//! The cluster in memory: its nodes, and the jobs that wait for them or hold them.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use gridmoot_api::Time;
use gridmoot_api::cluster::profile::Profile;
use gridmoot_api::cluster::{ClusterStatus, JobStatus, NodeState, NodeStatus};
use gridmoot_api::id::AttemptId;
use gridmoot_api::name::NodeName;
use gridmoot_api::spec::Requirements;
use gridmoot_node::spool::Ticket;
use gridmoot_platform::database::json;
use gridmoot_platform::http::HttpError;
use gridmoot_platform::secret::{self, Hash};
use gridmoot_policy::cluster::mapping::Network;
use gridmoot_policy::cluster::{Decision, Job, NodeIndex, Placement, Run};
use gridmoot_policy::prediction::Label;

use super::access::Grant;
use super::launches::Launches;
use super::mapping;
use super::member::{Member, NodeRecord};
use super::store::{Placed, Stored};
use crate::scheduler::BatchJob;
use crate::scheduler::builtin::head::{Head, job_of};

pub struct State {
    pub head: Head,
    /// In the head's order. A removed node keeps its place, without a machine or an entry in `names`.
    pub members: Vec<Member>,
    pub names: BTreeMap<NodeName, NodeIndex>,
    pub work: HashMap<AttemptId, Work>,
    pub tokens: HashMap<Hash, Grant>,
    pub network: Network,
    pub profiles: HashMap<String, Profile>,
    /// Until the broker has said which attempts are open. No node is answered before, or it would drop its jobs.
    pub unresumed: Option<Vec<Placed>>,
    lost_after: Duration,
    /// The last snapshot is out of date in a way that the spools do not show.
    is_changed: bool,
}

/// A job that has been submitted.
pub struct Work {
    pub batch: BatchJob,
    pub ticket: Ticket,
    /// The node of each of its CPUs, once it is placed. Its command runs on the first.
    pub seats: Vec<NodeIndex>,
    /// Its ticket may have left, so it cannot be placed again.
    pub is_claimed: bool,
    pub must_die: bool,
    /// Its command is over, and what it launched is being stopped.
    pub is_ending: bool,
    pub launches: Launches,
}

impl Work {
    fn new(batch: BatchJob, ticket: Ticket) -> Self {
        Self {
            batch,
            ticket,
            seats: Vec::new(),
            is_claimed: false,
            must_die: false,
            is_ending: false,
            launches: Launches::default(),
        }
    }

    fn job(&self, submitted: Time) -> Job {
        let (vo, spec) = (&self.batch.vo, &self.ticket.spec);
        let app = match &spec.app {
            Some(app) => label(&(vo, app)),
            None => label(&(vo, spec.first_command().first(), spec.resources.walltime_s)),
        };
        let requires = Requirements { features: self.batch.features.clone(), ..spec.requires.clone() };
        Job { app, requires, ..job_of(&self.batch, submitted) }
    }
}

/// Labels are stored, so they must be the same in every build.
fn label(name: &impl serde::Serialize) -> Label {
    Label(secret::hash(&json(name)).iter().fold(0, |label, &byte| label << 8 | u64::from(byte)))
}

impl State {
    pub fn new(placement: Placement, lost_after: Duration, stored: Stored) -> Self {
        let mut state = Self {
            head: Head::new(placement),
            members: Vec::new(),
            names: BTreeMap::new(),
            work: HashMap::new(),
            tokens: stored.tokens.into_iter().collect(),
            network: Network::unmeasured(0),
            profiles: stored.profiles.into_iter().collect(),
            unresumed: Some(stored.placements),
            lost_after,
            is_changed: false,
        };
        stored.nodes.into_iter().for_each(|record| state.set_record(record));
        stored.runs.into_iter().for_each(|run| state.head.scheduler.learn(run));
        state.set_links(&stored.links);
        state
    }

    pub fn index_of(&self, name: &NodeName) -> Result<NodeIndex, HttpError> {
        self.names.get(name).copied().ok_or_else(|| HttpError::not_found(format!("there is no node {name}")))
    }

    /// The named nodes, each once, or all of them if none is named.
    pub fn select(&self, names: &[NodeName]) -> Result<Vec<NodeIndex>, HttpError> {
        names.iter().try_for_each(|name| self.index_of(name).map(drop))?;
        Ok(self
            .names
            .iter()
            .filter(|(name, _)| names.is_empty() || names.contains(name))
            .map(|(_, &node)| node)
            .collect())
    }

    /// Adds a node, or changes one.
    pub fn set_record(&mut self, record: NodeRecord) {
        let node = *self.names.entry(record.name.clone()).or_insert_with(|| {
            self.members.push(Member::new(record.clone()));
            self.head.add_node()
        });
        self.members[node].record = record;
        self.publish(node);
    }

    /// Tells the head what the node is, and whether it takes jobs.
    pub fn publish(&mut self, node: NodeIndex) {
        let member = &mut self.members[node];
        let present = member.present_state(self.lost_after);
        if std::mem::replace(&mut member.state, present) != present {
            tracing::info!(parent: None, node = %member.record.name, state = %member.state, "a node's state has changed");
        }
        let machine = member.record.machine.as_ref().map(|machine| (label(&machine.class), machine.hardware.clone()));
        self.head.set_node(node, machine, member.state == NodeState::Up);
        self.is_changed = true;
    }

    pub fn notice_state(&mut self, node: NodeIndex) -> bool {
        let has_changed = self.members[node].state != self.members[node].present_state(self.lost_after);
        if has_changed {
            self.publish(node);
        }
        has_changed
    }

    /// Moves unstarted jobs off silent nodes, and returns the jobs of lost ones, each with the cause.
    pub fn review(&mut self, excused: Duration) -> Vec<(AttemptId, String)> {
        let mut lost = Vec::new();
        for node in 0..self.members.len() {
            if self.members[node].state != NodeState::Lost {
                self.members[node].heard = (self.members[node].heard + excused).min(tokio::time::Instant::now());
            }
            self.notice_state(node);
            let Member { state, jobs, record, .. } = &self.members[node];
            if *state == NodeState::Up {
                continue;
            }
            let (claimed, unclaimed): (Vec<_>, Vec<_>) = jobs.iter().partition(|job| self.work[job].is_claimed);
            if *state == NodeState::Lost {
                lost.extend(
                    claimed.into_iter().map(|job| (job, format!("the node {} stopped answering", record.name))),
                );
            }
            for attempt in unclaimed {
                let submitted = self.head.scheduler.running()[&attempt].job.submitted;
                if let Some((work, _)) = self.release(attempt, None) {
                    self.submit(work.batch, work.ticket, submitted);
                }
            }
        }
        lost
    }

    pub fn submit(&mut self, batch: BatchJob, ticket: Ticket, now: Time) {
        let work = Work::new(batch.clone(), ticket);
        self.head.submit(batch, work.job(now));
        self.work.entry(work.batch.attempt).or_insert(work);
    }

    pub fn cancel(&mut self, attempt: AttemptId) {
        match self.work.get_mut(&attempt) {
            Some(work) if work.is_claimed => work.must_die = true,
            _ => drop(self.release(attempt, None)),
        }
        self.wake_nodes_of(attempt);
    }

    /// Frees a job's nodes. If it succeeded at some time, placement learns from it.
    pub fn release(&mut self, attempt: AttemptId, succeeded_at: Option<Time>) -> Option<(Work, Option<Run>)> {
        self.wake_nodes_of(attempt);
        let work = self.work.remove(&attempt)?;
        for &node in &work.seats {
            self.members[node].jobs.remove(&attempt);
        }
        let run = succeeded_at.and_then(|now| self.head.scheduler.finish(&attempt, now));
        self.head.remove(attempt);
        self.is_changed = true;
        Some((work, run))
    }

    /// Puts running jobs back on their nodes, and returns the placements of attempts that are over.
    pub fn resume(&mut self, jobs: Vec<BatchJob>) -> Vec<Placed> {
        let mut open: HashMap<_, _> = jobs.into_iter().map(|job| (job.attempt, job)).collect();
        let mut stale = Vec::new();
        for placed in self.unresumed.take().unwrap_or_default() {
            let seats: Option<Vec<NodeIndex>> = placed.seats.iter().map(|name| self.names.get(name).copied()).collect();
            let Some((batch, seats)) = open.remove(&placed.attempt).zip(seats) else {
                stale.push(placed);
                continue;
            };
            let work = Work { is_claimed: true, ..Work::new(batch.clone(), placed.ticket) };
            self.head.restore(batch, work.job(placed.start), mapping::distinct(&seats));
            self.work.insert(placed.attempt, work);
            self.seat(placed.attempt, seats);
        }
        stale
    }

    /// Starts and resizes jobs. True if the broker should take a new snapshot.
    pub fn pass(&mut self, now: Time) -> bool {
        let Self { head, members, names, work, network, profiles, .. } = self;
        let mut mapped = HashMap::new();
        let decisions = head.scheduler.pass_with(now, &mut |attempt, ready| {
            let spec = &work.get(attempt)?.ticket.spec;
            let lab = mapping::Lab { members, names, network };
            let seats = lab.seats_for(profiles.get(spec.app.as_ref()?)?, spec.resources, ready)?;
            Some(mapping::distinct(mapped.entry(*attempt).or_insert(seats)))
        });
        for decision in decisions {
            self.is_changed = true;
            match decision {
                Decision::Resize { key, .. } => self.wake_nodes_of(key),
                Decision::Start { key, nodes, .. } => {
                    let each = self.work[&key].batch.resources.cpus as usize;
                    let in_blocks = || nodes.iter().flat_map(|&node| std::iter::repeat_n(node, each)).collect();
                    self.seat(key, mapped.remove(&key).unwrap_or_else(in_blocks));
                }
            }
        }
        std::mem::take(&mut self.is_changed) | self.head.holdings_have_changed()
    }

    fn seat(&mut self, attempt: AttemptId, seats: Vec<NodeIndex>) {
        for &node in &seats {
            self.members[node].jobs.insert(attempt);
        }
        self.work.entry(attempt).and_modify(|work| work.seats = seats);
        self.wake_nodes_of(attempt);
    }

    pub fn wake_nodes_of(&self, attempt: AttemptId) {
        let nodes = self.head.scheduler.running().get(&attempt).into_iter().flat_map(|running| &running.nodes);
        nodes.for_each(|&node| self.members[node].news.notify_one());
    }

    pub fn status(&self) -> ClusterStatus {
        let running = self.head.scheduler.running();
        let node = |member: &Member| NodeStatus {
            name: member.record.name.clone(),
            state: member.state,
            reason: member.record.drained.clone().or(member.trouble.clone()),
            machine: member.record.machine.clone(),
            load: member.load.filter(|_| member.is_calling()),
            used_cpus: member.jobs.iter().map(|job| running[job].cpus).sum(),
            jobs: member.jobs.len(),
        };
        let job = |attempt: &AttemptId| {
            let (batch, running) = (&self.work[attempt].batch, running.get(attempt));
            let nodes = running.iter().flat_map(|running| &running.nodes);
            JobStatus {
                id: attempt.job,
                vo: batch.vo.clone(),
                nodes: nodes.map(|&node| self.members[node].record.name.clone()).collect(),
                cpus: running.map_or(batch.resources.cpus, |running| running.cpus),
                started_at: running.and_then(|running| gridmoot_api::Timestamp::from_timestamp(running.start, 0)),
            }
        };
        let jobs = running.keys().chain(self.head.scheduler.waiting().map(|(attempt, _)| attempt));
        ClusterStatus {
            nodes: self.names.values().map(|&index| node(&self.members[index])).collect(),
            jobs: jobs.map(job).collect(),
        }
    }
}
