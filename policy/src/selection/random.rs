//! `random`: by lot, weighted by capacity.

use gridmoot_api::explain::Placement;
use rand::SeedableRng;
use rand::seq::IndexedRandom;
use rand_pcg::Pcg64Mcg;

use super::{Ask, Candidate, Strategy};

pub struct Random {
    pub seed: u64,
}

impl Strategy for Random {
    fn choose<'a>(&self, ask: &Ask, candidates: &[Candidate<'a>]) -> Option<(Candidate<'a>, Placement)> {
        // A draw depends on the job alone, so that a dry run changes no later one.
        let mut lot = Pcg64Mcg::seed_from_u64(self.seed.rotate_left(32) ^ ask.job.id.number());
        let drawn = candidates.choose_weighted(&mut lot, |it| it.view.cpus.max(1) as f64).ok()?;
        Some((*drawn, Placement::Lot))
    }
}
