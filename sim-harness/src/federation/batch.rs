//! A modelled batch system for one cluster. It counts CPUs, memory and GPUs over the cluster, not node by node.

use std::sync::Arc;

use gridmoot_api::id::AttemptId;
use gridmoot_api::summary::{Cluster, NodeClass, Nodes, Queued, Reservation, Room, Running};
use gridmoot_api::{Seconds, Time};
use gridmoot_policy::Job;
use gridmoot_policy::backfill::{Backfilling, Queue, Request};
use gridmoot_policy::timeline::Amount;

use super::hardware::Machine;

/// A batch job. Local jobs have attempt number 0.
pub type Tag = AttemptId;

pub struct Batch<'a> {
    pub name: Arc<str>,
    pub machine: &'a Machine,
    pub queue: Queue<Tag>,
    /// Something has happened since the last pass.
    pub stirred: bool,
    scheduler: Backfilling,
}

impl<'a> Batch<'a> {
    pub fn new(number: usize, machine: &'a Machine, scheduler: Backfilling) -> Self {
        let (size, nodes) = (machine.hardware.size, i64::from(machine.nodes));
        let capacity = Amount {
            cpus: machine.cpus().into(),
            memory_mb: size.memory_mb as i64 * nodes,
            gpus: i64::from(size.gpus) * nodes,
        };
        Self {
            name: number.to_string().into(),
            machine,
            queue: Queue::new(scheduler, capacity),
            stirred: false,
            scheduler,
        }
    }

    pub fn submit(&mut self, now: Time, tag: Tag, job: &Job) {
        let mut need = Amount::from(&job.resources);
        if self.machine.hardware.size.memory_mb == 0 {
            need.memory_mb = 0;
        }
        let request = Request::new(need, now, job.resources.walltime_s.into());
        self.queue.submit(tag, Request { owner: Some(job.owner()), ..request });
        self.stirred = true;
    }

    /// How long a job takes here that takes `run` at speed 1.
    pub fn run_time(&self, run: Seconds) -> Seconds {
        ((run as f64 / f64::from(self.machine.hardware.speed)).round() as Seconds).max(1)
    }

    /// Busy and queued CPUs, for the cluster's size.
    pub fn load(&self) -> f64 {
        (self.queue.used().cpus + self.queue.waiting_cpus()) as f64 / f64::from(self.machine.cpus())
    }

    /// What its commands would show: walltimes, and never a run time.
    pub fn snapshot(&mut self, now: Time) -> Cluster {
        let ours = |tag: &Tag| (tag.number > 0).then_some(*tag);
        let running = self.queue.running().map(|(tag, request, span)| Running {
            attempt: ours(tag),
            cpus: request.need.cpus as u32,
            ends_by: span.start + request.walltime,
        });
        let mut running: Vec<_> = running.collect();
        running.sort_unstable_by_key(|job| job.ends_by);
        let queued = self.queue.waiting().map(|(tag, request)| Queued {
            attempt: ours(tag),
            cpus: request.need.cpus as u32,
            walltime_s: request.walltime,
            expected_start: None,
        });
        let mut queued: Vec<_> = queued.collect();
        if self.scheduler == Backfilling::Conservative {
            let mut jobs = queued.iter_mut();
            self.queue.forecast_with(now, |_, start| {
                jobs.next().into_iter().for_each(|job| job.expected_start = Some(start))
            });
        }
        // Without backfilling, the CPUs that the head of the queue waits for are open to nobody.
        let idle = (self.queue.capacity() - self.queue.used()).cpus as u32;
        let barred = (self.scheduler == Backfilling::Fcfs && !queued.is_empty()).then(|| running.first()).flatten();
        Cluster {
            name: self.name.clone(),
            max_walltime_s: self.machine.max_walltime_s,
            margin_s: 0,
            vos: None,
            classes: vec![NodeClass { hardware: self.machine.hardware.clone(), nodes: self.nodes() }],
            reservations: barred
                .map(|first| Reservation { cpus: idle, start: now, end: first.ends_by })
                .into_iter()
                .collect(),
            running,
            queued,
        }
    }

    /// Whether the site's core can tell the state of this cluster from its own attempts alone.
    pub fn is_plain(&self) -> bool {
        self.machine.nodes == 1 && self.scheduler == Backfilling::Easy
    }

    /// The nodes as if each amount in use were packed on the first of them.
    fn nodes(&self) -> Vec<Nodes> {
        let (size, used) = (self.machine.hardware.size, self.queue.used());
        let amounts =
            [(used.cpus, size.cpus.into()), (used.memory_mb, size.memory_mb as i64), (used.gpus, size.gpus.into())];
        let full = amounts.map(|(used, size): (i64, i64)| (used / size.max(1)) as u32);
        let mut edges: Vec<u32> =
            full.iter().flat_map(|&full| [full, full + 1]).chain([0, self.machine.nodes]).collect();
        edges.retain(|edge| *edge <= self.machine.nodes);
        edges.sort_unstable();
        edges.dedup();
        let group = |pair: &[u32]| {
            let [cpus, memory_mb, gpus] = amounts.map(|(used, size)| (used - size * i64::from(pair[0])).clamp(0, size));
            let used = Room { cpus: cpus as u32, memory_mb: memory_mb as u64, disk_mb: 0, gpus: gpus as u32 };
            Nodes { count: pair[1] - pair[0], up: true, used }
        };
        edges.windows(2).map(group).collect()
    }
}
