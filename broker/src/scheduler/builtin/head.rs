//! The built-in scheduler's bookkeeping: which jobs wait, and which node each of the others holds. It does no I/O.

use std::collections::HashMap;
use std::sync::Arc;

use gridmoot_api::id::AttemptId;
use gridmoot_api::spec::Resources;
use gridmoot_api::summary::{Cluster, Hardware, NodeClass, Nodes, Queued, Room, Running};
use gridmoot_api::{Seconds, Time};
use gridmoot_policy::backfill::{Backfilling, Queue, Request};
use gridmoot_policy::timeline::Amount;

use crate::scheduler::{BatchJob, Listed, Snapshot, Standing};

const CLUSTER: &str = "builtin";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NodeId(usize);

pub struct Head {
    queue: Queue<AttemptId>,
    nodes: Vec<Node>,
    jobs: HashMap<AttemptId, (BatchJob, Option<NodeId>)>,
}

struct Node {
    hardware: Arc<Hardware>,
    used: Amount,
}

impl Node {
    fn size(&self) -> Amount {
        let Room { cpus, memory_mb, gpus, .. } = self.hardware.size;
        Amount { cpus: cpus.into(), memory_mb: memory_mb as i64, gpus: gpus.into() }
    }
}

impl Head {
    pub fn new(backfilling: Backfilling) -> Self {
        Self { queue: Queue::new(backfilling, Amount::ZERO), nodes: Vec::new(), jobs: HashMap::new() }
    }

    pub fn add_node(&mut self, hardware: Hardware) -> NodeId {
        let node = Node { hardware: hardware.into(), used: Amount::ZERO };
        self.queue.set_capacity(self.queue.capacity() + node.size());
        self.nodes.push(node);
        NodeId(self.nodes.len() - 1)
    }

    /// Ignores an attempt that is here already.
    pub fn submit(&mut self, job: BatchJob, now: Time) {
        if !self.jobs.contains_key(&job.attempt) {
            self.queue.submit(job.attempt, request(&job, now));
            self.jobs.insert(job.attempt, (job, None));
        }
    }

    /// Records a job that has been running on `node` since before this head was made.
    pub fn restore(&mut self, job: BatchJob, node: NodeId, started: Time) {
        self.queue.started(job.attempt, request(&job, started), started);
        self.nodes[node.0].used += Amount::from(&job.resources);
        self.jobs.insert(job.attempt, (job, Some(node)));
    }

    pub fn remove(&mut self, attempt: AttemptId) {
        self.queue.remove(&attempt);
        if let Some((job, Some(node))) = self.jobs.remove(&attempt) {
            self.nodes[node.0].used -= Amount::from(&job.resources);
        }
    }

    pub fn node_of(&self, attempt: AttemptId) -> Option<NodeId> {
        self.jobs.get(&attempt)?.1
    }

    /// The jobs that start now, each on the fullest node that has room for it.
    pub fn pass(&mut self, now: Time) -> Vec<(NodeId, BatchJob)> {
        let mut starts = Vec::new();
        self.queue.pass_with(now, |attempt, request| {
            let free = self.nodes.iter().map(|node| node.size() - node.used).enumerate();
            let tightest = free.filter(|(_, free)| request.need.fits_in(*free)).min_by_key(|(_, free)| free.cpus);
            let (Some((index, _)), Some((job, node))) = (tightest, self.jobs.get_mut(attempt)) else { return false };
            self.nodes[index].used += request.need;
            *node = Some(NodeId(index));
            starts.push((NodeId(index), job.clone()));
            true
        });
        starts
    }

    pub fn snapshot(&self) -> Snapshot {
        let classes = self.nodes.iter().map(|Node { hardware, used }| {
            let used =
                Room { cpus: used.cpus as u32, memory_mb: used.memory_mb as u64, disk_mb: 0, gpus: used.gpus as u32 };
            NodeClass { hardware: hardware.clone(), nodes: vec![Nodes { count: 1, up: true, used }] }
        });
        let running = self.queue.running().map(|(&attempt, request, span)| Running {
            attempt: Some(attempt),
            cpus: request.need.cpus as u32,
            ends_by: span.start + request.walltime,
        });
        let queued = self.queue.waiting().map(|(&attempt, request)| Queued {
            attempt: Some(attempt),
            cpus: request.need.cpus as u32,
            walltime_s: request.walltime,
            expected_start: None,
        });
        let cluster = Cluster {
            name: CLUSTER.into(),
            classes: classes.collect(),
            running: running.collect(),
            queued: queued.collect(),
            ..Cluster::default()
        };
        let tagged = self.jobs.iter().map(|(&attempt, (job, _))| {
            let workplace = job.workplace.clone();
            (attempt, Listed { attempt, id: attempt.to_string(), workplace, standing: Standing::Active })
        });
        Snapshot { clusters: vec![cluster], tagged: tagged.collect() }
    }
}

fn request(job: &BatchJob, submitted: Time) -> Request {
    let resources: &Resources = &job.resources;
    let walltime = Seconds::from(resources.walltime_s);
    let predicted = job.predicted_run_s.map_or(walltime, |predicted| predicted.clamp(1, walltime));
    Request { need: resources.into(), submitted, walltime, predicted }
}
