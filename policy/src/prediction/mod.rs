//! How long a job will run. A prediction orders and places jobs; it never limits one.

mod auto;
mod estimate;
mod knn;
mod last_two;
mod lwr;
mod memory;
mod samples;
mod similar;
#[cfg(test)]
mod tests;
mod wait_bound;

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use gridmoot_api::ending::Ending;
use gridmoot_api::{Seconds, Time};
use serde::{Deserialize, Serialize};
pub use similar::{Arrival, Lessons};
use strum::{Display, EnumString, VariantArray};
pub use wait_bound::WaitBounds;

/// A way to predict run times, by the name that users type.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, Display, EnumString, VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Prediction {
    Estimate,
    LastTwo,
    Knn,
    Lwr,
    #[default]
    Auto,
}

impl Prediction {
    /// A predictor that has seen no runs yet.
    pub fn build(self) -> Box<dyn Predictor> {
        match self {
            Self::Estimate => Box::new(estimate::Estimate),
            Self::LastTwo => Box::<last_two::LastTwo>::default(),
            Self::Knn => Box::<knn::Knn>::default(),
            Self::Lwr => Box::<lwr::Lwr>::default(),
            Self::Auto => Box::<auto::Auto>::default(),
        }
    }
}

/// Learns from finished runs and predicts new ones.
pub trait Predictor: Send + Sync {
    fn predict(&self, query: &Query) -> RunTime;

    /// For plans that add up many runs of one app, and so need a steady figure more than the likeliest.
    fn mean(&self, query: &Query) -> Seconds {
        self.predict(query).likely
    }

    /// Takes in a new job. What it returns belongs in every later query for the job.
    fn submitted(&mut self, _query: &Query) -> Option<Arrival> {
        None
    }

    /// The job has started now. That it is still running later says something of jobs like it.
    fn started(&mut self, _query: &Query) {}

    /// The job's run was cut short from outside, and says nothing of the next.
    fn stopped(&mut self, _query: &Query) {}

    /// Takes in a job that ends now, after `run` seconds on the query's machine. Runs are given in the order they ended.
    fn learn(&mut self, query: &Query, run: f64);
}

/// Stands for a user or an app. Predictors only ever ask whether two are the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Label(pub u64);

impl Label {
    /// The label of a name, or of a tuple such as (VO, user).
    pub fn of(name: impl Hash) -> Self {
        let mut hasher = DefaultHasher::new();
        name.hash(&mut hasher);
        Self(hasher.finish())
    }
}

/// A job, and the machine on which it would run or did.
#[derive(Clone, Copy, Debug)]
pub struct Query<'a> {
    /// Tells it from its user's other running jobs.
    pub job: u64,
    pub now: Time,
    /// `None` until it is submitted.
    pub arrival: Option<Arrival>,
    pub user: Label,
    pub app: Option<Label>,
    pub params: &'a BTreeMap<String, f64>,
    pub submitted: Time,
    pub walltime: Seconds,
    pub cpus: u32,
    /// The machine's speed: at 2, a job takes half the time that it takes at 1.
    pub speed: f64,
}

impl Query<'static> {
    /// A job with no app or parameters, as it is submitted, on a machine of speed 1.
    pub fn new(user: Label, submitted: Time, walltime: Seconds, cpus: u32) -> Self {
        static NO_PARAMS: BTreeMap<String, f64> = BTreeMap::new();
        let (job, now, arrival, app) = (0, submitted, None, None);
        Self { job, now, arrival, user, app, params: &NO_PARAMS, submitted, walltime, cpus, speed: 1.0 }
    }
}

/// A predicted run time, with the interval in which the run will probably fall. All lie from 1 to the walltime.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RunTime {
    pub low: Seconds,
    pub likely: Seconds,
    pub high: Seconds,
}

impl RunTime {
    /// All that can be said with no history.
    fn unknown(query: &Query) -> Self {
        Self::within(query, 1.0, f64::INFINITY, f64::INFINITY)
    }

    fn within(query: &Query, low: f64, likely: f64, high: f64) -> Self {
        let whole = |seconds: f64| (seconds.round() as Seconds).clamp(1, query.walltime.max(1));
        let likely = whole(likely);
        Self { low: whole(low).min(likely), likely, high: whole(high).max(likely) }
    }
}

/// A run that was cut short from outside says nothing of the next.
pub(crate) fn tells_run_time(ending: &Ending) -> bool {
    matches!(ending, Ending::Exited { .. } | Ending::Signal { .. } | Ending::Walltime)
}

/// From 0 to 1: the lesser of a prediction and the run, over the greater.
pub fn accuracy(predicted: Seconds, run: Seconds) -> f64 {
    predicted.min(run).max(1) as f64 / predicted.max(run).max(1) as f64
}
