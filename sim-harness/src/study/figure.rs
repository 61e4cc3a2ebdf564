//! The figures by which runs are compared: their names, meanings and units, for every form of output.

use std::collections::BTreeMap;

use gridmoot_policy::prediction::accuracy;
use serde::Serialize;
use strum::{Display, EnumMessage, VariantArray};

use crate::federation::{JobRun, Run};
use crate::metrics::{Metrics, jain_index, mean, utilization};

/// Each is named in JSON and CSV as here, in snake case. Its message is its title, and its comment explains it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Display, EnumMessage, VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Figure {
    /// Jobs that went through the broker and ran to their end.
    #[strum(message = "Grid jobs")]
    Jobs,
    /// The mean over grid jobs of (wait + run) / run, with a run counted as at least 10 s. 1 means no waiting.
    #[strum(message = "Slowdown")]
    MeanBsld,
    /// The slowdown that 95% of grid jobs stay within.
    #[strum(message = "95th pct")]
    P95Bsld,
    /// From submission to start, time in the broker's pool included.
    #[strum(message = "Mean wait")]
    MeanWaitS,
    /// The longest that any grid job waited.
    #[strum(message = "Worst wait")]
    MaxWaitS,
    /// The mean slowdown of jobs submitted straight to their home site.
    #[strum(message = "Local slowdown")]
    LocalMeanBsld,
    /// Grid jobs that used up their retries, or that every site refused.
    #[strum(message = "Failed")]
    FailedJobs,
    /// The share of all CPUs that was busy, from the first submission to the last end.
    #[strum(message = "Busy")]
    Utilization,
    /// The share of grid jobs that ran away from home.
    #[strum(message = "Forwarded")]
    ForwardedShare,
    /// Jain's index over users of their jobs' mean 1 / slowdown. 1 means that all were served alike.
    #[strum(message = "Fairness")]
    Fairness,
    /// The mean of the lesser of predicted and true run time over the greater.
    #[strum(message = "Prediction")]
    PredictionAccuracy,
    /// The mean size of a site's summary as JSON.
    #[strum(message = "Summary")]
    SummaryBytes,
    /// The mean time to make a summary. It is measured, so it differs between runs.
    #[strum(message = "Made in")]
    AggregationTimeUs,
    /// The share of offers that a site had to refuse because its summary hid that it could never run the job.
    #[strum(message = "False matches")]
    FalseMatchRate,
    /// The share of offers made for an opening that the site no longer had.
    #[strum(message = "Missed openings")]
    MissedOpeningRate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Count,
    Ratio,
    Share,
    Seconds,
    Microseconds,
    Bytes,
}

impl Figure {
    pub fn title(self) -> &'static str {
        self.get_message().unwrap_or_default()
    }

    pub fn meaning(self) -> &'static str {
        self.get_documentation().unwrap_or_default()
    }

    pub fn unit(self) -> Unit {
        match self {
            Self::Jobs | Self::FailedJobs => Unit::Count,
            Self::MeanBsld | Self::P95Bsld | Self::LocalMeanBsld | Self::Fairness | Self::PredictionAccuracy => {
                Unit::Ratio
            }
            Self::Utilization | Self::ForwardedShare | Self::FalseMatchRate | Self::MissedOpeningRate => Unit::Share,
            Self::MeanWaitS | Self::MaxWaitS => Unit::Seconds,
            Self::AggregationTimeUs => Unit::Microseconds,
            Self::SummaryBytes => Unit::Bytes,
        }
    }

    /// Every figure of a run. One with no local jobs has no local slowdown.
    pub(super) fn measure(run: &Run) -> BTreeMap<Self, f64> {
        let (grid, local): (Vec<&JobRun>, Vec<_>) = run.jobs.iter().partition(|job| job.is_grid());
        let [metrics, local] = [&grid, &local].map(|jobs| Metrics::of(jobs.iter().map(|job| job.outcome)));
        let cpus = run.sites.iter().map(|site| site.cpus).sum();
        let of_offers = |count: u64| count as f64 / run.traffic.offers.max(1) as f64;
        let value = |figure| match figure {
            Self::Jobs => metrics.jobs as f64,
            Self::MeanBsld => metrics.mean_bsld,
            Self::P95Bsld => metrics.p95_bsld,
            Self::MeanWaitS => metrics.mean_wait_s,
            Self::MaxWaitS => metrics.max_wait_s as f64,
            Self::LocalMeanBsld => local.mean_bsld,
            Self::FailedJobs => run.failed_jobs as f64,
            Self::Utilization => utilization(run.jobs.iter().map(|job| job.outcome), cpus),
            Self::ForwardedShare => mean(grid.iter().map(|job| f64::from(job.site != job.home))),
            Self::Fairness => fairness(&grid),
            Self::PredictionAccuracy => {
                mean(grid.iter().flat_map(|job| job.predicted).map(|(said, run)| accuracy(said, run)))
            }
            Self::SummaryBytes => run.traffic.summary_bytes,
            Self::AggregationTimeUs => run.traffic.aggregation_time.as_secs_f64() * 1e6,
            Self::FalseMatchRate => of_offers(run.traffic.false_matches),
            Self::MissedOpeningRate => of_offers(run.traffic.missed_openings),
        };
        let figures = Self::VARIANTS.iter().filter(|figure| **figure != Self::LocalMeanBsld || local.jobs > 0);
        figures.map(|figure| (*figure, value(*figure))).collect()
    }
}

impl Unit {
    /// A value for people, to two or three digits.
    pub fn show(self, value: f64) -> String {
        let scaled = |steps: &[(f64, &str)]| {
            let (size, name) = steps.iter().rfind(|(size, _)| value >= *size).unwrap_or(&steps[0]);
            let value = value / size;
            format!("{value:.*} {name}", usize::from(value < 9.95 && value.fract() != 0.0))
        };
        match self {
            Self::Count => format!("{value:.0}"),
            Self::Ratio => format!("{value:.*}", if value < 100.0 { 2 } else { 0 }),
            Self::Share => format!("{:.1}%", value * 100.0),
            Self::Seconds => scaled(&[(1.0, "s"), (60.0, "min"), (3600.0, "h")]),
            Self::Microseconds => scaled(&[(1.0, "µs"), (1e3, "ms")]),
            Self::Bytes => scaled(&[(1.0, "B"), (1e3, "kB"), (1e6, "MB")]),
        }
    }
}

fn fairness(jobs: &[&JobRun]) -> f64 {
    let mut users = BTreeMap::<_, (f64, f64)>::new();
    for job in jobs {
        let (service, count) = users.entry((job.home, job.user)).or_default();
        (*service, *count) = (*service + job.outcome.bsld().recip(), *count + 1.0);
    }
    jain_index(&users.values().map(|(service, count)| service / count).collect::<Vec<_>>())
}
