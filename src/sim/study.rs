//! What `sim run` and `sim compare` share: the scenario, a progress bar, and the report.

use std::num::NonZeroU32;
use std::path::PathBuf;

use anyhow::Result;
use gridmoot_sim_harness::report::comparison_page;
use gridmoot_sim_harness::study::{Axis, Row, Study, StudyError};
use indicatif::{ProgressBar, ProgressStyle};

use super::{remarks, write_file};
use crate::{output, units};

const STEPS_PER_RUN: f64 = 1e6;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// A scenario file [default: generated sites of unlike clusters]
    scenario: Option<PathBuf>,
    /// Set a key of the scenario, such as days=30 or site.north.cpus=256
    #[arg(long, value_name = "KEY=VALUE", value_parser = units::pair::<String>)]
    set: Vec<(String, String)>,
    /// Write a report with plots, as one HTML file
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
}

impl Args {
    pub fn plan(&self, axes: &[Axis], seeds: NonZeroU32) -> Result<Study> {
        Ok(Study::plan(self.scenario.as_deref(), &self.set, axes, seeds)?)
    }

    pub fn sets(&self, key: &str) -> bool {
        self.set.iter().any(|(set, _)| set == key)
    }

    /// Says what the traces lost, and writes the report if one was asked for.
    pub fn finish(&self, rows: &[Row], seeds: NonZeroU32) -> Result<()> {
        for site in &rows[0].sites {
            remarks(&site.notes).for_each(|remark| output::note(format!("{}: {remark}", site.name)));
        }
        let Some(path) = &self.report else { return Ok(()) };
        let file_name = self.scenario.as_ref().and_then(|scenario| scenario.file_name());
        let mut title = file_name.map_or("The built-in scenario".into(), |name| name.to_string_lossy().into_owned());
        title.extend(self.set.iter().map(|(key, value)| format!(", {key} = {value}")));
        write_file(path, |file| file.write_all(comparison_page(&title, seeds.get(), rows).as_bytes()))
    }
}

/// An axis of algorithms, unless none was named.
pub fn axis_of(key: &str, names: impl IntoIterator<Item = impl ToString>) -> Option<Axis> {
    let values: Vec<_> = names.into_iter().map(|name| name.to_string()).collect();
    (!values.is_empty()).then(|| Axis { key: key.into(), values })
}

/// Shows a bar on a terminal while `work` runs the study.
pub fn with_progress<T>(
    study: &Study,
    work: impl FnOnce(&Study, &(dyn Fn(f64) + Sync)) -> Result<T, StudyError>,
) -> Result<T> {
    let style = ProgressStyle::with_template("Simulating {wide_bar} {percent}%, {eta} left")?;
    let bar = ProgressBar::new(study.run_count() as u64 * STEPS_PER_RUN as u64).with_style(style);
    let result = work(study, &|share| bar.inc((share * STEPS_PER_RUN) as u64));
    bar.finish_and_clear();
    Ok(result?)
}
