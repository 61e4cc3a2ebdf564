//! `late-binding`: a job stays in the pool until a site shows an opening for it, small and impatient jobs first.
//! One that has waited long also takes a place in a queue, which it gives up for an opening elsewhere.
//!
//! A place makes a site keep CPUs idle for the job, so it is put off where waiting in the pool will do. Where
//! others take the CPUs as they come free, openings are rare and a place is taken early.

use gridmoot_api::explain::Placement;
use gridmoot_api::{Seconds, Time};
use serde::{Deserialize, Serialize};

use super::{Ask, Candidate, ClusterView, Expected, Strategy, least};
use crate::fit;

/// A job that is predicted to end within this time may be sent ahead of an opening.
const QUICK_S: Seconds = 2;
/// Patience shrinks to nothing over the last third of the CPUs to be contested, and the extra over the first third.
const RAMP: f64 = 3.0;
/// Where nothing is contested, a job that several sites could run waits this many typical runs more.
const CHOICE_RUNS: f64 = 0.5;
/// No job waits for a place longer than this many typical runs.
const MAX_RUNS: f64 = 4.0;
/// A job of this many CPUs is wide: it cannot count on an opening, however it is ranked.
pub const WIDE_CPUS: u32 = 8;
/// Places that one user may hold at one site: for wide jobs, and in all.
const WIDE_PLACES: usize = 16;
const MAX_PLACES: usize = 256;
/// All users together hold one place for each CPU of a cluster, or this many if that is more.
const SITE_PLACES: u64 = 64;
/// The tolerance at which a job's cost is its area.
const USUAL_TOLERANCE_S: f64 = 300.0;

/// The settings of `late-binding`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LateBinding {
    /// A job takes a queue place once it has waited this many times its predicted run time.
    pub patience: f64,
    /// It waits this many times more where no CPUs are contested.
    pub extra_patience: f64,
    /// It takes one after this long in any case, and goes before its owner's younger jobs.
    pub max_patience_s: u32,
}

impl Default for LateBinding {
    fn default() -> Self {
        Self { patience: 4.0, extra_patience: 6.0, max_patience_s: 86_400 }
    }
}

impl Strategy for LateBinding {
    fn admits(&self, ask: &Ask, candidate: &Candidate) -> bool {
        placement(ask, candidate).is_some()
    }

    fn choose<'a>(&self, ask: &Ask, candidates: &[Candidate<'a>]) -> Option<(Candidate<'a>, Placement)> {
        let best = least(candidates, |it| {
            let finish = it.expected_wait(ask) as f64 + ask.expected.run as f64 / fit::speed(&it.view.shape, ask.job);
            (!it.open, !it.hungry, finish, it.view.free_cpus())
        })?;
        Some((best, placement(ask, &best)?))
    }

    fn patience(&self, expected: Expected) -> Option<Seconds> {
        let (contested, typical) = (expected.contested(), expected.typical_run as f64);
        let (ordinary, quiet) = ((RAMP * (1.0 - contested)).min(1.0), (1.0 - RAMP * contested).max(0.0));
        let for_itself = (self.patience * ordinary + self.extra_patience * quiet) * expected.run as f64;
        let for_choice = if expected.sites > 1 { CHOICE_RUNS * quiet * typical } else { 0.0 };
        Some(((for_itself + for_choice).min(MAX_RUNS * typical) as Seconds).clamp(0, self.max_patience_s.into()))
    }

    /// Smith's rule: area over the rate at which waiting adds to slowdown. Jobs past all patience go before any other,
    /// oldest first.
    fn cost(&self, ask: &Ask) -> (f64, Option<Time>) {
        let overtime = ask.job.submitted + Seconds::from(self.max_patience_s) + 1;
        if ask.now >= overtime {
            return (-(overtime.max(1) as f64).recip(), None);
        }
        let area = f64::from(ask.job.resources.total_cpus()) * ask.expected.run as f64;
        (area * ask.expected.tolerance as f64 / USUAL_TOLERANCE_S, Some(overtime))
    }

    fn has_places(&self, cluster: &ClusterView, held: usize) -> bool {
        has_places(cluster, held)
    }

    fn turn(&self, cost: f64, usage: f64) -> f64 {
        cost + usage
    }

    fn rebinds(&self) -> bool {
        true
    }
}

fn placement(ask: &Ask, candidate: &Candidate) -> Option<Placement> {
    if candidate.open {
        Some(Placement::Opening)
    } else if candidate.hungry && ask.expected.run <= QUICK_S {
        Some(Placement::Pipeline)
    } else {
        (ask.due && has_place(ask, candidate)).then_some(Placement::QueuePlace)
    }
}

fn has_places(cluster: &ClusterView, held: usize) -> bool {
    (held as u64) < cluster.cpus.max(SITE_PLACES)
}

/// A site's queue knows nothing of fair share, so a user's places are few. Narrow jobs get more than one only as
/// far as the CPUs are contested, and never more than would fill the cluster for one typical run.
fn has_place(ask: &Ask, candidate: &Candidate) -> bool {
    if !has_places(candidate.view, candidate.places.len()) {
        return false;
    }
    let own = candidate.places.iter().filter(|(user, _)| Some(*user) == candidate.user);
    let (places, cpus) = own.fold((0, 0.0), |(places, sum), (_, cpus)| (places + 1, sum + f64::from(*cpus)));
    let allowed = if ask.job.resources.total_cpus() >= WIDE_CPUS { WIDE_PLACES } else { 1 };
    let Expected { run, typical_run, .. } = ask.expected;
    let rounds = (typical_run as f64 / run.max(1) as f64).max(1.0);
    places < allowed || (places < MAX_PLACES && cpus < ask.expected.contested() * candidate.view.cpus as f64 * rounds)
}
