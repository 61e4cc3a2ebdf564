//! `last-two` (Tsafrir, Etsion and Feitelson): the mean of the user's last two finished runs.

use super::memory::Recent;
use super::{Label, Predictor, Query, RunTime};

/// Each user's latest run and the one before it, as they would have taken at speed 1.
#[derive(Default)]
pub struct LastTwo(Recent<Label, [Option<f64>; 2]>);

impl Predictor for LastTwo {
    fn predict(&self, query: &Query) -> RunTime {
        let Some(&[Some(latest), Some(earlier)]) = self.0.get(query.user) else { return RunTime::unknown(query) };
        let (latest, earlier) = (latest / query.speed, earlier / query.speed);
        RunTime::within(query, latest.min(earlier), latest.midpoint(earlier), latest.max(earlier))
    }

    fn learn(&mut self, query: &Query, run: f64) {
        let runs = self.0.entry(query.user);
        *runs = [Some(run * query.speed), runs[0]];
    }
}
