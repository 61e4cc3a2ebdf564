//! A scenario file: the sites of a federation, their workloads, what goes wrong, and the policies in force.

mod load;

use std::num::NonZeroU32;
use std::path::PathBuf;

use gridmoot_api::name::SiteName;
use gridmoot_api::spec::is_default;
use gridmoot_policy::backfill::Backfilling;
use gridmoot_policy::meta::MetaSettings;
use gridmoot_policy::site::SiteSettings;
use serde::{Deserialize, Serialize};

pub use self::load::ScenarioError;
use crate::workflow::Workflows;

/// The whole file. Sites come from `site`, `split` and `generate` together.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Scenario {
    /// Jobs submitted later are left out. Generated workloads need it.
    pub days: Option<f64>,
    /// A job goes through the broker if its user's number is a multiple of this.
    pub grid_user_modulus: NonZeroU32,
    /// The least time between two summaries of one site.
    pub summary_period_s: u32,
    /// Each way, between a site and the meta-broker.
    pub message_delay_s: u32,
    /// The traces share a clock, so all are moved by the same amount and not each to time 0.
    pub common_clock: bool,
    /// Of every grid job.
    pub retries: u32,
    pub seed: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub requirements: RequirementShares,
    /// For the sites that have none of their own.
    #[serde(skip_serializing_if = "is_default")]
    pub failures: Failures,
    #[serde(skip_serializing_if = "is_default")]
    pub policy: MetaSettings,
    #[serde(skip_serializing_if = "is_default")]
    pub site_policy: SiteSettings,
    pub split: Option<Split>,
    pub generate: Option<Generate>,
    pub workflows: Option<Workflows>,
    #[serde(rename = "site")]
    pub sites: Vec<Site>,
}

impl Default for Scenario {
    fn default() -> Self {
        Self {
            days: None,
            grid_user_modulus: NonZeroU32::MIN,
            summary_period_s: 10,
            message_delay_s: 0,
            common_clock: false,
            retries: 10,
            seed: 0,
            requirements: RequirementShares::default(),
            failures: Failures::default(),
            policy: MetaSettings::default(),
            site_policy: SiteSettings::default(),
            split: None,
            generate: None,
            workflows: None,
            sites: Vec::new(),
        }
    }
}

/// A `[[site]]`. Its machines come from `cpus`, `machines` and `cluster` together, or else from its trace's size.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Site {
    pub name: SiteName,
    /// One plain cluster of this size.
    pub cpus: Option<NonZeroU32>,
    /// A MetaCentrum `.machines` file.
    pub machines: Option<PathBuf>,
    /// The site's own policy, which plans with users' estimates.
    #[serde(default = "easy")]
    pub scheduler: Backfilling,
    pub trace: Option<PathBuf>,
    /// The trace's first days are left out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub skip_days: f64,
    /// In place of a trace, a generated workload that asks for this share of the site's CPU time.
    pub load: Option<f64>,
    /// Megabytes a second between it and the meta-broker, for each transfer of a workflow's files; 100 if left out.
    pub link_mb_per_s: Option<f64>,
    pub failures: Option<Failures>,
    #[serde(default, rename = "outage", skip_serializing_if = "Vec::is_empty")]
    pub outages: Vec<Outage>,
    #[serde(default, rename = "cluster", skip_serializing_if = "Vec::is_empty")]
    pub clusters: Vec<Cluster>,
}

impl Site {
    /// A site with no machines and no workload yet.
    pub fn named(name: SiteName) -> Self {
        let (cpus, machines, trace, skip_days, load, link_mb_per_s, failures, outages, clusters) = Default::default();
        Self {
            name,
            cpus,
            machines,
            scheduler: easy(),
            trace,
            skip_days,
            load,
            link_mb_per_s,
            failures,
            outages,
            clusters,
        }
    }
}

/// A `[[site.cluster]]` of like nodes. Amounts are for each node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Cluster {
    pub nodes: u32,
    pub cpus: u32,
    /// With 0, memory limits no job; so with disk.
    pub memory_mb: u64,
    pub disk_mb: u64,
    pub gpus: u32,
    pub arch: String,
    pub os: String,
    pub vendor: String,
    pub mhz: u32,
    /// A job takes its recorded time divided by this.
    pub speed: f32,
    pub features: Vec<String>,
    pub max_walltime_s: Option<u32>,
}

impl Default for Cluster {
    fn default() -> Self {
        let (memory_mb, disk_mb, gpus, arch, os, vendor, mhz, features, max_walltime_s) = Default::default();
        Self {
            nodes: 1,
            cpus: 1,
            memory_mb,
            disk_mb,
            gpus,
            arch,
            os,
            vendor,
            mhz,
            speed: 1.0,
            features,
            max_walltime_s,
        }
    }
}

/// `[split]`: one trace of many sites, taken apart by its site field.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Split {
    pub trace: PathBuf,
    /// Each site gets the CPUs at which its own jobs would keep it this busy.
    #[serde(default = "usual_load")]
    pub load: f64,
    #[serde(default = "easy")]
    pub scheduler: Backfilling,
}

/// `[generate]`: sites of unlike clusters drawn by lot, each with a generated workload.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Generate {
    /// Over all sites.
    pub clusters: NonZeroU32,
    pub clusters_per_site: NonZeroU32,
    /// In a cluster, on average.
    pub nodes: NonZeroU32,
    /// On average. Single sites have up to a quarter more or less.
    pub load: f64,
    pub scheduler: Backfilling,
}

impl Default for Generate {
    fn default() -> Self {
        let count = |count| NonZeroU32::new(count).unwrap_or(NonZeroU32::MIN);
        Self {
            clusters: count(18),
            clusters_per_site: count(3),
            nodes: count(24),
            load: usual_load(),
            scheduler: easy(),
        }
    }
}

/// `[requirements]`: the share of grid users' job shapes that state each need. The values are those of one
/// cluster drawn for the shape, so every job can run somewhere.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RequirementShares {
    pub arch: f64,
    pub os: f64,
    pub mhz: f64,
    pub features: f64,
    pub memory: f64,
    pub disk: f64,
    pub gpus: f64,
}

/// `[failures]`: what goes wrong at a site by chance.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Failures {
    /// The share of grid attempts that are lost part of the way through.
    pub jobs: f64,
    /// How often a running grid attempt is lost in an hour, on average, as to a dead node or to preemption.
    #[serde(skip_serializing_if = "is_default")]
    pub losses_per_hour: f64,
    /// Outages in a day, on average, in which the site stops and its running jobs are lost.
    pub crashes_per_day: f64,
    /// Outages in a day, on average, in which only its link is cut.
    pub cuts_per_day: f64,
    /// The mean length of an outage; an hour if left out.
    pub repair_s: Option<NonZeroU32>,
}

/// A `[[site.outage]]` at a set time.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Outage {
    pub start_s: u32,
    pub length_s: u32,
    /// The site works on, unheard.
    #[serde(default)]
    pub link_only: bool,
}

fn easy() -> Backfilling {
    Backfilling::Easy
}

fn usual_load() -> f64 {
    0.7
}
