//! `best-rank-slow`, after Rodero: at once to the site whose jobs have had the least slowdown.

use gridmoot_api::explain::Placement;

use super::{Ask, Candidate, RankFactors, Strategy, least};

pub struct BestRankSlow(pub RankFactors);

impl Strategy for BestRankSlow {
    fn choose<'a>(&self, ask: &Ask, candidates: &[Candidate<'a>]) -> Option<(Candidate<'a>, Placement)> {
        let rank = |it: &Candidate| self.0.slowdown_term(it) * if it.is_home(ask) { self.0.slow_home } else { 1.0 };
        Some((least(candidates, |it| (-rank(it), !it.open))?, Placement::Rank))
    }
}
