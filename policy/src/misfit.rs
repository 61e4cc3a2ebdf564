//! Says why no cluster can run a job: the need that came nearest to being met, and what is on offer instead.

use std::collections::BTreeSet;

use gridmoot_api::explain::Misfit;
use gridmoot_api::spec::capability::{Capabilities, Need};
use gridmoot_api::summary::{Hardware, Openings};

use crate::Job;
use crate::fit::{self, Lack};

/// A list of what is on offer is cut to this many names.
const MAX_NAMES: usize = 12;

/// The nearest misses of one job.
pub struct Misses<'a> {
    job: &'a Job,
    nearest: Lack,
    names: BTreeSet<String>,
    most: u64,
}

impl<'a> Misses<'a> {
    pub fn new(job: &'a Job) -> Self {
        Self { job, nearest: Lack::Vo, names: BTreeSet::new(), most: 0 }
    }

    /// Notes a miss, with the names or the amount on offer in place of what was asked.
    pub fn note<'n>(&mut self, lack: Lack, names: impl IntoIterator<Item = &'n str>, amount: u64) {
        if lack > self.nearest {
            *self = Self { nearest: lack, ..Self::new(self.job) };
        }
        if lack == self.nearest {
            self.names.extend(names.into_iter().filter(|name| !name.is_empty()).map(str::to_owned));
            self.most = self.most.max(amount);
        }
    }

    /// The site that gets furthest down the list of needs is the nearest miss, and its amount is how far it got.
    pub fn note_capabilities(&mut self, capabilities: &Capabilities) {
        let needs = self.job.requires.as_ref().map_or(&[][..], |requires| &requires.needs);
        let lacked = capabilities.lacks(&self.job.vo, needs);
        let met = needs.iter().take_while(|&need| Some(need) != lacked).count() as u64;
        if self.nearest == Lack::Capability && met != self.most {
            if met < self.most {
                return;
            }
            self.names.clear();
        }
        let locations = capabilities.locations.iter().filter(|location| location.vos.contains(&self.job.vo));
        let on_offer: Vec<&str> = match lacked {
            Some(Need::Image(_)) => capabilities.images.iter().map(String::as_str).collect(),
            Some(Need::Read(_)) => locations.map(|location| location.url.as_str()).collect(),
            Some(Need::Write(_)) => locations.filter(|it| it.writable).map(|location| location.url.as_str()).collect(),
            _ => Vec::new(),
        };
        self.note(Lack::Capability, on_offer, met);
    }

    pub fn note_cluster(&mut self, cluster: &Openings) {
        match fit::could_run(cluster, self.job) {
            Ok(()) | Err(Lack::Vo) => {}
            Err(Lack::Walltime) => self.note(Lack::Walltime, [], cluster.max_walltime_s.unwrap_or(0).into()),
            Err(Lack::Nodes) => self.note(Lack::Nodes, [], fit::capacity_in_nodes(cluster, self.job).unwrap_or(0)),
            Err(_) => cluster.classes.iter().for_each(|class| self.note_hardware(&class.hardware)),
        }
    }

    fn note_hardware(&mut self, make: &Hardware) {
        let Err(lack) = fit::suits(make, self.job) else { return };
        match lack {
            Lack::Arch => self.note(lack, [make.arch.as_str()], 0),
            Lack::Os => self.note(lack, [make.os.as_str()], 0),
            Lack::Features => self.note(lack, [make.features.join(" + ").as_str()], 0),
            Lack::Mhz => self.note(lack, [], make.mhz.into()),
            Lack::Memory => self.note(lack, [], make.size.memory_mb),
            Lack::Disk => self.note(lack, [], make.size.disk_mb),
            Lack::Gpus => self.note(lack, [], make.size.gpus.into()),
            _ => self.note(lack, [], make.size.cpus.into()),
        }
    }

    pub fn misfit(&self) -> Misfit {
        let (resources, requires) = (&self.job.resources, self.job.requires.as_deref().cloned().unwrap_or_default());
        let amount =
            |field, asked: u64, unit: &str| (field, format!("{asked}{unit}"), format!("at most {}{unit}", self.most));
        let named = |field, asked: String| (field, asked, self.list());
        let sites: Vec<&str> = requires.sites.iter().map(|site| site.as_str()).collect();
        let (field, asked, on_offer) = match self.nearest {
            Lack::Vo => ("vo", format!("a site that accepts {}", self.job.vo), "none".into()),
            Lack::Route => ("route", "a site within the hop limit that it has not passed".into(), "none".into()),
            Lack::Site => named("requires.sites", sites.join(" or ")),
            Lack::Capability => {
                let need = requires.needs.get(self.most as usize).unwrap_or(&Need::Storage);
                named(need.field(), format!("a site that lets {} {need}", self.job.vo))
            }
            Lack::Arch => named("requires.arch", requires.arch.unwrap_or_default()),
            Lack::Os => named("requires.os", requires.os.unwrap_or_default()),
            Lack::Features => named("requires.features", requires.features.join(" + ")),
            Lack::Mhz => amount("requires.min_mhz", requires.min_mhz.unwrap_or(0).into(), " MHz"),
            Lack::Cpus => amount("resources.cpus", resources.cpus.into(), " per node"),
            Lack::Memory => amount("resources.memory_mb", resources.memory_mb, " MiB per node"),
            Lack::Disk => amount("resources.disk_mb", resources.disk_mb, " MiB per node"),
            Lack::Gpus => amount("resources.gpus", resources.gpus.into(), " per node"),
            Lack::Nodes => amount("resources.nodes", resources.nodes.into(), ""),
            Lack::Walltime => amount("resources.walltime_s", resources.walltime_s.into(), " s"),
            Lack::Quota => {
                let on_offer = format!("at most {} under the VO's quota", self.most);
                ("resources.cpus", format!("{} in all", resources.total_cpus()), on_offer)
            }
        };
        Misfit { field: field.into(), asked, on_offer }
    }

    fn list(&self) -> String {
        let names: Vec<&str> = self.names.iter().take(MAX_NAMES).map(String::as_str).collect();
        match self.names.len() {
            0 => "none".into(),
            count if count > MAX_NAMES => format!("{} and {} more", names.join(", "), count - MAX_NAMES),
            _ => names.join(", "),
        }
    }
}
