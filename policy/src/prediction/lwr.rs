//! `lwr`, after Kapadia's PUNCH: a regression on the job's parameters in which near runs weigh most.
//! It fits logarithms, so it follows a power law beyond the sizes that it has seen.

use super::samples::{Neighbour, Samples};
use super::{Predictor, Query, RunTime};

/// The kernel reaches as far as this many runs for each coefficient.
const RUNS_PER_COEFFICIENT: usize = 3;
/// Keeps a slope at 0 where the runs say nothing of it.
const RIDGE: f64 = 1e-4;
/// A run this far from the fit, as a logarithm, has a quarter of its weight. Crashes then do not bend the line.
const OUTLIER: f64 = 0.3;
const REFITS: usize = 3;
/// Standard deviations either side of the mean that hold 80% of a normal distribution.
const INTERVAL: f64 = 1.28;

#[derive(Default)]
pub struct Lwr(Samples);

impl Lwr {
    /// Whether the job lies beyond all past runs in some parameter.
    pub fn is_beyond(&self, query: &Query) -> bool {
        let runs = self.0.neighbours(query);
        let axes = runs.first().map_or(0, |run| run.offset.len());
        (0..axes).any(|axis| [1.0, -1.0].iter().any(|side| runs.iter().all(|run| side * run.offset[axis] > 0.0)))
    }
}

impl Predictor for Lwr {
    fn predict(&self, query: &Query) -> RunTime {
        let mut runs = self.0.neighbours(query);
        let Some(nearest) = runs.first() else { return RunTime::unknown(query) };
        let reach = RUNS_PER_COEFFICIENT * (nearest.offset.len() + 1);
        runs.truncate(3 * reach);
        let bandwidth = runs[reach.min(runs.len()) - 1].distance + f64::EPSILON;
        let nearness: Vec<_> = runs.iter().map(|run| (-(run.distance / bandwidth).powi(2)).exp()).collect();

        let mut line = fit(&runs, &nearness);
        for _ in 0..REFITS {
            let trust = |run| (1.0 + (residual(run, &line) / OUTLIER).powi(2)).powi(-2);
            let weights: Vec<_> = runs.iter().zip(&nearness).map(|(run, near)| near * trust(run)).collect();
            line = fit(&runs, &weights);
        }
        let squares: f64 = runs.iter().zip(&nearness).map(|(run, near)| near * residual(run, &line).powi(2)).sum();
        let margin = INTERVAL * (squares / nearness.iter().sum::<f64>()).sqrt();
        // The job itself is at offset 0, where the line is its constant.
        RunTime::within(query, (line[0] - margin).exp(), line[0].exp(), (line[0] + margin).exp())
    }

    fn learn(&mut self, query: &Query, run: f64) {
        self.0.add(query, run);
    }
}

fn terms(run: &Neighbour) -> impl Iterator<Item = f64> {
    std::iter::once(1.0).chain(run.offset.iter().copied())
}

fn residual(run: &Neighbour, line: &[f64]) -> f64 {
    run.log_run - terms(run).zip(line).map(|(term, coefficient)| term * coefficient).sum::<f64>()
}

/// Weighted least squares: the constant, then a slope for each coordinate.
fn fit(runs: &[Neighbour], weights: &[f64]) -> Vec<f64> {
    let size = runs[0].offset.len() + 1;
    let total: f64 = weights.iter().sum();
    let mut rows = vec![vec![0.0; size + 1]; size];
    for (run, weight) in runs.iter().zip(weights) {
        for (row, factor) in rows.iter_mut().zip(terms(run)) {
            let products = terms(run).chain([run.log_run]).map(|term| weight / total * factor * term);
            row.iter_mut().zip(products).for_each(|(cell, product)| *cell += product);
        }
    }
    (1..size).for_each(|slope| rows[slope][slope] += RIDGE);
    // The normal equations are positive definite, so elimination needs no pivoting.
    for column in 0..size {
        let pivot: Vec<_> = rows[column].iter().map(|cell| cell / rows[column][column]).collect();
        for row in &mut rows {
            let factor = row[column];
            row.iter_mut().zip(&pivot).for_each(|(cell, pivot)| *cell -= factor * pivot);
        }
        rows[column] = pivot;
    }
    rows.iter().map(|row| row[size]).collect()
}
