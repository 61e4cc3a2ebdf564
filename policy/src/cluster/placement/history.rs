//! `history`: the least predicted work goes first. A job takes the class and width at which its own time to finish,
//! plus the delay that it causes others, is least.

use gridmoot_api::{Seconds, Time};

use super::Place;
use crate::backfill::Key;
use crate::cluster::Job;
use crate::cluster::history::{History, Model};
use crate::cluster::plan::{Class, Plan, Slot};
use crate::cluster::waiting::Standing;

/// A job may be passed over for this many of its own run times,
const PATIENCE_IN_RUNS: f64 = 20.0;
/// but within these bounds.
const PATIENCE: (Seconds, Seconds) = (21_600, 86_400);
/// Keeps the price of a class finite.
const BUSIEST: f64 = 0.9;
/// A predicted wait weighs this much more than a run time, as jobs that have yet to arrive may lengthen it.
const WAIT_WEIGHT: f64 = 1.4;

pub struct FromHistory;

impl<K: Key> Place<K> for FromHistory {
    fn standing(&self, job: &Job, history: &History, classes: &[Class]) -> Standing {
        let cpus = job.min_cpus().saturating_mul(job.nodes);
        let times =
            classes.iter().filter_map(|class| history.predict(Model::Scaling, job.app, class.label, class.speed, cpus));
        let run = times.reduce(f64::min).unwrap_or(job.predicted as f64).min(job.walltime as f64);
        let patience = ((run * PATIENCE_IN_RUNS) as Seconds).clamp(PATIENCE.0, PATIENCE.1);
        // Rounding keeps like jobs in order of arrival while their prediction drifts.
        Standing { rank: (run * f64::from(cpus)).max(10.0).log(1.5) as i64, due: job.submitted + patience }
    }

    /// A slot further off than half the job's run time would leave CPUs idle for too long. Once the job is overdue it
    /// gets one all the same.
    fn reserves(&self, slot: &Slot, now: Time) -> bool {
        slot.start - now <= slot.duration / 2
    }

    fn choose(&self, plan: &Plan<K>, job: &Job, behind: usize) -> Option<Slot> {
        let efficient = plan.history.scaling(job.app).efficient_cpus() / job.nodes.max(1);
        let widest = efficient.min(job.max_cpus).max(job.min_cpus());
        let widths = std::iter::successors(Some(widest), |&cpus| {
            (cpus > job.min_cpus()).then(|| (cpus / 2).max(job.min_cpus()))
        });
        let slots = widths.flat_map(|cpus| plan.slots(job, cpus, Model::Scaling));

        let total: f64 = plan.classes.iter().map(|class| class.cpus as f64 * class.speed).sum();
        // The seconds of delay to others from one second on one CPU: to the jobs that wait now, and to those that
        // will want this class while it is as busy as it has been.
        let price = |class: &Class| {
            let busy = class.busy.min(BUSIEST);
            behind as f64 * class.speed / total + busy / (1.0 - busy) / class.cpus as f64
        };
        let cost = |slot: &Slot| {
            let classes = slot
                .nodes
                .iter()
                .flat_map(|&node| plan.classes.iter().find(|class| class.label == plan.nodes[node].class));
            WAIT_WEIGHT * (slot.start - plan.now) as f64
                + slot.duration as f64
                + classes.map(price).sum::<f64>() * f64::from(slot.cpus) * slot.duration as f64
        };
        slots.min_by(|a, b| cost(a).total_cmp(&cost(b)))
    }
}
