//! `late-binding`: a job stays in the pool until a site shows an opening for it, smallest predicted area first.
//! One that has waited long also takes a place in a queue, which it gives up for an opening elsewhere.

use gridmoot_api::Seconds;
use gridmoot_api::explain::Placement;
use serde::{Deserialize, Serialize};

use super::{Ask, Candidate, Strategy, least};
use crate::{Job, fit};

/// A job that is predicted to end within this time may be sent ahead of an opening.
const QUICK_S: Seconds = 2;

/// The settings of `late-binding`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LateBinding {
    /// A job takes a queue place once it has waited this many times its predicted run time.
    pub patience: f64,
    /// It takes one after this long in any case.
    pub max_patience_s: u32,
    /// Queue places held at one site at once.
    pub places: usize,
}

impl Default for LateBinding {
    fn default() -> Self {
        Self { patience: 2.0, max_patience_s: 6 * 3600, places: 16 }
    }
}

impl LateBinding {
    fn placement(&self, ask: &Ask, candidate: &Candidate) -> Option<Placement> {
        if candidate.open {
            Some(Placement::Opening)
        } else if candidate.hungry && ask.predicted <= QUICK_S {
            Some(Placement::Pipeline)
        } else {
            ((ask.due || candidate.rivals) && candidate.places < self.places).then_some(Placement::QueuePlace)
        }
    }
}

impl Strategy for LateBinding {
    fn admits(&self, ask: &Ask, candidate: &Candidate) -> bool {
        self.placement(ask, candidate).is_some()
    }

    fn choose<'a>(&self, ask: &Ask, candidates: &[Candidate<'a>]) -> Option<(Candidate<'a>, Placement)> {
        let best = least(candidates, |it| {
            let finish = it.expected_wait(ask) as f64 + ask.predicted as f64 / fit::speed(&it.view.shape, ask.job);
            (!it.open, !it.hungry, finish, it.view.free_cpus())
        })?;
        Some((best, self.placement(ask, &best)?))
    }

    fn patience(&self, _job: &Job, predicted: Seconds) -> Option<Seconds> {
        Some(((self.patience * predicted as f64) as Seconds).clamp(0, self.max_patience_s.into()))
    }

    fn cost(&self, ask: &Ask) -> f64 {
        f64::from(ask.job.resources.total_cpus()) * ask.predicted as f64
    }

    fn turn(&self, cost: f64, usage: f64) -> f64 {
        cost + usage
    }

    fn rebinds(&self) -> bool {
        true
    }
}
