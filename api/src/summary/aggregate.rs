//! A site as the `simple` and `categorized` algorithms show it: statistics over groups of nodes.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Records by processor vendor, by operating system and for storage.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Aggregate {
    pub processors: Vec<ProcessorRecord>,
    pub systems: Vec<SystemRecord>,
    /// Scratch space per node: one record, or one for each band of disk load.
    pub disk_mb: Vec<Spread>,
    /// Which vendors occur with which operating systems, as indexes into `processors` and `systems`.
    #[schema(value_type = Vec<Vec<u32>>)]
    pub pairs: Vec<(u32, u32)>,
    /// The longest that any cluster allows.
    pub max_walltime_s: Option<u32>,
    /// Some scheduler may put several of a job's `nodes` on one machine.
    pub packs: bool,
}

/// The nodes with processors of one vendor and architecture.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ProcessorRecord {
    pub vendor: String,
    pub arch: String,
    /// Of CPU load, under `categorized`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub band: Option<Band>,
    pub mhz: Spread,
    pub speed: Spread,
    pub cpus: Spread,
    pub free_cpus: Spread,
    pub gpus: Spread,
    /// Whatever any of the nodes has.
    pub features: Vec<String>,
}

/// The nodes with one operating system.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct SystemRecord {
    pub os: String,
    /// Of memory load, under `categorized`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub band: Option<Band>,
    pub memory_mb: Spread,
    pub free_memory_mb: Spread,
}

/// How much of a node is in use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Band {
    Low,
    Medium,
    High,
}

/// One attribute over a group of nodes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Spread {
    pub min: f64,
    pub max: f64,
    pub count: u32,
    pub sum: f64,
}

impl Spread {
    /// Counts `nodes` more nodes that have `value`.
    pub fn add(&mut self, value: f64, nodes: u32) {
        self.min = if self.count == 0 { value } else { self.min.min(value) };
        self.max = self.max.max(value);
        self.count += nodes;
        self.sum += value * f64::from(nodes);
    }
}
