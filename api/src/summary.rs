//! What a site publishes about itself.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::name::VoName;

/// A site's small, anonymous account of what it can run and how soon.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Summary {
    /// The VOs whose jobs it accepts.
    pub vos: Vec<VoName>,
    pub load: Load,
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
