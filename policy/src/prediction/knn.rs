//! `knn`, after Iverson, Özgüner and Potter: a kernel-weighted mean of the app's nearest past runs.
//! Runs are scaled by their machine's speed, so those on one machine inform another.

use super::samples::Samples;
use super::{Predictor, Query, RunTime};

/// Of n runs, the nearest `NEAREST * n^0.8` are used.
const NEAREST: f64 = 0.2;
/// One run in this many is trimmed from each end.
const TRIM: usize = 5;

#[derive(Default)]
pub struct Knn(Samples);

impl Predictor for Knn {
    fn predict(&self, query: &Query) -> RunTime {
        let mut nearest = self.0.neighbours(query);
        nearest.truncate((NEAREST * (nearest.len() as f64).powf(0.8)).ceil() as usize);
        let Some(farthest) = nearest.last() else { return RunTime::unknown(query) };
        // A little beyond the farthest, which would otherwise weigh nothing.
        let radius = farthest.distance * 1.1 + f64::EPSILON;
        nearest.sort_by(|a, b| a.log_run.total_cmp(&b.log_run));
        let kept = &nearest[nearest.len() / TRIM..nearest.len() - nearest.len() / TRIM];
        let (sum, weights) = kept.iter().fold((0.0, 0.0), |(sum, weights), run| {
            let weight = 1.0 - (run.distance / radius).powi(2);
            (sum + weight * run.log_run.exp(), weights + weight)
        });
        RunTime::within(query, nearest[0].log_run.exp(), sum / weights, nearest[nearest.len() - 1].log_run.exp())
    }

    fn learn(&mut self, query: &Query, run: f64) {
        self.0.add(query, run);
    }
}
