//! Fits the network to recorded jobs. The simulator's `fit_predictor` example makes `weights.json` with it.

use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;
use rustc_hash::FxHashMap;

use super::ballot::{Ballot, JOB_TRAITS};
use super::network::{Layer, Network, add_scaled};
use super::{Arrival, Similar, expected_accuracies};
use crate::prediction::{Predictor, Query, RunTime};

const EPOCHS: usize = 20;
const BATCH: usize = 32;
const FIRST_RATE: f32 = 0.006;
/// How quickly the scale of a weight's steps follows its gradient.
const ADAPTATION: f32 = 0.002;
/// The pool predicts jobs again as they wait, so this share of the lessons is also taken at the job's start.
const AT_START: f64 = 0.15;

/// Predicts as `auto` does, and keeps a sample of its ballots with the runs that followed.
pub struct Lessons {
    similar: Similar,
    share: f64,
    lot: Pcg64Mcg,
    open: FxHashMap<u64, Vec<Ballot>>,
    taught: Vec<(Ballot, f32)>,
}

impl Default for Lessons {
    fn default() -> Self {
        let (similar, open, taught) = Default::default();
        Self { similar, share: 1.0, lot: Pcg64Mcg::seed_from_u64(0), open, taught }
    }
}

impl Lessons {
    /// Forgets all users, and from now on samples this share of the jobs.
    pub fn begin_trace(&mut self, share: f64) {
        (self.similar, self.share) = (Similar::default(), share.min(1.0));
    }

    /// The text of `weights.json`.
    pub fn fit(mut self) -> String {
        let (mut network, mut squares, mut steps) = (Network::ZERO, Network::ZERO, 0.0f32);
        network.0.as_flattened_mut().fill_with(|| self.lot.random_range(-0.3..0.3));
        let all_steps = (EPOCHS * self.taught.len().div_ceil(BATCH)) as f32;
        for _ in 0..EPOCHS {
            self.taught.shuffle(&mut self.lot);
            for batch in self.taught.chunks(BATCH) {
                let mut gradient = Network::ZERO;
                batch.iter().for_each(|(ballot, run)| add_gradient(&mut gradient, &network, ballot, *run));
                steps += 1.0;
                // RMSProp, at a rate that falls to nothing.
                let (rate, adaptation) = (FIRST_RATE * (1.0 - steps / all_steps), ADAPTATION.max(steps.recip()));
                let weights = network.0.as_flattened_mut().iter_mut().zip(squares.0.as_flattened_mut());
                for ((weight, square), slope) in weights.zip(gradient.0.as_flattened()) {
                    *square += adaptation * (slope * slope - *square);
                    *weight += rate * slope / (square.sqrt() + 1e-5);
                }
            }
        }
        let rows = network.0.map(|row| format!("[{}]", row.map(|weight| format!("{weight:.3}")).join(",")));
        format!("[\n{}\n]\n", rows.join(",\n"))
    }

    fn sample(&mut self, query: &Query, share: f64) {
        if self.lot.random_bool(share) {
            self.open.entry(query.job).or_default().extend(Ballot::new(&self.similar.0, query));
        }
    }
}

impl Predictor for Lessons {
    fn predict(&self, query: &Query) -> RunTime {
        self.similar.predict(query)
    }

    fn submitted(&mut self, query: &Query) -> Option<Arrival> {
        self.sample(query, self.share);
        self.similar.submitted(query)
    }

    fn started(&mut self, query: &Query) {
        if query.now > query.submitted {
            self.sample(query, self.share * AT_START);
        }
        self.similar.started(query);
    }

    fn learn(&mut self, query: &Query, run: f64) {
        self.taught.extend(self.open.remove(&query.job).into_iter().flatten().map(|ballot| (ballot, run as f32)));
        self.similar.learn(query, run);
    }
}

/// The slope of the kernel score whose kernel is accuracy itself. The true chances score best, so the votes' weights
/// can be read as chances.
fn add_gradient(gradient: &mut Network, network: &Network, ballot: &Ballot, run: f32) {
    let hidden = network.hidden(ballot);
    let chances = network.chances(&hidden);
    let expected = ballot.runs.iter().zip(expected_accuracies(&ballot.runs, &chances));
    let gains: Vec<f32> = expected.map(|(vote, expected)| vote.min(run) / vote.max(run) - expected).collect();
    let mean_gain: f32 = gains.iter().zip(&chances).map(|(gain, chance)| gain * chance).sum();
    let (job_rows, rest) = gradient.0.split_at_mut(JOB_TRAITS);
    let Some((output, vote_rows)) = rest.split_last_mut() else { return };
    let mut shared = Layer::default();
    for (((vote, layer), gain), chance) in ballot.votes.iter().zip(&hidden).zip(gains).zip(chances) {
        let slope = chance * (gain - mean_gain);
        let back = std::array::from_fn(|unit| f32::from(layer[unit] > 0.0) * slope * network.output()[unit]);
        add_scaled(output, layer, slope);
        add_scaled(&mut shared, &back, 1.0);
        vote_rows.iter_mut().zip(vote).for_each(|(row, value)| add_scaled(row, &back, *value));
    }
    job_rows.iter_mut().zip(ballot.job).for_each(|(row, value)| add_scaled(row, &shared, value));
}
