//! The policies that give waiting jobs their nodes.

mod fifo;
mod history;
mod min_completion;
mod min_min;

use gridmoot_api::Time;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantArray, VariantNames};

use super::Job;
use super::history::History;
use super::plan::{Class, Plan, Slot};
use super::waiting::{Standing, Waiting};
use crate::backfill::Key;

/// Waiting jobs that one pass may hold back before it looks no further.
const DEPTH: usize = 100;

/// A placement policy, by the name that users type.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, VariantArray, VariantNames,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Placement {
    Fifo,
    MinCompletion,
    MinMin,
    #[default]
    History,
}

impl Placement {
    pub(super) fn build<K: Key>(self) -> Box<dyn Place<K>> {
        match self {
            Self::Fifo => Box::new(fifo::Fifo),
            Self::MinCompletion => Box::new(min_completion::MinCompletion),
            Self::MinMin => Box::new(min_min::MinMin),
            Self::History => Box::new(history::FromHistory),
        }
    }
}

/// One way to place jobs.
pub(super) trait Place<K: Key>: Send + Sync {
    /// By default jobs stand in order of arrival, and each is due at once.
    fn standing(&self, job: &Job, _history: &History, _classes: &[Class]) -> Standing {
        Standing { rank: job.submitted, due: job.submitted }
    }

    /// The job's best slot, with `behind` more jobs to be placed after it.
    fn choose(&self, plan: &Plan<K>, job: &Job, behind: usize) -> Option<Slot>;

    /// Whether a slot that starts after `now` is kept free of the jobs behind.
    fn reserves(&self, _slot: &Slot, _now: Time) -> bool {
        true
    }

    /// Places the jobs that are not placed yet.
    fn place(&self, plan: &mut Plan<K>, waiting: &Waiting<K>) {
        let mut passed_over = 0;
        for (position, (key, job)) in waiting.in_order().enumerate() {
            if plan.free_cpus <= 0 || passed_over + plan.placed.len() - plan.started.len() >= DEPTH {
                break;
            }
            if !plan.placed.contains(key)
                && let Some(slot) = self.choose(plan, job, waiting.len() - position - 1)
            {
                if slot.start == plan.now || self.reserves(&slot, plan.now) {
                    plan.take(key, job, slot);
                } else {
                    passed_over += 1;
                }
            }
        }
    }

    /// Starts overdue jobs until one must wait, gives that one a firm reservation, and places the rest round it.
    fn pass(&self, plan: &mut Plan<K>, waiting: &Waiting<K>) {
        for (key, job) in waiting.overdue(plan.now) {
            if plan.free_cpus <= 0 || plan.placed.len() > plan.started.len() {
                break;
            }
            if let Some(slot) = self.choose(plan, job, 0) {
                plan.take_firmly(key, job, slot);
            }
        }
        self.place(plan, waiting);
    }
}
