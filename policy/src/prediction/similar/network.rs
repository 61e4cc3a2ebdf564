//! The network that weighs votes: one hidden layer over the traits of a vote and of its job, then a softmax.

use super::ballot::{Ballot, JOB_TRAITS, VOTE_TRAITS};

const HIDDEN: usize = 32;
const ROWS: usize = JOB_TRAITS + VOTE_TRAITS + 1;

pub type Layer = [f32; HIDDEN];

/// A row for each trait of the job, one for each trait of a vote, and the output's.
#[derive(Clone)]
#[repr(align(64))]
pub struct Network(pub [Layer; ROWS]);

#[allow(clippy::approx_constant, reason = "a weight may look like one by chance")]
pub static FITTED: Network = Network(include!("weights.json"));

impl Network {
    pub const ZERO: Self = Self([[0.0; HIDDEN]; ROWS]);

    /// The chance of each vote being right.
    pub fn weigh(&self, ballot: &Ballot) -> Vec<f32> {
        self.chances(&self.hidden(ballot))
    }

    /// The hidden layer for each vote.
    pub fn hidden(&self, ballot: &Ballot) -> Vec<Layer> {
        let (job_rows, vote_rows) = self.0[..ROWS - 1].split_at(JOB_TRAITS);
        let mut shared = [0.0; HIDDEN];
        job_rows.iter().zip(ballot.job).for_each(|(row, value)| add_scaled(&mut shared, row, value));
        let mut layers = vec![[0.0; HIDDEN]; ballot.votes.len().next_multiple_of(2)];
        for (layers, votes) in layers.as_chunks_mut().0.iter_mut().zip(ballot.votes.chunks(2)) {
            activate(layers, &shared, vote_rows, &votes[0], &votes[votes.len() - 1]);
        }
        layers.truncate(ballot.votes.len());
        layers
    }

    pub fn chances(&self, hidden: &[Layer]) -> Vec<f32> {
        let mut chances: Vec<f32> = hidden.iter().map(|layer| dot(layer, self.output())).collect();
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

#[inline(always)]
pub fn add_scaled(sum: &mut Layer, row: &Layer, factor: f32) {
    for unit in 0..HIDDEN {
        sum[unit] += factor * row[unit];
    }
}

/// Two votes at once keep wide registers busy. They do the same sums in the same order, so every processor agrees.
#[multiversion::multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn activate(layers: &mut [Layer; 2], shared: &Layer, rows: &[Layer], one: &[f32], other: &[f32]) {
    let mut sums = [*shared; 2];
    for ((row, one), other) in rows.iter().zip(one).zip(other) {
        add_scaled(&mut sums[0], row, *one);
        add_scaled(&mut sums[1], row, *other);
    }
    for (unit, sum) in layers.as_flattened_mut().iter_mut().zip(sums.as_flattened()) {
        *unit = if *sum > 0.0 { *sum } else { 0.0 };
    }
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
