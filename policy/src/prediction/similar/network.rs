//! The network that weighs votes: one hidden layer over the traits of a vote and of its job, then a softmax.

use super::ballot::{Ballot, JOB_TRAITS, VOTE_TRAITS};

const HIDDEN: usize = 32;
const ROWS: usize = JOB_TRAITS + VOTE_TRAITS + 1;

pub type Layer = [f32; HIDDEN];

/// A row for each trait of the job, one for each trait of a vote, and the output's.
#[derive(Clone)]
pub struct Network(pub [Layer; ROWS]);

#[allow(clippy::approx_constant, reason = "a weight may look like one by chance")]
pub static FITTED: Network = Network(include!("weights.json"));

impl Network {
    pub const ZERO: Self = Self([[0.0; HIDDEN]; ROWS]);

    /// The chance of each vote being right.
    pub fn weigh(&self, ballot: &Ballot) -> Vec<f32> {
        self.chances(self.hidden(ballot))
    }

    /// The hidden layer for each vote.
    pub fn hidden<'a>(&'a self, ballot: &'a Ballot) -> impl Iterator<Item = Layer> + 'a {
        let (job_rows, vote_rows) = self.0.split_at(JOB_TRAITS);
        let shared = combined([0.0; HIDDEN], job_rows, &ballot.job);
        ballot.votes.iter().map(move |vote| {
            let mut layer = combined(shared, vote_rows, vote);
            layer.iter_mut().for_each(|unit| *unit = if *unit > 0.0 { *unit } else { 0.0 });
            layer
        })
    }

    pub fn chances(&self, hidden: impl Iterator<Item = Layer>) -> Vec<f32> {
        let mut chances: Vec<f32> = hidden.map(|layer| dot(&layer, self.output())).collect();
        let highest = chances.iter().copied().fold(f32::MIN, f32::max);
        chances.iter_mut().for_each(|chance| *chance = (*chance - highest).max(-30.0).exp());
        let total: f32 = chances.iter().sum();
        chances.iter_mut().for_each(|chance| *chance /= total);
        chances
    }

    pub fn output(&self) -> &Layer {
        &self.0[ROWS - 1]
    }
}

#[inline]
pub fn add_scaled(sum: &mut Layer, row: &Layer, factor: f32) {
    for unit in 0..HIDDEN {
        sum[unit] += factor * row[unit];
    }
}

#[inline]
fn combined(mut sum: Layer, rows: &[Layer], traits: &[f32]) -> Layer {
    rows.iter().zip(traits).for_each(|(row, value)| add_scaled(&mut sum, row, *value));
    sum
}

/// Summed in four lanes, which the compiler may not do by itself with floats.
#[inline]
fn dot(one: &Layer, other: &Layer) -> f32 {
    let mut lanes = [0.0; 4];
    for (one, other) in one.as_chunks::<4>().0.iter().zip(other.as_chunks::<4>().0) {
        lanes = std::array::from_fn(|lane| lanes[lane] + one[lane] * other[lane]);
    }
    lanes.iter().sum()
}
