//! A cluster in full: its nodes and the work on them. It names no user.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::id::AttemptId;
use crate::name::VoName;
use crate::spec::is_default;
use crate::{Seconds, Time};

/// Nodes that share a queue: a cluster, or a partition of one. A job runs within one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Cluster {
    pub name: Arc<str>,
    pub max_walltime_s: Option<u32>,
    /// Its scheduler is asked for this much more than a grid job's walltime.
    #[serde(default, skip_serializing_if = "is_default")]
    pub margin_s: u32,
    /// If set, only these of the site's VOs may use it.
    pub vos: Option<Vec<VoName>>,
    pub classes: Vec<NodeClass>,
    /// Local users' jobs included.
    pub running: Vec<Running>,
    /// In the scheduler's order, without jobs that are held or wait for other jobs.
    pub queued: Vec<Queued>,
    pub reservations: Vec<Reservation>,
}

/// Nodes of one make.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct NodeClass {
    pub hardware: Arc<Hardware>,
    pub nodes: Vec<Nodes>,
}

/// One node, or several in the same state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Nodes {
    pub count: u32,
    /// False if down or drained: such nodes count towards what can ever run, and not towards openings.
    pub up: bool,
    /// What jobs hold of each.
    pub used: Room,
}

/// What a node is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Hardware {
    #[serde(skip_serializing_if = "is_default")]
    pub arch: String,
    #[serde(skip_serializing_if = "is_default")]
    pub os: String,
    /// Of the processor.
    #[serde(skip_serializing_if = "is_default")]
    pub vendor: String,
    #[serde(skip_serializing_if = "is_default")]
    pub mhz: u32,
    /// A node of speed 2 runs a job in half the time of a node of speed 1.
    pub speed: f32,
    #[serde(skip_serializing_if = "is_default")]
    pub features: Vec<String>,
    /// Memory or disk of 0 is unknown, and rules out no job.
    pub size: Room,
    /// The scheduler may put several of a job's `nodes` on one machine.
    #[serde(skip_serializing_if = "is_default")]
    pub packs: bool,
}

impl Default for Hardware {
    fn default() -> Self {
        Self {
            arch: String::new(),
            os: String::new(),
            vendor: String::new(),
            mhz: 0,
            speed: 1.0,
            features: Vec::new(),
            size: Room { cpus: 1, ..Room::default() },
            packs: false,
        }
    }
}

/// Amounts on one node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Room {
    pub cpus: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub memory_mb: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub disk_mb: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub gpus: u32,
}

/// A job that holds CPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Running {
    /// Set if the job is this site broker's. It is never published.
    #[serde(skip)]
    pub attempt: Option<AttemptId>,
    /// Over all its nodes.
    pub cpus: u32,
    /// When its walltime runs out, or else when its own reports of progress say that it will end.
    #[schema(value_type = i64)]
    pub ends_by: Time,
}

/// A job in the batch system's queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Queued {
    /// Set if the job is this site broker's. It is never published.
    #[serde(skip)]
    pub attempt: Option<AttemptId>,
    /// Over all its nodes.
    pub cpus: u32,
    #[schema(value_type = i64)]
    pub walltime_s: Seconds,
    /// The start that the scheduler has planned, if it has. No opening is shown that would delay it.
    #[schema(value_type = Option<i64>)]
    pub expected_start: Option<Time>,
}

/// CPUs set aside in advance, as for maintenance.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Reservation {
    pub cpus: u32,
    #[schema(value_type = i64)]
    pub start: Time,
    #[schema(value_type = i64)]
    pub end: Time,
}
