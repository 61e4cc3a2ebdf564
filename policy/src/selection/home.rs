//! `home`: no federation. A job leaves its home site only if that cannot take it.

use gridmoot_api::explain::Placement;

use super::{Ask, Candidate, Strategy, least};

pub struct Home;

impl Strategy for Home {
    fn choose<'a>(&self, ask: &Ask, candidates: &[Candidate<'a>]) -> Option<(Candidate<'a>, Placement)> {
        let best = least(candidates, |it| (!it.is_home(ask), !it.open, it.load(ask)))?;
        Some((best, if best.is_home(ask) { Placement::Home } else { Placement::LeastLoad }))
    }
}
