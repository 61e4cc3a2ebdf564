//! When a workflow is expected to end, and which chain of tasks decides that.

use gridmoot_api::Time;
use gridmoot_api::job::JobState;
use serde::{Deserialize, Serialize};

use super::outlook::Outlook;
use super::policy::fit_at;
use super::run::{Run, Stage};
use crate::array::ArrayCore;

/// An open workflow's prospects.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Forecast {
    /// `None` while no site can take one of its tasks.
    pub finish: Option<Time>,
    /// Tasks, by position.
    pub critical_path: Vec<usize>,
}

impl Run {
    /// The later of two bounds: the longest chain with each task at its best site, and the work that is left spread
    /// over the CPUs that the workflow holds or could take now.
    pub fn forecast(&self, outlook: &mut Outlook, arrays: &ArrayCore) -> Forecast {
        let at_sites =
            self.active.iter().map(|&task| &self.tasks[task]).filter(|task| task.stage.state() != JobState::Pending);
        let held_cpus: u64 = at_sites.map(|task| task.cpus()).sum();
        let (mut ends, mut work, mut cpus, mut stuck) = (vec![0.0; self.tasks.len()], 0.0, 1, false);
        for &position in self.graph.order() {
            let task = &self.tasks[position];
            let site = match &task.stage {
                Stage::Ended(_, at) => {
                    ends[position] = (at - outlook.now) as f64;
                    continue;
                }
                Stage::Queued { site, .. } | Stage::Running { site, .. } => Some(site),
                _ => None,
            };
            let fits = if site.is_some() { outlook.warm_fits(task) } else { outlook.fits(self, position) };
            let best = || fits.iter().min_by(|a, b| (a.wait_s + a.time_s()).total_cmp(&(b.wait_s + b.time_s())));
            ends[position] = self.graph.parents(position).iter().map(|&parent| ends[parent]).fold(0.0, f64::max);
            let Some(fit) = site.and_then(|site| fit_at(&fits, site)).or_else(best) else {
                stuck = true;
                continue;
            };
            let open_cpus: u64 = fits.iter().map(|fit| fit.open_cpus).sum();
            let turns = arrays.turns_left(task.job.id, open_cpus / task.cpus()).unwrap_or(1).max(1);
            // A site's forecast wait goes by walltimes. A task that takes over from another of its workflow has none.
            let follows_on = site.is_none() && (held_cpus > 0 || task.stage == Stage::Waiting);
            let left_s = if follows_on { fit.time_s() } else { task.time_left_s(outlook.now, fit) };
            ends[position] += left_s + (turns - 1) as f64 * fit.time_s();
            work += left_s.min(fit.time_s()) * task.cpus() as f64;
            cpus = cpus.max(task.cpus()).max(held_cpus + open_cpus);
        }
        let left_s = ends.iter().copied().fold(work / cpus as f64, f64::max);
        Forecast {
            finish: (!stuck).then(|| outlook.now + left_s.ceil() as Time),
            critical_path: self.graph.critical_path(|task| (ends[task] * 1e3) as i64),
        }
    }
}
