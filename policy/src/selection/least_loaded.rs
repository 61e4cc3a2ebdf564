//! `least-loaded`: the site with the least busy and queued CPUs for its size.

use gridmoot_api::explain::Placement;

use super::{Ask, Candidate, Strategy, least};

pub struct LeastLoaded;

impl Strategy for LeastLoaded {
    fn choose<'a>(&self, ask: &Ask, candidates: &[Candidate<'a>]) -> Option<(Candidate<'a>, Placement)> {
        Some((least(candidates, |it| (it.load(ask), !it.open))?, Placement::LeastLoad))
    }
}
