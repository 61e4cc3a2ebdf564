//! The federation as a workflow sees it at one moment: the sites' summaries, the predictor, and the links' history.

use std::rc::Rc;

use gridmoot_api::Time;
use rustc_hash::FxHashMap;

use super::links::Links;
use super::policy::Fit;
use super::run::Task;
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

/// Tasks of one workflow that have the same kind fare the same everywhere.
pub fn kind(job: &Job) -> Label {
    let params = job.params.iter().flat_map(|params| params.iter()).map(|(name, value)| (name, value.to_bits()));
    Label::of((&job.app, job.resources, &job.requires, Vec::from_iter(params)))
}

impl<'a> Outlook<'a> {
    pub fn new(now: Time, core: &'a MetaCore, links: &'a Links) -> Self {
        Self { now, core, links, known: FxHashMap::default() }
    }

    /// One fit for each site that can take the task now.
    pub fn fits(&mut self, task: &Task) -> Rc<[Fit]> {
        let fits = self.known.entry(task.kind).or_insert_with(|| {
            let fits = self.core.prospects(self.now, &task.job).into_iter().map(|prospect| {
                let transfer = self.links.transfer(&task.job, &prospect.site);
                let run_s = prospect.run_s as f64;
                Fit {
                    site: prospect.site,
                    site_cpus: prospect.cpus,
                    open_cpus: prospect.open_cpus,
                    wait_s: prospect.wait_s as f64,
                    run_s,
                    transfer_s: transfer.seconds,
                    exposure: prospect.failures_per_s * (run_s + transfer.seconds) + transfer.exposure,
                }
            });
            fits.collect()
        });
        fits.clone()
    }
}
