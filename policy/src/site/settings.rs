//! The policies that a site's operator may choose.

use std::num::NonZeroUsize;

use serde::{Deserialize, Serialize};

use crate::aggregation::Aggregation;
use crate::backfill::Backfilling;

/// The `[policy]` table of a site broker.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SiteSettings {
    pub aggregation: Aggregation,
    /// The loads at which `categorized` passes from low to medium, and on to high.
    pub bands: [f64; 2],
    /// Orders the grid queue.
    pub backfilling: Backfilling,
    /// Chooses among the site's clusters.
    pub cluster_choice: ClusterChoice,
    /// Grid jobs in one cluster's queue at once. The rest wait in the grid queue.
    pub max_queued: NonZeroUsize,
}

impl Default for SiteSettings {
    fn default() -> Self {
        Self {
            aggregation: Aggregation::default(),
            bands: [1.0 / 3.0, 2.0 / 3.0],
            backfilling: Backfilling::default(),
            cluster_choice: ClusterChoice::default(),
            max_queued: const { NonZeroUsize::new(1000).unwrap() },
        }
    }
}

/// Which cluster of a site gets a job.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ClusterChoice {
    /// The one that starts it soonest; among equals the fastest, then the fullest.
    #[default]
    EarliestStart,
    /// The one with the least slowdown lately: Rodero's SLOW-coordinated policy.
    BestRankSlow,
}
