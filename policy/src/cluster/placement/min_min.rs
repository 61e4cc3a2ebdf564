//! `min-min`: of all waiting jobs, the one that could end first is placed, and so on with the rest.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::min_completion::MinCompletion;
use super::{DEPTH, Place};
use crate::backfill::Key;
use crate::cluster::Job;
use crate::cluster::history::History;
use crate::cluster::plan::{Class, Plan, Slot};
use crate::cluster::waiting::{Standing, Waiting};

/// The published rule can starve a long job. Here it is passed over for a day at most.
const PATIENCE: i64 = 86_400;

pub struct MinMin;

impl<K: Key> Place<K> for MinMin {
    fn standing(&self, job: &Job, _history: &History, _classes: &[Class]) -> Standing {
        Standing { rank: job.submitted, due: job.submitted + PATIENCE }
    }

    fn choose(&self, plan: &Plan<K>, job: &Job, behind: usize) -> Option<Slot> {
        MinCompletion.choose(plan, job, behind)
    }

    fn place(&self, plan: &mut Plan<K>, waiting: &Waiting<K>) {
        let jobs: Vec<(&K, &Job)> = waiting.in_order().filter(|(key, _)| !plan.placed.contains(key)).collect();
        // Placing a job only ever delays the others, so an end that is still the least when looked at again is the least.
        let mut ends: BinaryHeap<_> = (0..jobs.len()).map(|index| Reverse((plan.now, index))).collect();
        while plan.free_cpus > 0
            && plan.placed.len() - plan.started.len() < DEPTH
            && let Some(Reverse((known_end, index))) = ends.pop()
        {
            let (key, job) = jobs[index];
            match self.choose(plan, job, 0) {
                Some(slot) if slot.end() > known_end => ends.push(Reverse((slot.end(), index))),
                Some(slot) => plan.take(key, job, slot),
                None => {}
            }
        }
    }
}
