//! `reliable`: `dls`, less the time that failures of the site and its link are expected to cost.

use super::dls::Dls;
use super::policy::{Fit, Pair, Policy};

/// Past this, work is as good as never done, and the exponential would overflow.
const HOPELESS: f64 = 30.0;
/// What it costs when a task runs out of retries, and its owner must notice and resume the workflow.
const RESUMING_S: f64 = 2.0 * 3600.0;
/// The chance that a retry fails too, once the task has few left and keeps to sounder sites.
const RETRY_RISK: f64 = 0.2;
/// A second of lost work counts as this many of delay, as it is charged to its owner and kept from other jobs.
const WASTE_PRICE: f64 = 15.0;
/// Rates are noisy, so a long task is not held up for days on a small difference between two sites.
const HIGHEST_WASTE_PRICE_S: f64 = 3600.0;
/// A site that has lost the task counts as slower by this share, so that a retry prefers another.
const DISTRUST: f64 = 0.1;

pub struct Reliable;

impl Policy for Reliable {
    fn weight(&self, fits: &[Fit]) -> f64 {
        Dls.weight(fits)
    }

    fn contenders(&self) -> usize {
        Dls.contenders()
    }

    fn merit(&self, pair: &Pair) -> f64 {
        let distrust_s = if pair.failed_there { DISTRUST * pair.fit.time_s() } else { 0.0 };
        Dls.merit(pair) - reliability_cost(pair) - distrust_s
    }

    fn weighs_losses(&self) -> bool {
        true
    }
}

/// Work of length T that starts again after each failure takes (e^(λT) − 1) / λ on average. That less T is lost.
fn reliability_cost(pair: &Pair) -> f64 {
    let (time_s, exposure) = (pair.fit.time_s(), pair.fit.exposure().min(HOPELESS));
    if exposure <= 0.0 {
        return 0.0;
    }
    let (chance, lost_s) = (-(-exposure).exp_m1(), time_s * (exposure.exp_m1() / exposure - 1.0));
    // A retry may go to another site, and then the speed of this one is lost with the attempt.
    let delay_s = lost_s + chance * (pair.weight_s - time_s).max(0.0);
    let running_out = chance * chance.min(RETRY_RISK).powf(f64::from(pair.tries) - 1.0);
    delay_s + (WASTE_PRICE * lost_s).min(HIGHEST_WASTE_PRICE_S) + running_out * RESUMING_S
}
