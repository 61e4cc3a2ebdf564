//! A batch queue and the policies that decide which of its jobs start.
//! It orders a site broker's grid queue, and models batch systems in the simulator.

mod bursts;
mod cluster;
mod conservative;
mod easy;
mod easy_plus_plus;
mod fcfs;
mod job_rank;
mod predictive;
mod queue;
mod round;
mod sjbf;
#[cfg(test)]
pub(crate) mod tests;
mod tree;
mod waiting;

use std::hash::Hash;

use gridmoot_api::{Seconds, Time};
pub use queue::Queue;
use round::Round;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantArray};
use waiting::{Place, Waiting};

use crate::prediction::{Label, Prediction};
use crate::timeline::Amount;

/// A backfilling policy, by the name that users type.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, Display, EnumString, VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Backfilling {
    Fcfs,
    Easy,
    Conservative,
    Sjbf,
    #[serde(rename = "easy++")]
    #[strum(serialize = "easy++")]
    EasyPlusPlus,
    #[serde(rename = "jr")]
    #[strum(serialize = "jr")]
    JobRank,
    #[default]
    Predictive,
}

impl Backfilling {
    /// The predictor that the policy is defined with, or `estimate` if it plans with walltimes alone.
    pub fn usual_predictor(self) -> Prediction {
        match self {
            Self::Fcfs | Self::Easy | Self::Conservative | Self::Sjbf | Self::JobRank => Prediction::Estimate,
            Self::EasyPlusPlus => Prediction::LastTwo,
            Self::Predictive => Prediction::Auto,
        }
    }

    fn build<K: Key>(self) -> Box<dyn Backfill<K>> {
        match self {
            Self::Fcfs => Box::new(fcfs::Fcfs),
            Self::Easy => Box::new(easy::Easy),
            Self::Conservative => Box::<conservative::Conservative>::default(),
            Self::Sjbf => Box::new(sjbf::Sjbf),
            Self::EasyPlusPlus => Box::new(easy_plus_plus::EasyPlusPlus),
            Self::JobRank => Box::new(job_rank::JobRank),
            Self::Predictive => Box::<predictive::Predictive>::default(),
        }
    }
}

/// Whatever the caller knows a job by.
pub trait Key: Clone + Ord + Hash + Send + Sync + 'static {}

impl<K: Clone + Ord + Hash + Send + Sync + 'static> Key for K {}

/// All that a policy may know of a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request {
    pub need: Amount,
    /// Its place in the queue. Jobs of one second keep the order in which they were given.
    pub submitted: Time,
    /// The time it asked for.
    pub walltime: Seconds,
    /// The time it is likely to take. Policies that plan with walltimes ignore it.
    pub predicted: Seconds,
    /// Its user, if known. One user's jobs of one size are taken to be alike.
    pub owner: Option<Label>,
}

impl Request {
    /// A job of which nothing is known but what it asks for.
    pub fn new(need: Amount, submitted: Time, walltime: Seconds) -> Self {
        Self { need, submitted, walltime, predicted: walltime, owner: None }
    }
}

/// One way to choose the jobs that start.
trait Backfill<K: Key>: Send + Sync {
    /// How long the job is planned to run.
    fn duration(&self, request: &Request) -> Seconds {
        request.walltime
    }

    /// Jobs of lower rank are backfilled first; equals go in queue order.
    fn rank(&self, _request: &Request) -> i64 {
        0
    }

    /// A job has joined the queue.
    fn arrived(&mut self, _waiting: &mut Waiting<K>, _place: Place, _request: &Request) {}

    /// A job that ran since `start` has ended, in the second of the next pass.
    fn ended(&mut self, _request: &Request, _start: Time) {}

    /// A job has run for `run` until `now`.
    fn learn(&mut self, _waiting: &mut Waiting<K>, _request: &Request, _run: Seconds, _now: Time) {}

    /// Starts jobs, and reserves room for those that it will not let others delay.
    fn pass(&mut self, round: &mut Round<K>);

    /// Makes only the reservations, so that the timeline shows the room that a newcomer could take.
    fn protect(&self, round: &mut Round<K>) {
        if let Some(head) = round.head() {
            round.reserve(head);
        }
    }

    /// When it has planned to start a job, whether or not another ends then.
    fn next_wake(&self, _now: Time) -> Option<Time> {
        None
    }
}
