//! `heft`: tasks go in order of their upward rank, each to the site where it finishes first.

use super::policy::{Fit, Pair, Policy};

pub struct Heft;

impl Policy for Heft {
    fn weight(&self, fits: &[Fit]) -> f64 {
        fits.iter().map(Fit::time_s).sum::<f64>() / fits.len() as f64
    }

    fn merit(&self, pair: &Pair) -> f64 {
        -pair.fit.time_s()
    }
}
