//! The policies that a federation's admin may choose.

use serde::{Deserialize, Serialize};

use crate::prediction::Prediction;
use crate::selection::{LateBinding, RankFactors, Selection};

/// The `[policy]` table of a meta-broker.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct MetaSettings {
    pub selection: Selection,
    pub prediction: Prediction,
    /// For `random`.
    pub seed: u64,
    pub late_binding: LateBinding,
    pub rank: RankFactors,
    /// Usage counts half as much after this long.
    pub half_life_s: u32,
    /// A site is offline once it has had no call open for this long.
    pub silence_s: u32,
    /// After this long offline, its attempts are lost if their jobs have retries left or are being cancelled.
    pub lost_after_s: u32,
    /// An attempt is overdue this long after its promised start.
    pub overdue_s: u32,
    /// The first pause for a failing site. Each further one is twice as long.
    pub backoff_s: u32,
    /// A job fails once no site has been able to run it for this long.
    pub unschedulable_after_s: u32,
    /// A job passes through at most this many federations, its own included.
    pub max_hops: usize,
}

impl Default for MetaSettings {
    fn default() -> Self {
        Self {
            selection: Selection::default(),
            prediction: Prediction::default(),
            seed: 0,
            late_binding: LateBinding::default(),
            rank: RankFactors::default(),
            half_life_s: 86_400,
            silence_s: 15,
            lost_after_s: 600,
            overdue_s: 90,
            backoff_s: 10,
            unschedulable_after_s: 600,
            max_hops: 4,
        }
    }
}
