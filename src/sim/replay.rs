//! `gridmoot sim replay`: one trace on one cluster.

use std::path::PathBuf;

use anyhow::{Result, bail};
use gridmoot_policy::backfill::Backfilling;
use gridmoot_policy::prediction::Prediction;
use gridmoot_sim_harness::metrics::{Metrics, utilization};
use gridmoot_sim_harness::replay::Replay;
use gridmoot_sim_harness::report::{JobRow, write_jobs};
use gridmoot_sim_harness::study::Unit;
use gridmoot_sim_harness::trace::{Notes, Trace};
use serde::Serialize;

use super::{remarks, span, write_file};
use crate::output::{self, Format};
use crate::units::named;

/// Replay a trace on one cluster
#[derive(clap::Args)]
pub struct Args {
    /// SWF, GWF, `sacct --parsable2` output, or PBS or Grid Engine accounting; plain or gzipped
    trace: PathBuf,
    /// The cluster's size [default: the trace's header, or else the most CPUs that it shows in use]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    cpus: Option<u32>,
    /// How the cluster backfills
    #[arg(long, value_parser = named::<Backfilling>(), default_value_t)]
    policy: Backfilling,
    /// How run times are predicted [default: the policy's own]
    #[arg(long, value_parser = named::<Prediction>())]
    predictor: Option<Prediction>,
    /// Write every job's start as CSV
    #[arg(long, value_name = "FILE")]
    jobs_out: Option<PathBuf>,
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    replay: Replay,
    #[serde(flatten)]
    metrics: Metrics,
    utilization: f64,
    prediction_accuracy: f64,
    #[serde(flatten)]
    notes: Notes,
}

impl Args {
    pub fn run(self, format: Format) -> Result<()> {
        let mut trace = Trace::read(&self.trace)?;
        let replay = Replay {
            cpus: self.cpus.unwrap_or(trace.cpus()),
            policy: self.policy,
            predictor: self.predictor.unwrap_or(self.policy.usual_predictor()),
        };
        trace.drop_wider_than(replay.cpus);
        if trace.jobs.is_empty() {
            let remarks: Vec<_> = remarks(&trace.notes).collect();
            bail!("{} has no job that can be replayed ({})", self.trace.display(), remarks.join("; "));
        }
        let schedule = replay.run(&trace.jobs);
        if let Some(path) = &self.jobs_out {
            let site = self.trace.file_prefix().unwrap_or_default().to_string_lossy();
            let rows = schedule.iter().zip(schedule.outcomes()).map(|((job, decision), outcome)| JobRow {
                id: job.id,
                home: &site,
                site: &site,
                outcome,
                predicted: Some(decision.predicted),
                is_grid: false,
            });
            write_file(path, |file| write_jobs(file, rows))?;
        }
        let report = Report {
            replay,
            metrics: Metrics::of(schedule.outcomes()),
            utilization: utilization(schedule.outcomes(), replay.cpus.into()),
            prediction_accuracy: schedule.prediction_accuracy(),
            notes: trace.notes,
        };
        format.print(&report, Report::for_people)
    }
}

impl Report {
    fn for_people(&self) -> String {
        let Self { replay, metrics, .. } = self;
        let waits = [metrics.mean_wait_s, metrics.median_wait_s as f64, metrics.max_wait_s as f64].map(span);
        let figures = [
            (
                "Cluster",
                format!("{} CPUs under {}, {} busy", replay.cpus, replay.policy, Unit::Share.show(self.utilization)),
            ),
            ("Slowdown", format!("{:.2} mean, {:.2} at the 95th percentile", metrics.mean_bsld, metrics.p95_bsld)),
            ("Wait", format!("{} mean, {} median, {} worst", waits[0], waits[1], waits[2])),
            ("Prediction", format!("{:.3} accuracy by {}", self.prediction_accuracy, replay.predictor)),
            ("Jobs", format!("{} replayed", metrics.jobs)),
        ];
        let rows = figures.into_iter().chain(remarks(&self.notes).map(|remark| ("", remark)));
        output::table(&[], rows.map(|(label, text)| [label.into(), text]))
    }
}
