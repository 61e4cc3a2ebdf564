//! `estimate`: the walltime that the user asked for.

use super::{Predictor, Query, RunTime};

pub struct Estimate;

impl Predictor for Estimate {
    fn predict(&self, query: &Query) -> RunTime {
        RunTime::unknown(query)
    }

    fn learn(&mut self, _query: &Query, _run: f64) {}
}
