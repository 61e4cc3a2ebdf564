//! `late-binding`: a job stays in the pool until a site shows an opening for it, smallest predicted area first.
//! One that has waited long also takes a place in a queue, which it gives up for an opening elsewhere.
//!
//! A place makes a site keep CPUs idle for the job, so it is put off where waiting in the pool will do. Where
//! others take the CPUs as they come free, openings are rare and a place is taken early.

use gridmoot_api::Seconds;
use gridmoot_api::explain::Placement;
use serde::{Deserialize, Serialize};

use super::{Ask, Candidate, Expected, Strategy, least};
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
    pub places: f64, pub k: f64, pub mp: f64, pub mk: f64, pub ct: f64, pub pt: f64, pub pw: f64, pub cw: f64, pub us: f64, pub fit: u32,
}

impl Default for LateBinding {
    fn default() -> Self {
        Self { patience: 6.0, max_patience_s: 86_400, places: 16.0, k: 3.0, mp: 14400.0, mk: 2.0, ct: 1.0, pt: 0.0, pw: 0.0, cw: 1.0, us: 1.0, fit: 0 }
    }
}

impl LateBinding {
    fn placement(&self, ask: &Ask, candidate: &Candidate) -> Option<Placement> {
        if candidate.open {
            Some(Placement::Opening)
        } else if candidate.hungry && ask.expected.run <= QUICK_S {
            Some(Placement::Pipeline)
        } else {
            (ask.due && self.has_place(ask, candidate)).then_some(Placement::QueuePlace)
        }
    }

    /// One place keeps a user from starving. More are allowed as far as the CPUs are contested, but never so many
    /// that a later user waits behind more than a few jobs or one filling of the site.
    fn has_place(&self, ask: &Ask, candidate: &Candidate) -> bool {
        let own = candidate.places.iter().filter(|(user, _)| Some(*user) == candidate.user);
        let (places, cpus) = own.fold((0.0, 0.0), |(places, sum), (_, cpus)| (places + 1.0, sum + f64::from(*cpus)));
        let contested = f64::from(ask.expected.contested_percent) / 100.0;
        (places < self.places && ask.job.resources.total_cpus() >= 8) || places == 0.0 || (cpus < contested * candidate.view.cpus as f64 && places < 256.0)
    }
}

impl Strategy for LateBinding {
    fn admits(&self, ask: &Ask, candidate: &Candidate) -> bool {
        self.placement(ask, candidate).is_some()
    }

    fn choose<'a>(&self, ask: &Ask, candidates: &[Candidate<'a>]) -> Option<(Candidate<'a>, Placement)> {
        let best = least(candidates, |it| {
            let finish = it.expected_wait(ask) as f64 + ask.expected.run as f64 / fit::speed(&it.view.shape, ask.job);
            let finish = finish + if it.open { 0.0 } else { self.pw * 3600.0 * f64::from(ask.job.resources.total_cpus()) / it.view.cpus as f64 };
            let end = ask.now + i64::from(ask.job.resources.walltime_s);
            (!it.open, !it.hungry, finish, match self.fit { 0 => it.view.free_cpus(), 1 => it.view.open_cpus(end), _ => it.view.cpus as i64 })
        })?;
        Some((best, self.placement(ask, &best).unwrap_or(Placement::Opening)))
    }

    fn patience(&self, _job: &Job, e: Expected) -> Option<Seconds> {
        let calm = 1.0 - f64::from(e.contested_percent) / 100.0;
        let base = (e.run as f64).powf(1.0 - self.pt) * (e.tolerance as f64).powf(self.pt);
        let quiet = (1.0 - self.k * (1.0 - calm)).max(0.0); let extra = if e.sites > 1 { self.mp * quiet } else { 0.0 };
        Some(((extra + (self.patience * quiet + self.mk * (4.0 * calm).min(1.0)) * base) as Seconds).clamp(0, self.max_patience_s.into()))
    }

    fn cost(&self, ask: &Ask) -> f64 {
        let overtime = ask.now - ask.job.submitted - Seconds::from(self.max_patience_s);
        if overtime > 0 { return -overtime as f64; }
        f64::from(ask.job.resources.total_cpus()) * ask.expected.run as f64 * (ask.expected.tolerance as f64 / 300.0).powf(self.ct)
    }

    fn turn(&self, cost: f64, usage: f64) -> f64 {
        cost + self.us * usage
    }

    fn rebinds(&self) -> bool {
        true
    }
}
