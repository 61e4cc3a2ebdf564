//! One pass over a cluster: every node's future, and the moves that placement policies are made of.

use gridmoot_api::{Seconds, Time};
use rustc_hash::FxHashSet;

use super::history::{History, Model};
use super::{Job, Node, NodeIndex};
use crate::backfill::Key;
use crate::prediction::Label;
use crate::timeline::{FOREVER, Span, Timeline};

/// Given a starting job and all the nodes that could take it now, may name the ones that it gets.
pub type Mapper<'a, K> = &'a mut dyn FnMut(&K, &[NodeIndex]) -> Option<Vec<NodeIndex>>;

/// The open nodes of one class.
pub struct Class {
    pub label: Label,
    pub speed: f64,
    pub nodes: Vec<NodeIndex>,
    pub cpus: i64,
    /// The share of its CPUs that has lately been taken.
    pub busy: f64,
}

/// Where, when and how wide a job could run.
#[derive(Clone, Debug)]
pub struct Slot {
    pub nodes: Vec<NodeIndex>,
    pub cpus: u32,
    pub start: Time,
    pub duration: Seconds,
}

impl Slot {
    pub fn end(&self) -> Time {
        self.start.saturating_add(self.duration)
    }
}

pub struct Plan<'a, K> {
    pub now: Time,
    pub nodes: &'a [Node],
    pub classes: &'a [Class],
    pub history: &'a History,
    pub timelines: Vec<Timeline>,
    /// By node, when an overdue job is to start there. Only a job whose whole walltime ends by then may go first.
    pub barriers: Vec<Time>,
    /// CPUs that are free now on open nodes.
    pub free_cpus: i64,
    pub mapper: Mapper<'a, K>,
    pub started: Vec<(K, Slot)>,
    pub placed: FxHashSet<K>,
}

impl<K: Key> Plan<'_, K> {
    /// The earliest slot on each class and, for a job of several nodes, on each mixture of the quickest classes.
    /// Classes that would take the job past its walltime are left out while others suffice.
    pub fn slots(&self, job: &Job, cpus: u32, model: Model) -> Vec<Slot> {
        let total_cpus = cpus.saturating_mul(job.nodes);
        let slowest = self.classes.iter().map(|class| class.speed).fold(f64::INFINITY, f64::min);
        let timed = |class: &Class| {
            let known = self.history.predict(model, job.app, class.label, class.speed, total_cpus);
            known.unwrap_or(job.predicted as f64 * slowest / class.speed).ceil() as Seconds
        };
        let mut classes: Vec<(Seconds, &Class)> = self.classes.iter().map(|class| (timed(class), class)).collect();
        classes.sort_by_key(|(duration, _)| *duration);

        let (mut slots, mut mixture) = (Vec::new(), Vec::new());
        for (duration, class) in classes {
            if duration > job.walltime && !slots.is_empty() {
                break;
            }
            let duration = duration.clamp(1, job.walltime.max(1));
            slots.extend(self.earliest(job, cpus, duration, &class.nodes));
            if job.nodes > 1 {
                mixture.extend(&class.nodes);
                if mixture.len() > class.nodes.len() {
                    slots.extend(self.earliest(job, cpus, duration, &mixture));
                }
            }
        }
        slots
    }

    /// The first moment at which enough of `among` have room together: a job gets all of its nodes or none.
    pub fn earliest(&self, job: &Job, cpus: u32, duration: Seconds, among: &[NodeIndex]) -> Option<Slot> {
        let wanted = (job.nodes as usize).max(1);
        let mut start = self.now;
        loop {
            let fit = |&node: &NodeIndex| {
                let spare = self.timelines[node].free_now().cpus;
                // A rigid job takes the tightest fit, and a malleable one the most room to grow.
                Some((
                    self.fit(job, cpus, duration, node, start)?,
                    if job.is_malleable() { -spare } else { spare },
                    node,
                ))
            };
            let mut fits: Vec<(Time, i64, NodeIndex)> = among.iter().filter_map(fit).collect();
            if fits.len() < wanted {
                return None;
            }
            let last = fits.select_nth_unstable(wanted - 1).1.0;
            fits.truncate(wanted);
            if fits.iter().all(|fit| fit.0 == last) {
                fits.sort_unstable();
                return Some(Slot { nodes: fits.iter().map(|fit| fit.2).collect(), cpus, start: last, duration });
            }
            start = last;
        }
    }

    fn fit(&self, job: &Job, cpus: u32, duration: Seconds, node: NodeIndex, from: Time) -> Option<Time> {
        if !self.nodes[node].suits(job) {
            return None;
        }
        let barrier = self.barriers[node];
        let from = if self.now.saturating_add(job.walltime) > barrier { from.max(barrier) } else { from };
        if from == self.now {
            return self.timelines[node].earliest_fit(job.with_cpus(cpus), duration);
        }
        let mut later = self.timelines[node].clone();
        later.advance(from);
        later.earliest_fit(job.with_cpus(cpus), duration)
    }

    /// Starts the job if its slot begins now, and otherwise keeps the slot free for the rest of the pass.
    pub fn take(&mut self, key: &K, job: &Job, mut slot: Slot) {
        if slot.start == self.now && job.nodes > 1 {
            let has_room =
                |&node: &NodeIndex| self.fit(job, slot.cpus, slot.duration, node, self.now) == Some(self.now);
            let ready: Vec<NodeIndex> = self.open_nodes().filter(has_room).collect();
            slot.nodes = (self.mapper)(key, &ready).unwrap_or(slot.nodes);
        }
        for &node in &slot.nodes {
            self.timelines[node].add(Span::lasting(slot.start, slot.duration, job.with_cpus(slot.cpus)));
        }
        self.placed.insert(key.clone());
        if slot.start == self.now {
            self.free_cpus -= i64::from(slot.cpus) * i64::from(job.nodes);
            self.started.push((key.clone(), slot));
        }
    }

    /// Takes the slot so that even a job that outlives its prediction cannot delay it.
    pub fn take_firmly(&mut self, key: &K, job: &Job, slot: Slot) {
        let barrier = if slot.start > self.now { slot.start } else { FOREVER };
        slot.nodes.iter().for_each(|&node| self.barriers[node] = barrier);
        self.take(key, job, slot);
    }

    pub fn open_nodes(&self) -> impl Iterator<Item = NodeIndex> {
        (0..self.nodes.len()).filter(|&node| self.nodes[node].open)
    }
}
