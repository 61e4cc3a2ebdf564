//! `earliest-start`: at once to the site that promises the earliest start; among equals, the tightest fit.

use gridmoot_api::explain::Placement;

use super::{Ask, Candidate, Strategy, least};

pub struct EarliestStart;

impl Strategy for EarliestStart {
    fn choose<'a>(&self, ask: &Ask, candidates: &[Candidate<'a>]) -> Option<(Candidate<'a>, Placement)> {
        Some((least(candidates, |it| (it.expected_wait(ask), it.view.free_cpus()))?, Placement::EarliestStart))
    }
}
