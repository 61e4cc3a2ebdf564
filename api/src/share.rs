//! What a VO is entitled to.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A VO's weight in fair share, and its quota over the whole federation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Share {
    /// When VOs compete, each gets CPU time in proportion to this. With 0, it gets only what no other VO wants.
    pub weight: u32,
    /// CPUs that its jobs may hold at once, running or queued at sites.
    pub max_cpus: Option<u64>,
    /// Jobs that it may have at once, running or queued at sites.
    pub max_jobs: Option<u64>,
}

impl Default for Share {
    fn default() -> Self {
        Self { weight: 1, max_cpus: None, max_jobs: None }
    }
}
