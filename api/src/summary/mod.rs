//! What a site publishes about itself.

mod aggregate;
mod cluster;
mod openings;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::aggregate::{Aggregate, Band, ProcessorRecord, Spread, SystemRecord};
pub use self::cluster::{Cluster, Hardware, NodeClass, Nodes, Queued, Reservation, Room, Running};
pub use self::openings::{ClassOpenings, Openings, Step, Wait};
use crate::name::VoName;
use crate::spec::capability::Capabilities;
use crate::spec::is_default;

/// A site's small, anonymous account of what it can run and how soon.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Summary {
    /// The VOs whose jobs it accepts.
    pub vos: Vec<VoName>,
    pub load: Load,
    pub record: Record,
    /// It finishes what it has and takes no more.
    #[serde(default, skip_serializing_if = "is_default")]
    pub draining: bool,
    /// What is left for each VO that has a quota here.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub allowances: Vec<Allowance>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub capabilities: Arc<Capabilities>,
    pub detail: Detail,
}

/// Totals over a site, its local users' jobs included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Load {
    pub cpus: u64,
    pub busy_cpus: u64,
    pub queued_cpus: u64,
    pub running_jobs: u64,
    pub queued_jobs: u64,
}

/// How grid jobs have fared at a site lately.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Record {
    /// Mean bounded slowdown, with runs counted as at least 60 s.
    pub slowdown: f32,
    /// The share of attempts that the site lost.
    pub failure_rate: f32,
}

impl Default for Record {
    fn default() -> Self {
        Self { slowdown: 1.0, failure_rate: 0.0 }
    }
}

/// A VO's quota at a site.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Allowance {
    pub vo: VoName,
    /// CPUs that its jobs may hold at once, running or queued.
    pub max_cpus: u64,
    pub held_cpus: u64,
}

/// The part of a summary that depends on the site's aggregation algorithm.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Detail {
    /// From `full`. Its times count from the moment of the summary.
    Full(Vec<Cluster>),
    /// From `simple` and `categorized`.
    Aggregate(Aggregate),
    /// From `openings`: one entry for each cluster.
    Openings(Vec<Openings>),
}
