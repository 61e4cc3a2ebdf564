//! `fifo`: in order of arrival, each job takes the first nodes to come free, whatever their kind.
//! It backfills, going by walltimes.

use super::Place;
use crate::backfill::Key;
use crate::cluster::Job;
use crate::cluster::plan::{Plan, Slot};

pub struct Fifo;

impl<K: Key> Place<K> for Fifo {
    fn choose(&self, plan: &Plan<K>, job: &Job, _behind: usize) -> Option<Slot> {
        plan.earliest(job, job.min_cpus(), job.walltime.max(1), &plan.open_nodes().collect::<Vec<_>>())
    }
}
