//! `reliable`: `dls`, less the time that failures of the site and its link are expected to cost.

use super::dls::Dls;
use super::policy::{Fit, Pair, Policy};

/// Past this, work is as good as never done, and the exponential would overflow.
const HOPELESS: f64 = 30.0;

pub struct Reliable;

impl Policy for Reliable {
    fn weight(&self, fits: &[Fit]) -> f64 {
        Dls.weight(fits)
    }

    fn contenders(&self) -> usize {
        Dls.contenders()
    }

    fn merit(&self, pair: &Pair) -> f64 {
        Dls.merit(pair) - reliability_cost(pair.fit)
    }
}

/// Work of length T that starts again after each failure takes (e^(λT) − 1) / λ on average. The cost is that less T.
fn reliability_cost(fit: &Fit) -> f64 {
    if fit.exposure <= 0.0 {
        return 0.0;
    }
    let exposure = fit.exposure.min(HOPELESS);
    fit.time_s() * (exposure.exp_m1() / exposure - 1.0)
}
