//! `reliable`: `dls`, less the time that failures of the site and its link are expected to cost.

use super::dls::Dls;
use super::policy::{Fit, Pair, Policy};

/// Past this, work is as good as never done, and the exponential would overflow.
const HOPELESS: f64 = 30.0;
/// What it costs when a task runs out of retries, and its owner must notice and resume the workflow.
const RESUMING_S: f64 = 2.0 * 3600.0;

pub struct Reliable;

impl Policy for Reliable {
    fn weight(&self, fits: &[Fit]) -> f64 {
        Dls.weight(fits)
    }

    fn contenders(&self) -> usize {
        Dls.contenders()
    }

    fn merit(&self, pair: &Pair) -> f64 {
        Dls.merit(pair) - reliability_cost(pair)
    }
}

/// Work of length T that starts again after each failure takes (e^(λT) − 1) / λ on average. That less T is the cost
/// to a lone task. A workflow waits for the last of its tasks that run abreast, so it pays if any of them fails.
fn reliability_cost(pair: &Pair) -> f64 {
    let (time_s, exposure) = (pair.fit.time_s(), pair.fit.exposure.min(HOPELESS));
    if exposure <= 0.0 {
        return 0.0;
    }
    let chance_of_failure = |tasks: u32| -(-exposure * f64::from(tasks)).exp_m1();
    let alone_s = time_s * (exposure.exp_m1() / exposure - 1.0);
    // A retry goes to another site, so the speed of this one is lost with the attempt.
    let delay_s = alone_s / chance_of_failure(1) + (pair.weight_s - time_s).max(0.0);
    chance_of_failure(pair.abreast) * delay_s + chance_of_failure(1).powf(pair.tries.into()) * RESUMING_S
}
