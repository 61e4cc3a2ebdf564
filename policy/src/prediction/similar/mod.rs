//! Predicts from requests alone. Recent runs vote, a small fitted network weighs each vote, and the answer is the run
//! time whose expected accuracy is highest.

mod ballot;
mod fit;
mod history;
mod network;

use gridmoot_api::Seconds;

use self::ballot::Ballot;
pub use self::fit::Lessons;
pub use self::history::Arrival;
use self::history::{History, request};
use self::network::FITTED;
use super::{Predictor, Query, RunTime};

#[derive(Default)]
pub struct Similar(History);

impl Predictor for Similar {
    fn predict(&self, query: &Query) -> RunTime {
        let Some(ballot) = Ballot::new(&self.0, query) else { return RunTime::unknown(query) };
        let (runs, weights) = (&ballot.runs, FITTED.weigh(&ballot));
        let votes = || runs.iter().zip(&weights).map(|(run, weight)| (f64::from(*run), f64::from(*weight)));
        let percentile = |share: f64| {
            let mut seen = 0.0;
            let reached = votes().find(|(_, weight)| {
                seen += weight;
                seen >= share
            });
            reached.map_or(f64::INFINITY, |(run, _)| run)
        };
        let scored = runs.iter().zip(expected_accuracies(runs, &weights));
        let likely = scored.max_by(|one, other| one.1.total_cmp(&other.1)).map_or(1.0, |(run, _)| f64::from(*run));
        RunTime::within(query, percentile(0.1), likely, percentile(0.9))
    }

    fn mean(&self, query: &Query) -> Seconds {
        let Some(alike) = query.app.and_then(|app| self.0.by_request.get(request(query, Some(app)))) else {
            return self.predict(query).likely;
        };
        let mean = alike.iter().map(|past| f64::from(past.run)).sum::<f64>() / alike.len() as f64 / query.speed;
        RunTime::within(query, mean, mean, mean).likely
    }

    fn submitted(&mut self, query: &Query) -> Option<Arrival> {
        Some(self.0.submitted(query))
    }

    fn started(&mut self, query: &Query) {
        self.0.started(query);
    }

    fn stopped(&mut self, query: &Query) {
        self.0.stopped(query);
    }

    fn learn(&mut self, query: &Query, run: f64) {
        self.0.ended(query, run);
    }
}

/// The accuracy to expect from answering with each of `runs`, which are in rising order.
fn expected_accuracies(runs: &[f32], weights: &[f32]) -> Vec<f32> {
    smoothed(runs, weights, |ratio| ratio)
}

/// For each of the rising `runs`, the sum over all of them of weight times `kernel(shorter / longer)`.
/// The kernel is a power, so that it can be carried from each run to the next.
fn smoothed(runs: &[f32], weights: &[f32], kernel: impl Fn(f32) -> f32) -> Vec<f32> {
    let steps: Vec<f32> = runs.windows(2).map(|pair| kernel(pair[0] / pair[1])).collect();
    let (mut sums, mut shorter, mut longer) = (weights.to_vec(), 0.0, 0.0);
    for (place, step) in steps.iter().enumerate() {
        shorter = (shorter + weights[place]) * step;
        sums[place + 1] += shorter;
    }
    for (place, step) in steps.iter().enumerate().rev() {
        longer = (longer + weights[place + 1]) * step;
        sums[place] += longer;
    }
    sums
}
