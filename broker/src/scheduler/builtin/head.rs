//! The built-in scheduler's head, for one machine or many: the placement core, and how it looks to the broker.
//! It does no I/O.

use std::collections::HashMap;
use std::sync::Arc;

use chrono::Utc;
use gridmoot_api::id::AttemptId;
use gridmoot_api::summary::{Cluster, Hardware, NodeClass, Nodes, Queued, Room, Running};
use gridmoot_api::{Seconds, Time};
use gridmoot_node::spool::Headway;
use gridmoot_policy::cluster::{Job, Node, NodeIndex, Placement, Scheduler};
use gridmoot_policy::prediction::Label;
use gridmoot_policy::timeline::Amount;

use crate::scheduler::{BatchJob, Listed, Snapshot, Standing};

const CLUSTER: &str = "builtin";

pub struct Head {
    pub scheduler: Scheduler<AttemptId>,
    jobs: HashMap<AttemptId, BatchJob>,
    /// What each malleable job held when [`Head::holdings_have_changed`] was last asked.
    holdings: Vec<(AttemptId, u32)>,
}

impl Head {
    pub fn new(placement: Placement) -> Self {
        Self { scheduler: Scheduler::new(placement), jobs: HashMap::new(), holdings: Vec::new() }
    }

    /// A node of which nothing is known yet.
    pub fn add_node(&mut self) -> NodeIndex {
        self.scheduler.add_node(absent())
    }

    /// Gives a node its class and hardware, or takes them away.
    pub fn set_node(&mut self, index: NodeIndex, machine: Option<(Label, Hardware)>, open: bool) {
        let node = machine.map_or_else(absent, |(class, mut hardware)| {
            // Clock rates and benchmarks are noisy, and nodes of one class must look alike.
            let mut others = self.scheduler.nodes().iter().enumerate().filter(|(other, _)| *other != index);
            if let Some((_, like)) = others.find(|(_, other)| other.class == class) {
                (hardware.mhz, hardware.speed) = (like.make.mhz, like.make.speed);
            }
            let Room { cpus, memory_mb, gpus, .. } = hardware.size;
            let capacity = Amount { cpus: cpus.into(), memory_mb: memory_mb as i64, gpus: gpus.into() };
            Node { class, speed: hardware.speed.into(), capacity, make: hardware.into(), open }
        });
        self.scheduler.set_node(index, node);
    }

    /// Ignores an attempt that is here already.
    pub fn submit(&mut self, batch: BatchJob, job: Job) {
        if !self.jobs.contains_key(&batch.attempt) {
            self.scheduler.submit(batch.attempt, job);
            self.jobs.insert(batch.attempt, batch);
        }
    }

    /// Records a job that has been running on `nodes` since it was submitted, before this head was made.
    pub fn restore(&mut self, batch: BatchJob, job: Job, nodes: Vec<NodeIndex>) {
        let start = job.submitted;
        self.scheduler.adopt(batch.attempt, job, nodes, start);
        self.jobs.insert(batch.attempt, batch);
    }

    pub fn remove(&mut self, attempt: AttemptId) {
        self.scheduler.remove(&attempt);
        self.jobs.remove(&attempt);
    }

    pub fn job(&self, attempt: AttemptId) -> &BatchJob {
        &self.jobs[&attempt]
    }

    pub fn hear(&mut self, attempt: AttemptId, headway: Headway) {
        self.scheduler.report(&attempt, Utc::now().timestamp(), headway.done, headway.efficiency);
    }

    /// The broker counts a job at the CPUs that it asked for, so it needs a snapshot whenever one holds others.
    pub fn holdings_have_changed(&mut self) -> bool {
        let malleable = self.scheduler.running().iter().filter(|(_, running)| running.job.is_malleable());
        let holdings = malleable.map(|(&attempt, running)| (attempt, running.held)).collect();
        std::mem::replace(&mut self.holdings, holdings) != self.holdings
    }

    pub fn has_malleable_jobs(&self) -> bool {
        !self.holdings.is_empty()
    }

    pub fn snapshot(&self) -> Snapshot {
        let running = self.scheduler.running().iter().map(|(&attempt, running)| Running {
            attempt: Some(attempt),
            cpus: running.held * running.job.nodes,
            ends_by: running.start + running.job.walltime,
        });
        let queued = self.scheduler.waiting().map(|(&attempt, job)| Queued {
            attempt: Some(attempt),
            cpus: job.min_cpus().saturating_mul(job.nodes),
            walltime_s: job.walltime,
            expected_start: None,
        });
        let (running, queued) = (running.collect(), queued.collect());
        let cluster = Cluster { name: CLUSTER.into(), classes: self.classes(), running, queued, ..Cluster::default() };
        let tagged = self.jobs.iter().map(|(&attempt, job)| {
            let workplace = job.workplace.clone();
            (attempt, Listed { attempt, id: attempt.to_string(), workplace, standing: Standing::Active })
        });
        Snapshot { clusters: vec![cluster], tagged: tagged.collect() }
    }

    /// Other sites run no benchmark, so speeds are shown beside this cluster's mean.
    fn classes(&self) -> Vec<NodeClass> {
        let mut used = vec![Room::default(); self.scheduler.nodes().len()];
        for running in self.scheduler.running().values() {
            for &node in &running.nodes {
                used[node].cpus += running.held;
                used[node].memory_mb += running.job.each.memory_mb as u64;
                used[node].gpus += running.job.each.gpus as u32;
            }
        }
        let known = || self.scheduler.nodes().iter().zip(&used).filter(|(node, _)| node.capacity.cpus > 0);
        let mean_speed = known().map(|(node, _)| node.make.speed).sum::<f32>() / known().count() as f32;
        let mut classes: Vec<NodeClass> = Vec::new();
        for (node, &used) in known() {
            let nodes = Nodes { count: 1, up: node.open, used };
            match classes.iter_mut().find(|class| class.hardware == node.make) {
                Some(class) => class.nodes.push(nodes),
                None => classes.push(NodeClass { hardware: node.make.clone(), nodes: vec![nodes] }),
            }
        }
        classes.iter_mut().for_each(|class| Arc::make_mut(&mut class.hardware).speed /= mean_speed);
        classes
    }
}

fn absent() -> Node {
    Node { open: false, ..Node::new(Label(0), 1.0, Amount::ZERO) }
}

/// A job of no known app, which any node suits that is large enough.
pub fn job_of(batch: &BatchJob, submitted: Time) -> Job {
    let resources = batch.resources;
    let walltime = Seconds::from(resources.walltime_s);
    Job {
        each: Amount::from(&gridmoot_api::spec::Resources { nodes: 1, ..resources }),
        max_cpus: resources.max_cpus.unwrap_or(resources.cpus),
        predicted: batch.predicted_run_s.map_or(walltime, |predicted| predicted.clamp(1, walltime)),
        ..Job::rigid(Label(0), resources.nodes, resources.cpus, submitted, walltime)
    }
}
