//! `dls`: dynamic level scheduling, reconstructed from descriptions of Iverson and Özgüner's method. The task and
//! the site are chosen together.

use super::policy::{Fit, Pair, Policy};

/// Weighing every ready task at every step would take quadratic time, and those far down in level seldom win.
const CONTENDERS: usize = 64;

pub struct Dls;

impl Policy for Dls {
    /// The median run time. Transfers have no part in a static level.
    fn weight(&self, fits: &[Fit]) -> f64 {
        let mut runs: Vec<f64> = fits.iter().map(|fit| fit.run_s).collect();
        runs.sort_by(f64::total_cmp);
        runs[(runs.len() - 1) / 2].midpoint(runs[runs.len() / 2])
    }

    fn contenders(&self) -> usize {
        CONTENDERS
    }

    /// The task's usual time counts its transfers as the caches are now. So a site takes the tasks whose inputs it
    /// has, and then those whose inputs no other site has.
    fn merit(&self, pair: &Pair) -> f64 {
        pair.level_s + (pair.weight_s + pair.usual_transfer_s - pair.fit.time_s())
    }
}
