//! What a dialect reads from its batch system, as flat lists, and how that becomes a snapshot.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, PoisonError};

use chrono::Utc;
use gridmoot_api::ending::Ending;
use gridmoot_api::id::AttemptId;
use gridmoot_api::limits::WALLTIME_S;
use gridmoot_api::name::VoName;
use gridmoot_api::summary::{Cluster, Hardware, NodeClass, Nodes, Queued, Reservation, Room, Running};
use gridmoot_api::{Seconds, Time, units};
use gridmoot_node::spool::Workplace;

use super::WALLTIME_MARGIN_S;
use crate::config::VoConfig;
use crate::scheduler::{Listed, SchedulerError, Snapshot, Standing};

/// Taken for a job that has no time limit.
const UNLIMITED: Seconds = WALLTIME_S as Seconds;

#[derive(Debug, Default)]
pub struct Survey {
    pub queues: Vec<Queue>,
    /// Those that wait are in the scheduler's order.
    pub jobs: Vec<Job>,
}

/// A partition or queue.
#[derive(Debug, Default)]
pub struct Queue {
    pub name: String,
    pub is_default: bool,
    pub max_walltime_s: Option<u32>,
    pub nodes: Vec<Node>,
    pub reservations: Vec<Reservation>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    pub size: Room,
    pub used: Room,
    pub up: bool,
    pub features: Vec<String>,
    /// If unknown, it is taken to be the broker's own.
    pub arch: Option<String>,
}

/// Anyone's job.
#[derive(Debug, PartialEq)]
pub struct Job {
    pub id: String,
    /// The local account.
    pub owner: String,
    pub tag: Option<AttemptId>,
    /// The queues that it runs in or waits for. With none, it waits for any.
    pub queues: Vec<String>,
    pub cpus: u32,
    pub walltime_s: Option<Seconds>,
    pub state: State,
}

#[derive(Debug, PartialEq)]
pub enum State {
    Queued {
        expected_start: Option<Time>,
    },
    Running {
        since: Option<Time>,
    },
    /// It holds nothing and competes for nothing for now. Unknown states count as this.
    Aside,
    Stuck(String),
    Finished(Ending),
}

impl State {
    pub fn unknown(job: &str, state: &str) -> Self {
        tracing::warn!(job, state, "waiting out a state that this release does not know");
        Self::Aside
    }
}

impl Survey {
    /// The queue called `name`, which `new` makes if there is none yet.
    pub fn queue(&mut self, name: &str, new: impl FnOnce() -> Queue) -> &mut Queue {
        let index = self.queues.iter().position(|queue| queue.name == name).unwrap_or_else(|| {
            self.queues.push(Queue { name: name.into(), ..new() });
            self.queues.len() - 1
        });
        &mut self.queues[index]
    }

    /// `offered` names the queues for VOs that name none of their own.
    pub fn into_snapshot(
        self,
        offered: &[String],
        vos: &BTreeMap<VoName, (VoConfig, Arc<Workplace>)>,
    ) -> Result<Snapshot, SchedulerError> {
        let mut named = offered.iter().chain(vos.values().flat_map(|(vo, _)| &vo.queues));
        if let Some(name) = named.find(|name| self.queues.iter().all(|queue| queue.name != **name)) {
            let known: Vec<&str> = self.queues.iter().map(|queue| &*queue.name).collect();
            return Err(SchedulerError::Unclear(format!("it has no queue {name}, only: {}", known.join(", "))));
        }
        let has_default = self.queues.iter().any(|queue| queue.is_default);
        let may_use = |vo: &VoConfig, queue: &Queue| match if vo.queues.is_empty() { offered } else { &vo.queues } {
            [] => queue.is_default || !has_default,
            names => names.contains(&queue.name),
        };
        // Anyone can give a job the name of a tag.
        let ours = |job: &Job| {
            let (_, workplace) = vos.values().find(|(_, workplace)| workplace.account.name == job.owner)?;
            Some((job.tag?, workplace))
        };

        let mut snapshot = Snapshot::default();
        for queue in &self.queues {
            let users: Vec<VoName> =
                vos.iter().filter(|(_, (vo, _))| may_use(vo, queue)).map(|(name, _)| name.clone()).collect();
            if !users.is_empty() {
                let jobs = self.jobs.iter().filter(|job| job.queues.is_empty() || job.queues.contains(&queue.name));
                let cluster = queue.cluster(jobs.map(|job| (job, ours(job).map(|(attempt, _)| attempt))));
                snapshot.clusters.push(Cluster { vos: (users.len() < vos.len()).then_some(users), ..cluster });
            }
        }
        for job in &self.jobs {
            let Some((attempt, workplace)) = ours(job) else { continue };
            let standing = match &job.state {
                State::Stuck(reason) => Standing::Stuck { reason: reason.clone() },
                State::Finished(ending) => Standing::Finished(ending.clone()),
                _ => Standing::Active,
            };
            // A tag that was submitted twice stands as its liveliest job does.
            let is_livelier =
                |other: &Listed| standing == Standing::Active || matches!(other.standing, Standing::Finished(_));
            if snapshot.tagged.get(&attempt).is_none_or(is_livelier) {
                snapshot
                    .tagged
                    .insert(attempt, Listed { attempt, id: job.id.clone(), workplace: workplace.clone(), standing });
            }
        }
        Ok(snapshot)
    }
}

impl Queue {
    pub(super) fn cluster<'a>(&self, jobs: impl Iterator<Item = (&'a Job, Option<AttemptId>)>) -> Cluster {
        let now = Utc::now().timestamp();
        // A time may be any number that was printed, and the policies add and subtract them.
        let near = |time: Time| time.clamp(0, now + 100 * UNLIMITED);
        let reservation = |it: &Reservation| Reservation { start: near(it.start), end: near(it.end), ..*it };
        let mut cluster = Cluster {
            name: self.name.as_str().into(),
            max_walltime_s: self.max_walltime_s,
            margin_s: WALLTIME_MARGIN_S,
            classes: classes(&self.nodes),
            reservations: self.reservations.iter().map(reservation).collect(),
            ..Cluster::default()
        };
        for (job, attempt) in jobs {
            let walltime_s =
                job.walltime_s.or(self.max_walltime_s.map(Seconds::from)).unwrap_or(UNLIMITED).min(UNLIMITED);
            match job.state {
                State::Running { since } => cluster.running.push(Running {
                    attempt,
                    cpus: job.cpus,
                    ends_by: since.map_or(now, near) + walltime_s,
                }),
                State::Queued { expected_start } => {
                    // Behind a job without a limit, Slurm names a date a year or centuries away.
                    let expected_start = expected_start.map(near).filter(|start| start - now < UNLIMITED - 2 * 86_400);
                    cluster.queued.push(Queued { attempt, cpus: job.cpus, walltime_s, expected_start })
                }
                _ => {}
            }
        }
        cluster
    }
}

/// Groups nodes by make, and those of one make by state.
fn classes(nodes: &[Node]) -> Vec<NodeClass> {
    let mut classes: Vec<NodeClass> = Vec::new();
    for Node { size, used, up, features, arch } in nodes.iter().filter(|node| node.size.cpus > 0).cloned() {
        let arch = arch.unwrap_or_else(|| std::env::consts::ARCH.into());
        let hardware = Hardware { arch, os: std::env::consts::OS.into(), features, size, ..Hardware::default() };
        let index = classes.iter().position(|class| *class.hardware == hardware).unwrap_or_else(|| {
            classes.push(NodeClass { hardware: hardware.into(), nodes: Vec::new() });
            classes.len() - 1
        });
        let groups = &mut classes[index].nodes;
        match groups.iter_mut().find(|group| group.up == up && group.used == used) {
            Some(group) => group.count += 1,
            None => groups.push(Nodes { count: 1, up, used }),
        }
    }
    classes
}

/// The queues' own limits on walltime, as last seen.
#[derive(Default)]
pub struct Limits(Mutex<HashMap<Arc<str>, u32>>);

impl Limits {
    pub fn learn(&self, clusters: &[Cluster]) {
        let limits = clusters.iter().filter_map(|cluster| Some((cluster.name.clone(), cluster.max_walltime_s?)));
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = limits.collect();
    }

    pub fn walltime_s(&self, queue: &str) -> u32 {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).get(queue).copied().unwrap_or(u32::MAX)
    }
}

/// A queue's limit on walltime, if it has one.
pub fn time_limit(text: &str) -> Option<u32> {
    units::seconds(text)?.try_into().ok()
}

/// A node's memory in whole MiB, or 0 if it is unknown.
pub fn memory_mb(text: &str) -> u64 {
    units::bytes(text).map_or(0, |bytes| bytes >> 20)
}
