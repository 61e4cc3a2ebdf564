//! `best-rank-aggr`, after Rodero: `best-rank` from what an aggregate tells, so a site ranks as its average node.

use gridmoot_api::Seconds;
use gridmoot_api::explain::Placement;

use super::{Ask, Candidate, Expected, RankFactors, Strategy, least};
use crate::Job;

pub struct BestRankAggr(pub RankFactors);

impl Strategy for BestRankAggr {
    fn admits(&self, ask: &Ask, candidate: &Candidate) -> bool {
        candidate.has_free_cpus(ask)
    }

    fn choose<'a>(&self, ask: &Ask, candidates: &[Candidate<'a>]) -> Option<(Candidate<'a>, Placement)> {
        let rank = |it: &Candidate| {
            let classes = || it.site_view.clusters.iter().flat_map(|cluster| &cluster.shape.classes);
            let nodes: f64 = classes().map(|class| f64::from(class.nodes)).sum();
            let sum: f64 = classes().map(|class| f64::from(class.nodes) * self.0.node_terms(ask.job, class)).sum();
            self.0.rank(ask, it, sum / nodes.max(1.0), it.site_view.load.running_jobs as f64)
        };
        Some((least(candidates, |it| -rank(it))?, Placement::Rank))
    }

    fn patience(&self, _expected: Expected) -> Option<Seconds> {
        None
    }

    fn job_rank(&self, job: &Job) -> Option<f64> {
        Some(self.0.job_rank(job))
    }
}
