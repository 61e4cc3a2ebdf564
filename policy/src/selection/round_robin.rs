//! `round-robin`: each site in turn.

use gridmoot_api::explain::Placement;

use super::{Ask, Candidate, Strategy, least};

#[derive(Default)]
pub struct RoundRobin {
    next: usize,
}

impl Strategy for RoundRobin {
    fn choose<'a>(&self, _ask: &Ask, candidates: &[Candidate<'a>]) -> Option<(Candidate<'a>, Placement)> {
        Some((least(candidates, |it| (it.site < self.next, it.site, !it.open))?, Placement::Turn))
    }

    fn offered(&mut self, site: usize) {
        self.next = site + 1;
    }
}
