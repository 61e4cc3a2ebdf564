//! `gridmoot sim run`: one federation under one set of policies.

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::slice;

use anyhow::Result;
use gridmoot_policy::aggregation::Aggregation;
use gridmoot_policy::selection::Selection;
use gridmoot_sim_harness::report::{telling_figures, write_run};
use gridmoot_sim_harness::study::{AGGREGATION, Row, SELECTION, Study, Unit};

use super::study::{self, axis_of, with_progress};
use super::write_file;
use crate::output::{self, Format};
use crate::units::named;

/// Simulate a federation, by default under the policies of the live services
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    study: study::Args,
    /// How the meta-broker chooses a site
    #[arg(long, value_parser = named::<Selection>())]
    selection: Option<Selection>,
    /// What the sites publish
    #[arg(long, value_parser = named::<Aggregation>())]
    aggregation: Option<Aggregation>,
    /// Write every job's site and start as CSV
    #[arg(long, value_name = "FILE")]
    jobs_out: Option<PathBuf>,
}

impl Args {
    pub fn run(self, format: Format) -> Result<()> {
        let axes = [axis_of(SELECTION, self.selection), axis_of(AGGREGATION, self.aggregation)];
        let study = self.study.plan(&axes.into_iter().flatten().collect::<Vec<_>>(), NonZeroU32::MIN)?;
        let (row, run) = with_progress(&study, Study::run_first)?;
        if let Some(path) = &self.jobs_out {
            write_file(path, |file| write_run(file, &run))?;
        }
        self.study.finish(slice::from_ref(&row), NonZeroU32::MIN)?;
        format.print(&row, for_people)
    }
}

fn for_people(row: &Row) -> String {
    let policies = ["Policies".into(), format!("{} on {}", row.selection, row.aggregation)];
    let figures = telling_figures(slice::from_ref(row)).map(|figure| [figure.title().into(), row.show(figure)]);
    let sites = row.sites.iter().map(|site| {
        [
            site.name.to_string(),
            site.cpus.to_string(),
            Unit::Share.show(site.utilization),
            site.metrics.jobs.to_string(),
            site.ran_at.get(&site.name).unwrap_or(&0).to_string(),
            Unit::Ratio.show(site.metrics.mean_bsld),
            Unit::Seconds.show(site.metrics.max_wait_s as f64),
        ]
    });
    let header = ["SITE", "CPUS", "BUSY", "ITS GRID JOBS", "RAN AT HOME", "SLOWDOWN", "WORST WAIT"];
    format!("{}\n\n{}", output::table(&[], [policies].into_iter().chain(figures)), output::table(&header, sites))
}
