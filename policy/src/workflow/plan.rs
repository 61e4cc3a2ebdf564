//! Turns a policy's choice of (task, site) pairs into steers for the pool.
//!
//! A plan binds late. Tasks wait in the pool, under fair share, like any job. Each may take an opening at the site
//! that the policy chose, or at any other that the policy would have preferred if it could start there at once.

use std::collections::VecDeque;

use gridmoot_api::Time;
use gridmoot_api::explain::{Explanation, Standing};
use gridmoot_api::name::SiteName;
use rustc_hash::FxHashMap;

use super::lanes::{Lanes, SiteLanes};
use super::outlook::Outlook;
use super::policy::{Fit, Pair};
use super::run::{Run, Stage, Task};
use crate::{Placing, Steer};

/// A workflow keeps about this many tasks in the pool, which bounds the cost of a plan.
const POOLED: usize = 256;
/// A task watches the best few sites for an opening, beside the one that it is planned for.
const MOST_SITES: usize = 16;
/// A task joins its site's queue in time to have its inputs this long before its planned start, so that no CPU idles.
const LEAD_S: f64 = 15.0;
/// Predictions are whole seconds, so the planned start of a task as short as this is far too late to go by.
const QUICK_S: f64 = 2.0;
/// A task also joins it once it has waited this many times its length, as openings may never come.
const PATIENCE: f64 = 2.0;

/// A task and a site for it, rated as if it could start there now.
struct Bid {
    fit: Fit,
    lanes: usize,
    merit: f64,
}

impl Run {
    /// A steer for each task that is in the pool or should now enter it.
    pub fn plan(&mut self, outlook: &mut Outlook) -> Vec<(usize, Steer)> {
        self.relevel_if_due(outlook);
        let ready = self.shortlist();
        if self.policy.contenders() == 0 {
            return ready.into_iter().map(|task| (task, self.ordinary_steer(task, outlook))).collect();
        }
        let mut peers = FxHashMap::<_, usize>::default();
        ready.iter().for_each(|&task| *peers.entry(self.tasks[task].kind).or_default() += 1);
        let mut sites = SiteLanes::default();
        let mut ready: VecDeque<_> = ready
            .into_iter()
            .map(|task| (task, self.bids(task, peers[&self.tasks[task].kind], &mut sites, outlook)))
            .collect();
        let mut lanes = sites.fill(self, outlook);
        let first_rank = ready.front().map_or(0.0, |(task, _)| self.rank(*task));
        let mut steers = Vec::with_capacity(ready.len());
        while !ready.is_empty() {
            let (place, chosen) = self.best_pair(&ready, &lanes);
            let (position, bids) = ready.remove(place).expect("it was a contender");
            let Some((bid, start_s)) = chosen.map(|(bid, start_s)| (&bids[bid], start_s)) else {
                steers.push((position, self.ordinary_steer(position, outlook)));
                continue;
            };
            let task = &self.tasks[position];
            lanes[bid.lanes].book(task.cpus(), start_s + bid.fit.time_s());
            self.awaited.entry(bid.fit.site.clone()).or_insert(outlook.now);
            let as_good = bids.iter().take(MOST_SITES).take_while(|other| other.merit >= bid.merit - start_s);
            let mut sites: Vec<_> = as_good.map(|bid| bid.fit.site.clone()).collect();
            if !sites.contains(&bid.fit.site) {
                sites.push(bid.fit.site.clone());
            }
            let waited_s = if task.stage == Stage::Held { 0 } else { outlook.now - task.job.submitted } as f64;
            let is_near = start_s <= LEAD_S + bid.fit.fetch_s;
            let queues = is_near || bid.fit.time_s() <= QUICK_S || waited_s >= PATIENCE * bid.fit.time_s();
            let steer = Steer {
                sites,
                placing: Placing::Planned { queue_at: queues.then(|| bid.fit.site.clone()) },
                // The CPUs that are open now go to the tasks that were chosen for them.
                rank: if start_s == 0.0 { first_rank + 1.0 } else { self.rank(position) },
                hands_back_retries: true,
            };
            steers.push((position, steer));
        }
        steers
    }

    /// Among one owner's workflows, a task's level counts from its workflow's submission, so the older go first.
    pub fn rank(&self, task: usize) -> f64 {
        self.tasks[task].level_s - self.submitted as f64
    }

    /// Tasks enter a pool that is short of them at once. Otherwise a plan stands for the rest of its second.
    pub fn wants_plan(&self, now: Time) -> bool {
        (!self.held.is_empty() && self.unbound <= POOLED / 2) || (self.unbound > 0 && self.planned < now)
    }

    /// The core knows only that a steered task has no opening, though a site that the plan passed over may have one.
    pub fn explain_steer(&self, task: usize, mut explanation: Explanation) -> Explanation {
        let steer = self.tasks[task].job.steer.as_ref().filter(|steer| steer.placing != Placing::Ordinary);
        if let (Some(steer), Standing::NoOpening { site }) = (steer, &mut explanation.standing) {
            let sites = Vec::from_iter(steer.sites.iter().map(SiteName::as_str)).join(" or ");
            explanation.message = format!("it waits for room at {sites}, where its workflow's policy rates it best");
            site.clone_from(&steer.sites[0]);
        }
        explanation
    }

    /// The unbound tasks, and the held ones that there is room for or that outrank one of those. First goes first.
    fn shortlist(&mut self) -> Vec<usize> {
        let unbound = self.active.iter().copied().filter(|&task| self.tasks[task].stage.is_unbound());
        let mut list: Vec<_> = unbound.map(|task| self.precedence(task)).collect();
        let last_unbound = list.iter().min().copied();
        while let Some(&next) = self.held.peek()
            && (list.len() < POOLED || (list.len() < 2 * POOLED && Some(next) > last_unbound))
        {
            self.held.pop();
            list.extend(Some(next).filter(|&(.., task)| self.tasks[task].stage == Stage::Held));
        }
        list.sort_unstable();
        list.into_iter().rev().map(|(.., task)| task).collect()
    }

    /// Leaves the choice to the meta-broker's selection, among the sites other than the one where the task failed.
    fn ordinary_steer(&self, position: usize, outlook: &mut Outlook) -> Steer {
        let (task, mut sites) = (&self.tasks[position], Vec::new());
        if let Some(shunned) = self.shunned(task) {
            sites.extend(outlook.warm_fits(task).iter().map(|fit| fit.site.clone()).filter(|site| site != shunned));
        }
        Steer { sites, placing: Placing::Ordinary, rank: self.rank(position), hands_back_retries: true }
    }

    /// The site that a retry keeps away from, if another can take it.
    fn shunned<'a>(&self, task: &'a Task) -> Option<&'a SiteName> {
        task.failed_at.as_ref().filter(|_| !(task.was_lost && self.policy.weighs_losses()))
    }

    /// The best first.
    fn bids(&self, position: usize, peers: usize, sites: &mut SiteLanes, outlook: &mut Outlook) -> Vec<Bid> {
        let (task, fits) = (&self.tasks[position], outlook.fits(self, position));
        let shunned = self.shunned(task).filter(|_| fits.len() > 1);
        let usual_transfer_s = fits.iter().map(|fit| fit.transfer_s).sum::<f64>() / fits.len() as f64;
        let bid = |fit: &Fit| {
            let pair = Pair {
                level_s: task.level_s,
                weight_s: task.weight_s,
                usual_transfer_s,
                tries: (task.job.retries + 1).saturating_sub(task.retries_used),
                failed_there: task.failed_at.as_ref() == Some(&fit.site),
                peers,
                fit,
            };
            Bid { merit: self.policy.merit(&pair), lanes: sites.note(fit), fit: fit.clone() }
        };
        let mut bids: Vec<_> = fits.iter().filter(|fit| Some(&fit.site) != shunned).map(bid).collect();
        bids.sort_by(|one, other| other.merit.total_cmp(&one.merit));
        bids
    }

    /// The place in `ready` of the task to book next, with its bid and its start if it has any. Of equals, the first wins.
    fn best_pair(&self, ready: &VecDeque<(usize, Vec<Bid>)>, lanes: &[Lanes]) -> (usize, Option<(usize, f64)>) {
        let (mut best, mut best_merit) = ((0, None), f64::NEG_INFINITY);
        for (place, (task, bids)) in ready.iter().take(self.policy.contenders()).enumerate() {
            for (number, bid) in bids.iter().enumerate() {
                if bid.merit <= best_merit {
                    break;
                }
                let start_s = start_s(&self.tasks[*task], &bid.fit, &lanes[bid.lanes]);
                if bid.merit - start_s > best_merit {
                    (best, best_merit) = ((place, Some((number, start_s))), bid.merit - start_s);
                }
            }
        }
        best
    }
}

fn start_s(task: &Task, fit: &Fit, lanes: &Lanes) -> f64 {
    let start_s = lanes.start_s(task.cpus());
    // Lanes that are open to a shorter or smaller task may not be to this one.
    if fit.open_cpus < task.cpus() && start_s == 0.0 { fit.wait_s } else { start_s }
}
