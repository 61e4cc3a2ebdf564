//! A job as its owner describes it.

pub mod capability;
pub mod files;
mod steps;
pub(crate) mod validate;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use self::capability::Need;
use self::files::{Input, Output};
pub use self::steps::Step;
use crate::array::ArraySpec;
use crate::name::SiteName;

/// What to run and what it needs. Only `command` is required.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct JobSpec {
    /// A label for people. It need not be unique.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The program and its arguments. No shell reads them. It is required, unless there are `steps`.
    #[schema(example = json!(["echo", "hello"]))]
    pub command: Vec<String>,
    /// Variables added to the job's otherwise clean environment.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
    pub resources: Resources,
    #[serde(skip_serializing_if = "is_default")]
    pub requires: Requirements,
    /// Jobs of one app inform each other's run-time predictions.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub app: Option<String>,
    /// Numbers that the run time depends on, such as the input's size.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub params: BTreeMap<String, f64>,
    /// How many times the command may be started again after it failed or was lost.
    #[serde(skip_serializing_if = "is_default")]
    pub retries: u32,
    /// Orders the owner's own jobs, highest first. It takes nothing from other users.
    #[serde(skip_serializing_if = "is_default")]
    pub priority: i32,
    /// Makes it an array: many jobs, each of which finds its index in `GRIDMOOT_ARRAY_INDEX`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub array: Option<ArraySpec>,
    /// In a workflow, the tasks that must succeed first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub after: Vec<String>,
    /// Files that are put in the job's folder before it starts.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub inputs: Vec<Input>,
    /// Files that are collected when it ends.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub outputs: Vec<Output>,
    /// The container image to run in. The job goes only to a site that runs it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// In place of `command`: several, run in turn until one fails.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<Step>,
    /// Folders that are made before the job starts, and that all of its steps share.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub volumes: Vec<String>,
    /// Labels by which TES clients find jobs.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub tags: BTreeMap<String, String>,
    /// A client's own notes, which are stored with the job.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
}

/// The size of a job. Every amount is for each of its nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Resources {
    #[schema(minimum = 1)]
    pub cpus: u32,
    /// Makes the job malleable: the built-in scheduler gives it from `cpus` to this many, changing as it runs.
    /// Elsewhere it gets `cpus`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_cpus: Option<u32>,
    /// The job is stopped once it has run this long.
    #[schema(minimum = 1)]
    pub walltime_s: u32,
    /// In MiB. With 0, the site's default applies.
    pub memory_mb: u64,
    /// Scratch space, in MiB.
    pub disk_mb: u64,
    pub gpus: u32,
    #[schema(minimum = 1)]
    pub nodes: u32,
}

impl Default for Resources {
    fn default() -> Self {
        Self { cpus: 1, max_cpus: None, walltime_s: 3600, memory_mb: 0, disk_mb: 0, gpus: 0, nodes: 1 }
    }
}

impl Resources {
    /// CPUs over all nodes.
    pub fn total_cpus(&self) -> u32 {
        self.cpus.saturating_mul(self.nodes)
    }
}

/// Where a job may run. Whatever is left out allows anything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Requirements {
    /// A processor architecture, such as `x86_64` or `aarch64`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arch: Option<String>,
    /// An operating system, such as `linux`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub os: Option<String>,
    /// The slowest acceptable processor.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_mhz: Option<u32>,
    /// The nodes must have all of these.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub features: Vec<String>,
    /// The job runs at one of these.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sites: Vec<SiteName>,
    /// What the job's files and images ask of a site. Policies fill it in from [`JobSpec::needs`].
    #[serde(skip)]
    pub needs: Vec<Need>,
}

/// For serde's `skip_serializing_if`.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
