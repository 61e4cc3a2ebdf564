//! `last-two` (Tsafrir, Etsion and Feitelson): the mean of the user's last two finished runs.

use gridmoot_api::Seconds;
use rustc_hash::FxHashMap;

use super::{Label, Predictor, Query, RunTime};

/// Each user's latest run and the one before it, as they would have taken at speed 1.
#[derive(Default)]
pub struct LastTwo(FxHashMap<Label, (f64, Option<f64>)>);

impl Predictor for LastTwo {
    fn predict(&self, query: &Query) -> RunTime {
        let Some(&(latest, Some(earlier))) = self.0.get(&query.user) else { return RunTime::unknown(query) };
        let (latest, earlier) = (latest / query.speed, earlier / query.speed);
        RunTime::within(query, latest.min(earlier), latest.midpoint(earlier), latest.max(earlier))
    }

    fn learn(&mut self, query: &Query, run: Seconds) {
        let work = run as f64 * query.speed;
        self.0.entry(query.user).and_modify(|runs| *runs = (work, Some(runs.0))).or_insert((work, None));
    }
}
