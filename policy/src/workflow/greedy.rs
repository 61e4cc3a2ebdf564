//! `greedy`: ready tasks go to ordinary selection in the order in which they became ready.

use super::policy::{Fit, Pair, Policy};

pub struct Greedy;

impl Policy for Greedy {
    fn weight(&self, _: &[Fit]) -> f64 {
        0.0
    }

    fn contenders(&self) -> usize {
        0
    }

    fn merit(&self, _: &Pair) -> f64 {
        0.0
    }
}
