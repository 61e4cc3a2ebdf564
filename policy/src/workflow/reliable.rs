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
/// That is for a lone task. One of many gains its workflow less by starting sooner, so the price rises with their root.
const WASTE_PRICE: f64 = 2.5;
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
        Dls.merit(pair) - cost_of_losses(pair) - cost_of_cuts(pair.fit) - distrust_s
    }

    fn weighs_losses(&self) -> bool {
        true
    }
}

/// A lost attempt wastes its work, delays the workflow, and uses up a retry.
fn cost_of_losses(Pair { fit, weight_s, tries, peers, .. }: &Pair) -> f64 {
    let (chance, lost_s) = risk(fit.time_s(), fit.losses_per_s);
    // A retry may go to another site, and then the speed of this one is lost with the attempt.
    let delay_s = lost_s + chance * (weight_s - fit.time_s()).max(0.0);
    let waste_s = (WASTE_PRICE * (*peers as f64).sqrt() * lost_s).min(HIGHEST_WASTE_PRICE_S);
    let running_out = chance * chance.min(RETRY_RISK).powf(f64::from(*tries) - 1.0);
    delay_s + waste_s + running_out * RESUMING_S
}

/// A cut only delays: a transfer starts again after it, and news of the task's end waits for it.
fn cost_of_cuts(fit: &Fit) -> f64 {
    let (_, repeated_s) = risk(fit.transfer_s, fit.cuts_per_s);
    repeated_s + fit.cuts_per_s * (fit.transfer_s + fit.outage_s) * fit.outage_s
}

/// The chance that work of length T meets a failure, and the time lost. Starting again after each, the work takes
/// (e^(λT) − 1) / λ on average.
fn risk(time_s: f64, failures_per_s: f64) -> (f64, f64) {
    let exposure = (failures_per_s * time_s).min(HOPELESS);
    if exposure <= 0.0 {
        return (0.0, 0.0);
    }
    (-(-exposure).exp_m1(), time_s * (exposure.exp_m1() / exposure - 1.0))
}
