//! The federation as a workflow sees it at one moment: the sites' summaries, the predictor, and the links' history.

use std::rc::Rc;

use gridmoot_api::Time;
use gridmoot_api::name::SiteName;
use rustc_hash::FxHashMap;

use super::links::Links;
use super::policy::Fit;
use super::run::{Run, Task};
use crate::Job;
use crate::meta::MetaCore;
use crate::prediction::Label;

pub struct Outlook<'a> {
    pub now: Time,
    core: &'a MetaCore,
    links: &'a Links,
    /// Most of a workflow's tasks are alike, so the sites are asked once for each kind.
    known: FxHashMap<Label, Rc<[Fit]>>,
}

/// Tasks of one workflow that have the same kind fare the same everywhere, but for the inputs that they share.
pub fn kind(job: &Job) -> Label {
    let params = job.params.iter().flat_map(|params| params.iter()).map(|(name, value)| (name, value.to_bits()));
    Label::of((&job.app, job.resources, &job.requires, Vec::from_iter(params)))
}

impl<'a> Outlook<'a> {
    pub fn new(now: Time, core: &'a MetaCore, links: &'a Links) -> Self {
        Self { now, core, links, known: FxHashMap::default() }
    }

    /// One fit for each site that can take the task now.
    pub fn fits(&mut self, run: &Run, task: usize) -> Rc<[Fit]> {
        let warm = self.warm_fits(&run.tasks[task]);
        if !run.caches.shares_inputs(task) {
            return warm;
        }
        let usual_bytes = self.links.shared_bytes(&run.tasks[task].job);
        let with_fetch = |fit: &Fit| {
            let fetch_s = self.time_to_fetch_s(run, task, &fit.site, usual_bytes);
            Fit { transfer_s: fit.transfer_s + fetch_s, fetch_s, ..fit.clone() }
        };
        warm.iter().map(with_fetch).collect()
    }

    /// As if every site had the task's shared inputs.
    pub fn warm_fits(&mut self, task: &Task) -> Rc<[Fit]> {
        let fits = self.known.entry(task.kind).or_insert_with(|| {
            // An earlier plan's steer would hide the sites that it left out.
            let job = Job { steer: None, ..task.job.clone() };
            let own_bytes = self.links.own_input_bytes(&job) + self.links.output_bytes(&job);
            let fits = self.core.prospects(self.now, &job).into_iter().map(|prospect| {
                let link = self.links.to(&prospect.site);
                Fit {
                    site: prospect.site,
                    site_cpus: prospect.cpus,
                    open_cpus: prospect.open_cpus,
                    wait_s: prospect.wait_s as f64,
                    run_s: prospect.run_s as f64,
                    transfer_s: link.transfer_s(own_bytes),
                    fetch_s: 0.0,
                    losses_per_s: prospect.losses_per_s,
                    cuts_per_s: prospect.cuts_per_s,
                    outage_s: prospect.outage_s,
                }
            });
            fits.collect()
        });
        fits.clone()
    }

    /// Until the task would have its shared inputs, if the site were offered it now.
    pub fn fetch_s(&self, run: &Run, task: usize, site: &SiteName) -> f64 {
        self.time_to_fetch_s(run, task, site, self.links.shared_bytes(&run.tasks[task].job))
    }

    fn time_to_fetch_s(&self, run: &Run, task: usize, site: &SiteName, usual_bytes: f64) -> f64 {
        let lack = run.caches.lack(self.now, task, site, usual_bytes);
        lack.wait_s + self.links.to(site).transfer_s(lack.bytes)
    }
}
