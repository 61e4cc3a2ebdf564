//! A cluster as its caller sees it: tell it what happened, then ask it for a pass.

use std::collections::BTreeMap;

use gridmoot_api::{Seconds, Time};

use super::history::{History, Run};
use super::malleable::{Scaling, projected_end};
use super::placement::{Place, Placement};
use super::plan::{Class, Mapper, Plan};
use super::waiting::Waiting;
use super::{Job, Node, NodeIndex};
use crate::backfill::Key;
use crate::timeline::{FOREVER, Span, Timeline};

/// A job past its predicted end is expected to go on for at least this long.
const LEAST_GRACE: Seconds = 10;
/// How busy a class is follows about this many of the latest passes.
const BUSY_MEMORY: f64 = 50.0;

/// What a pass tells its caller to do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decision<K> {
    Start {
        key: K,
        nodes: Vec<NodeIndex>,
        cpus: u32,
    },
    /// A malleable job now runs on this many CPUs of each of its nodes.
    Resize {
        key: K,
        cpus: u32,
    },
}

/// A job that has its nodes.
#[derive(Clone, Debug)]
pub struct Running {
    pub job: Job,
    pub nodes: Vec<NodeIndex>,
    pub start: Time,
    /// The CPUs of each node that no other job can take.
    pub held: u32,
    /// Those, and the idle ones that it borrows until another job wants them.
    pub cpus: u32,
    end: Time,
    scaling: Scaling,
    /// CPU seconds on each node up to the last resize, and when that was.
    used: (i64, Time),
}

impl Running {
    /// Later than `now`. A job that has outlived its prediction is given half as long again, within its walltime.
    pub fn expected_end(&self, now: Time) -> Time {
        let grace = ((now - self.start) / 2).min(self.start + self.job.walltime - now).max(LEAST_GRACE);
        if self.end > now { self.end } else { now + grace }
    }

    /// One of its nodes, if all are of one class.
    fn sole_class<'a>(&self, nodes: &'a [Node]) -> Option<&'a Node> {
        let first = &nodes[*self.nodes.first()?];
        self.nodes.iter().all(|&node| nodes[node].class == first.class).then_some(first)
    }

    fn efficient_cpus(&self) -> u32 {
        (self.scaling.efficient_cpus() / self.job.nodes.max(1)).min(self.job.max_cpus).max(self.job.min_cpus())
    }

    fn cpu_seconds(&self, now: Time) -> i64 {
        self.used.0 + i64::from(self.cpus) * (now - self.used.1)
    }
}

/// The nodes and jobs of one cluster, under one placement policy.
pub struct Scheduler<K> {
    policy: Box<dyn Place<K>>,
    nodes: Vec<Node>,
    classes: Vec<Class>,
    /// A node has come or changed since they were made.
    classes_are_stale: bool,
    history: History,
    waiting: Waiting<K>,
    running: BTreeMap<K, Running>,
}

impl<K: Key> Scheduler<K> {
    pub fn new(placement: Placement) -> Self {
        let (nodes, classes, classes_are_stale, history, running) = Default::default();
        Self { policy: placement.build(), nodes, classes, classes_are_stale, history, waiting: Waiting::new(), running }
    }

    pub fn add_node(&mut self, node: Node) -> NodeIndex {
        self.nodes.push(node);
        self.classes_are_stale = true;
        self.nodes.len() - 1
    }

    /// Running jobs are left alone, even if the node has shrunk or closed.
    pub fn set_node(&mut self, index: NodeIndex, node: Node) {
        self.nodes[index] = node;
        self.classes_are_stale = true;
    }

    pub fn submit(&mut self, key: K, job: Job) {
        self.remove(&key);
        self.sort_into_classes();
        let standing = self.policy.standing(&job, &self.history, &self.classes);
        self.waiting.insert(key, job, standing);
    }

    /// Records a job that has run since before this scheduler was made.
    pub fn adopt(&mut self, key: K, job: Job, nodes: Vec<NodeIndex>, start: Time) {
        self.remove(&key);
        let (cpus, end) = (job.min_cpus(), start + job.walltime);
        self.run(key, job, nodes, cpus, start..end);
    }

    /// Forgets a job, waiting or running, and learns nothing from it.
    pub fn remove(&mut self, key: &K) {
        self.waiting.remove(key);
        self.running.remove(key);
    }

    /// Forgets a job that succeeded, and returns what was learnt. A run on mixed classes teaches nothing.
    pub fn finish(&mut self, key: &K, now: Time) -> Option<Run> {
        let done = self.running.remove(key)?;
        let &Node { class, speed, .. } = done.sole_class(&self.nodes)?;
        let seconds = (now - done.start).max(1) as f64;
        let mean_cpus = ((done.cpu_seconds(now) as f64 / seconds).round() as u32).max(done.job.min_cpus());
        let run = Run { app: done.job.app, class, speed, cpus: mean_cpus.saturating_mul(done.job.nodes), seconds };
        self.learn(run);
        Some(run)
    }

    pub fn learn(&mut self, run: Run) {
        self.history.learn(run);
    }

    /// Takes in a running job's word on the share of its work that is done, and on its efficiency on the CPUs it has.
    pub fn report(&mut self, key: &K, now: Time, done: f64, efficiency: Option<f64>) {
        let Some(job) = self.running.get_mut(key) else { return };
        job.end = projected_end(job.start, now, done, job.job.walltime).unwrap_or(job.end);
        let cpus = job.cpus.saturating_mul(job.job.nodes);
        if let Some(scaling) = efficiency.and_then(|efficiency| Scaling::from_efficiency(efficiency, cpus)) {
            job.scaling = scaling;
            job.held = job.held.min(job.efficient_cpus());
        }
    }

    /// Call it after all of a moment's events. Jobs that start count as running from here on.
    pub fn pass(&mut self, now: Time) -> Vec<Decision<K>> {
        self.pass_with(now, &mut |_, _| None)
    }

    /// A pass in which `mapper` may choose the nodes of each job that has several.
    pub fn pass_with(&mut self, now: Time, mapper: Mapper<K>) -> Vec<Decision<K>> {
        if self.waiting.len() == 0 && !self.running.values().any(|running| running.job.is_malleable()) {
            return Vec::new();
        }
        self.sort_into_classes();
        // With one class there is nothing to try.
        let running = self.running.values().filter(|_| self.classes.len() > 1);
        self.history.set_under_way(running.filter_map(|it| Some((it.job.app, it.sole_class(&self.nodes)?.class))));
        let timelines = self.timelines(now);
        for class in &mut self.classes {
            let free: i64 = class.nodes.iter().map(|&node| timelines[node].free_now().cpus.max(0)).sum();
            class.busy += (1.0 - free as f64 / class.cpus as f64 - class.busy) / BUSY_MEMORY;
        }
        let open = timelines.iter().zip(&self.nodes).filter(|(_, node)| node.open);
        let mut plan = Plan {
            now,
            nodes: &self.nodes,
            classes: &self.classes,
            history: &self.history,
            free_cpus: open.map(|(timeline, _)| timeline.free_now().cpus.max(0)).sum(),
            timelines,
            barriers: vec![FOREVER; self.nodes.len()],
            mapper,
            started: Vec::new(),
            placed: Default::default(),
        };
        self.policy.pass(&mut plan, &self.waiting);
        let Plan { started, timelines, .. } = plan;

        let mut decisions = Vec::new();
        for (key, slot) in started {
            let Some(job) = self.waiting.remove(&key) else { continue };
            self.run(key.clone(), job, slot.nodes.clone(), slot.cpus, now..slot.end());
            decisions.push(Decision::Start { key, nodes: slot.nodes, cpus: slot.cpus });
        }
        self.share_spare_cpus(now, &timelines, &mut decisions);
        decisions
    }

    fn run(&mut self, key: K, job: Job, nodes: Vec<NodeIndex>, cpus: u32, span: std::ops::Range<Time>) {
        let (start, end, scaling) = (span.start, span.end, Scaling::default());
        self.running.insert(key, Running { job, nodes, start, held: cpus, cpus, end, scaling, used: (0, start) });
    }

    /// Gives idle CPUs to malleable jobs, each to the job that it speeds up most. A job holds those that it uses
    /// efficiently if nobody is waiting, and otherwise only borrows them.
    fn share_spare_cpus(&mut self, now: Time, timelines: &[Timeline], decisions: &mut Vec<Decision<K>>) {
        let mut spare: Vec<i64> = timelines.iter().map(|timeline| timeline.free_now().cpus).collect();
        let malleable = self.running.iter_mut().filter(|(_, running)| running.job.is_malleable());
        let mut jobs: Vec<(u32, &K, &mut Running)> = malleable.map(|(key, job)| (job.held, key, job)).collect();
        let gain = |job: &Running, cpus: u32| {
            let speedup = |cpus: u32| job.scaling.speedup(cpus.saturating_mul(job.job.nodes));
            // Positive numbers order as their bits do.
            (speedup(cpus + 1) / speedup(cpus)).to_bits()
        };
        let mut best: std::collections::BinaryHeap<_> =
            jobs.iter().enumerate().map(|(index, (cpus, _, job))| (gain(job, *cpus), index)).collect();
        while let Some((_, index)) = best.pop() {
            let (cpus, _, job) = &mut jobs[index];
            if *cpus < job.job.max_cpus && job.nodes.iter().all(|&node| spare[node] > 0) {
                job.nodes.iter().for_each(|&node| spare[node] -= 1);
                *cpus += 1;
                best.push((gain(job, *cpus), index));
            }
        }
        for (cpus, key, job) in jobs {
            if self.waiting.len() == 0 {
                job.held = job.held.max(cpus.min(job.efficient_cpus()));
            }
            if cpus != job.cpus {
                (job.used, job.cpus) = ((job.cpu_seconds(now), now), cpus);
                decisions.push(Decision::Resize { key: key.clone(), cpus });
            }
        }
    }

    fn timelines(&self, now: Time) -> Vec<Timeline> {
        let mut timelines: Vec<Timeline> = self.nodes.iter().map(|node| Timeline::new(now, node.capacity)).collect();
        for running in self.running.values() {
            let span = Span { start: now, end: running.expected_end(now), amount: running.job.with_cpus(running.held) };
            running.nodes.iter().for_each(|&node| timelines[node].add(span));
        }
        timelines
    }

    fn sort_into_classes(&mut self) {
        if !std::mem::take(&mut self.classes_are_stale) {
            return;
        }
        let old = std::mem::take(&mut self.classes);
        for (index, node) in self.nodes.iter().enumerate().filter(|(_, node)| node.open) {
            match self.classes.iter_mut().find(|class| class.label == node.class) {
                Some(class) => {
                    class.nodes.push(index);
                    class.cpus += node.capacity.cpus;
                }
                None => self.classes.push(Class {
                    label: node.class,
                    speed: node.speed,
                    nodes: vec![index],
                    cpus: node.capacity.cpus,
                    busy: old.iter().find(|class| class.label == node.class).map_or(0.0, |class| class.busy),
                }),
            }
        }
    }

    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    pub fn running(&self) -> &BTreeMap<K, Running> {
        &self.running
    }

    /// In the policy's order.
    pub fn waiting(&self) -> impl Iterator<Item = (&K, &Job)> {
        self.waiting.in_order()
    }
}
