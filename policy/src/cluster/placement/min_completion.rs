//! `min-completion`: in order of arrival, each job takes the nodes on which it would end first.

use super::Place;
use crate::backfill::Key;
use crate::cluster::Job;
use crate::cluster::history::Model;
use crate::cluster::plan::{Plan, Slot};

pub struct MinCompletion;

impl<K: Key> Place<K> for MinCompletion {
    fn choose(&self, plan: &Plan<K>, job: &Job, _behind: usize) -> Option<Slot> {
        plan.slots(job, job.min_cpus(), Model::Table).into_iter().min_by_key(Slot::end)
    }
}
