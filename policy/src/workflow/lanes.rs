//! When a workflow can expect CPUs at each site.

use std::cell::Cell;
use std::collections::BTreeMap;

use gridmoot_api::name::SiteName;
use rustc_hash::FxHashMap;

use super::outlook::Outlook;
use super::policy::{Fit, fit_at};
use super::run::Run;

/// The part of other people's CPUs at a site that a workflow counts on getting as they come free.
const CONTESTED_SHARE: f64 = 0.25;
/// A site with an opening forecasts no wait, which says nothing of its other CPUs. They are expected after this long.
const TURNOVER_S: f64 = 3600.0;

/// The sites of one plan, each with the fit that shows most room there.
#[derive(Default)]
pub struct SiteLanes {
    places: FxHashMap<SiteName, usize>,
    roomiest: Vec<Fit>,
}

impl SiteLanes {
    /// Returns the site's place among the lanes.
    pub fn note(&mut self, fit: &Fit) -> usize {
        let Some(&place) = self.places.get(&fit.site) else {
            self.places.insert(fit.site.clone(), self.roomiest.len());
            self.roomiest.push(fit.clone());
            return self.roomiest.len() - 1;
        };
        if fit.open_cpus > self.roomiest[place].open_cpus {
            self.roomiest[place] = fit.clone();
        }
        place
    }

    /// At each site: the CPUs that are open, the workflow's own as its tasks end, and a share of the rest.
    pub fn fill(self, run: &Run, outlook: &mut Outlook) -> Vec<Lanes> {
        let mut all: Vec<Lanes> = self.roomiest.iter().map(|_| Lanes::default()).collect();
        for task in run.active.iter().map(|&task| &run.tasks[task]).filter(|task| !task.stage.is_unbound()) {
            let Some((site, &place)) = task.stage.site().and_then(|site| self.places.get_key_value(site)) else {
                continue;
            };
            if let Some(fit) = fit_at(&outlook.warm_fits(task), site) {
                all[place].add(task.time_left_s(outlook.now, fit).max(1.0), task.cpus());
            }
        }
        for (lanes, fit) in all.iter_mut().zip(&self.roomiest) {
            lanes.add(0.0, fit.open_cpus);
            let others = fit.site_cpus.saturating_sub(lanes.free.values().sum());
            let wait_s = if fit.open_cpus > 0 { TURNOVER_S } else { fit.wait_s };
            lanes.add(wait_s, (others as f64 * CONTESTED_SHARE).ceil() as u64);
            // The longer that a site has failed to come up with a CPU, the longer it is likely to go on doing so.
            if fit.open_cpus == 0 {
                lanes.hold_back(run.awaited.get(&fit.site).map_or(0.0, |since| (outlook.now - since) as f64));
            }
        }
        all
    }
}

/// One site's CPUs.
#[derive(Default)]
pub struct Lanes {
    /// By the millisecond, from now, at which they come free.
    free: BTreeMap<u64, u64>,
    /// The latest question to `start_s` and its answer. A plan asks the same many times between two changes.
    asked: Cell<Option<(u64, f64)>>,
}

impl Lanes {
    fn add(&mut self, free_in_s: f64, cpus: u64) {
        self.asked.set(None);
        if cpus > 0 {
            *self.free.entry((free_in_s * 1e3) as u64).or_default() += cpus;
        }
    }

    /// Makes no CPU free before this.
    fn hold_back(&mut self, until_s: f64) {
        let later = self.free.split_off(&((until_s * 1e3) as u64));
        let held = std::mem::replace(&mut self.free, later).into_values().sum();
        self.add(until_s, held);
    }

    /// When `cpus` are free together. If there are fewer, when all are.
    pub fn start_s(&self, cpus: u64) -> f64 {
        if let Some((_, start_s)) = self.asked.get().filter(|&(asked, _)| asked == cpus) {
            return start_s;
        }
        let (mut found, mut start) = (0, 0);
        for (&free_in, &free) in &self.free {
            (found, start) = (found + free, free_in);
            if found >= cpus {
                break;
            }
        }
        self.asked.set(Some((cpus, start as f64 / 1e3)));
        start as f64 / 1e3
    }

    /// Takes the first `cpus` that come free, until `end_s`.
    pub fn book(&mut self, cpus: u64, end_s: f64) {
        let mut needed = cpus;
        while needed > 0
            && let Some(mut first) = self.free.first_entry()
        {
            let taken = needed.min(*first.get());
            needed -= taken;
            *first.get_mut() -= taken;
            if *first.get() == 0 {
                first.remove();
            }
        }
        self.add(end_s, cpus);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_task_starts_behind_those_that_are_booked() {
        let mut lanes = Lanes::default();
        lanes.add(0.0, 3);
        lanes.add(50.0, 2);
        lanes.book(2, 20.0);
        assert_eq!([1, 2, 4, 9].map(|cpus| lanes.start_s(cpus)), [0.0, 20.0, 50.0, 50.0]);
    }
}
