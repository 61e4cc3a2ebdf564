//! Turns a policy's choice of (task, site) pairs into steers for the pool.
//!
//! A plan binds late. Tasks wait in the pool, under fair share, like any job. Each may take an opening at the site
//! that the policy chose, or at any other that the policy would have preferred if it could start there at once.

use std::collections::VecDeque;
use std::rc::Rc;

use gridmoot_api::Time;
use gridmoot_api::name::SiteName;
use rustc_hash::FxHashMap;

use super::lanes::Lanes;
use super::outlook::Outlook;
use super::policy::{Fit, Pair};
use super::run::{Run, Stage, Task};
use crate::Steer;

/// A workflow keeps about this many tasks in the pool, which bounds the cost of a plan.
const POOLED: usize = 256;
/// The part of other people's CPUs at a site that a workflow counts on getting as they come free.
const CONTESTED_SHARE: f64 = 0.25;

impl Run {
    /// A steer for each task that is in the pool or should now enter it.
    pub fn plan(&mut self, outlook: &mut Outlook) -> Vec<(usize, Steer)> {
        self.relevel_if_due(outlook);
        let mut ready: VecDeque<_> =
            self.shortlist().into_iter().map(|task| (task, self.fits(task, outlook))).collect();
        let mut sites = self.lanes(&ready, outlook);
        let abreast = self.tally.released();
        let mut steers = Vec::with_capacity(ready.len());
        while !ready.is_empty() {
            let contenders = ready.iter().take(self.policy.contenders()).enumerate();
            let pairs = contenders.flat_map(|(place, (task, fits))| {
                let (task, sites) = (&self.tasks[*task], &sites);
                fits.iter().map(move |fit| (place, pair(abreast, task, fit, start_s(task, fit, &sites[&fit.site]))))
            });
            // Of equals, the first wins.
            let rated = pairs.map(|(place, pair)| (self.policy.merit(&pair), place, pair));
            let best = rated.reduce(|best, next| if next.0 > best.0 { next } else { best });
            let (place, chosen) = best.map_or((0, None), |(merit, place, pair)| {
                let task = &self.tasks[ready[place].0];
                let lanes = sites.get_mut(&pair.fit.site).expect("every fit's site has lanes");
                lanes.book(task.cpus(), pair.start_s + pair.fit.time_s());
                self.awaited.entry(pair.fit.site.clone()).or_insert(outlook.now);
                (place, Some(merit))
            });
            let (position, fits) = ready.remove(place).expect("it was a contender");
            let task = &self.tasks[position];
            let as_good = |fit: &&Fit| Some(self.policy.merit(&pair(abreast, task, fit, 0.0))) >= chosen;
            let mut sites: Vec<_> = fits.iter().filter(as_good).map(|fit| fit.site.clone()).collect();
            if sites.len() == outlook.fits(task).len() {
                sites.clear();
            }
            steers.push((position, Steer { sites, rank: self.rank(position), hands_back_retries: true }));
        }
        steers
    }

    /// Among one owner's workflows, a task's level counts from its workflow's submission, so the older go first.
    pub fn rank(&self, task: usize) -> f64 {
        self.tasks[task].level_s - self.submitted as f64
    }

    /// Tasks enter a pool that is short of them at once. Otherwise a plan stands for the rest of its second.
    pub fn wants_plan(&self, now: Time) -> bool {
        (!self.held.is_empty() && self.pooled <= POOLED / 2) || (self.pooled > 0 && self.planned < now)
    }

    /// The tasks in the pool, and the held ones that there is room for or that outrank one of those. First goes first.
    fn shortlist(&mut self) -> Vec<usize> {
        let pooled = self.active.iter().copied().filter(|&task| self.tasks[task].stage == Stage::Pooled);
        let mut list: Vec<_> = pooled.map(|task| self.precedence(task)).collect();
        let last_pooled = list.iter().min().copied();
        while let Some(&next) = self.held.peek()
            && (list.len() < POOLED || (list.len() < 2 * POOLED && Some(next) > last_pooled))
        {
            self.held.pop();
            list.extend(Some(next).filter(|&(.., task)| self.tasks[task].stage == Stage::Held));
        }
        list.sort_unstable();
        list.into_iter().rev().map(|(.., task)| task).collect()
    }

    /// A retry goes to another site if one can take it.
    fn fits(&self, task: usize, outlook: &mut Outlook) -> Rc<[Fit]> {
        let (task, fits) = (&self.tasks[task], outlook.fits(&self.tasks[task]));
        match &task.failed_at {
            Some(site) if fits.len() > 1 => fits.iter().filter(|fit| fit.site != *site).cloned().collect(),
            _ => fits,
        }
    }

    /// At each site: the CPUs that are open, the workflow's own as its tasks end, and a share of the rest.
    fn lanes(&self, ready: &VecDeque<(usize, Rc<[Fit]>)>, outlook: &mut Outlook) -> FxHashMap<SiteName, Lanes> {
        let mut roomiest = FxHashMap::<&SiteName, (&Fit, u64, Lanes)>::default();
        for fit in ready.iter().flat_map(|(_, fits)| fits.iter()) {
            let (best, ..) = roomiest.entry(&fit.site).or_insert_with(|| (fit, 0, Lanes::default()));
            if fit.open_cpus > best.open_cpus {
                *best = fit;
            }
        }
        for task in self.active.iter().map(|&task| &self.tasks[task]) {
            let (Stage::Queued { site, .. } | Stage::Running { site, .. }) = &task.stage else { continue };
            let fits = outlook.fits(task);
            if let (Some((_, own, lanes)), Some(fit)) = (roomiest.get_mut(site), fit_at(&fits, site)) {
                lanes.add(time_left_s(task, fit, outlook), task.cpus());
                *own += task.cpus();
            }
        }
        let all = roomiest.into_iter().map(|(site, (fit, own, mut lanes))| {
            let others = fit.site_cpus.saturating_sub(fit.open_cpus + own);
            lanes.add(0.0, fit.open_cpus);
            // A site with an opening forecasts no wait, which says nothing of when its other CPUs come free.
            lanes.add(fit.wait_s.max(fit.time_s()), (others as f64 * CONTESTED_SHARE).ceil() as u64);
            // The longer that a site has failed to come up with a CPU, the longer it is likely to go on doing so.
            lanes.hold_back(self.awaited.get(site).map_or(0.0, |since| (outlook.now - since) as f64));
            (site.clone(), lanes)
        });
        all.collect()
    }
}

pub fn fit_at<'a>(fits: &'a [Fit], site: &SiteName) -> Option<&'a Fit> {
    fits.iter().find(|fit| fit.site == *site)
}

/// Until a task would end at a site, going by how far it has come.
pub fn time_left_s(task: &Task, fit: &Fit, outlook: &Outlook) -> f64 {
    match task.stage {
        Stage::Running { since, .. } => {
            let ran_s = (outlook.now - since) as f64;
            // The longer that a task has outlived its prediction, the longer it is likely to go on.
            (fit.time_s() - ran_s).max(ran_s / 8.0)
        }
        Stage::Queued { at_once: true, .. } => fit.time_s(),
        _ => fit.wait_s + fit.time_s(),
    }
}

fn start_s(task: &Task, fit: &Fit, lanes: &Lanes) -> f64 {
    let start_s = lanes.start_s(task.cpus());
    // Lanes that are open to a shorter or smaller task may not be to this one.
    if fit.open_cpus < task.cpus() && start_s == 0.0 { fit.wait_s } else { start_s }
}

fn pair<'a>(abreast: u32, task: &Task, fit: &'a Fit, start_s: f64) -> Pair<'a> {
    let tries = (task.job.retries + 1).saturating_sub(task.retries_used);
    Pair { level_s: task.level_s, weight_s: task.weight_s, abreast, tries, start_s, fit }
}
