//! A cluster as the `openings` algorithm shows it: what it can ever run, what would start now, and the wait otherwise.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Hardware, Room};
use crate::id::FederationId;
use crate::name::VoName;

/// One cluster. Its size depends on neither its nodes nor its jobs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Openings {
    pub classes: Vec<ClassOpenings>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_walltime_s: Option<u32>,
    /// If set, only these of the site's VOs may use it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vos: Option<Vec<VoName>>,
    /// The federations that a job passes through to reach it, if it is a peer's.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub via: Vec<FederationId>,
    /// What would start now without delaying a reservation: widest and shortest first.
    #[schema(value_type = Vec<Vec<Option<u32>>>)]
    pub steps: Vec<Step>,
    /// Narrowest first.
    #[schema(value_type = Vec<Vec<u32>>)]
    pub waits: Vec<Wait>,
}

/// The like nodes of one cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ClassOpenings {
    pub hardware: Arc<Hardware>,
    pub nodes: u32,
    pub free_cpus: u64,
    /// Nodes that run nothing.
    pub idle_nodes: u32,
    /// Nodes that run something and have a free CPU.
    pub partial_nodes: u32,
    /// The most of each amount that any of the partial nodes has free.
    pub partial_room: Room,
}

/// A job of up to `cpus` and `walltime_s` starts now. It is sent as a pair.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "(u32, Option<u32>)", into = "(u32, Option<u32>)")]
pub struct Step {
    pub cpus: u32,
    /// Without it, any walltime.
    pub walltime_s: Option<u32>,
}

impl From<(u32, Option<u32>)> for Step {
    fn from((cpus, walltime_s): (u32, Option<u32>)) -> Self {
        Self { cpus, walltime_s }
    }
}

impl From<Step> for (u32, Option<u32>) {
    fn from(step: Step) -> Self {
        (step.cpus, step.walltime_s)
    }
}

/// The expected wait of a job of up to `cpus` that joins the queue. It is sent as a pair.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "(u32, u32)", into = "(u32, u32)")]
pub struct Wait {
    pub cpus: u32,
    pub wait_s: u32,
}

impl From<(u32, u32)> for Wait {
    fn from((cpus, wait_s): (u32, u32)) -> Self {
        Self { cpus, wait_s }
    }
}

impl From<Wait> for (u32, u32) {
    fn from(wait: Wait) -> Self {
        (wait.cpus, wait.wait_s)
    }
}
