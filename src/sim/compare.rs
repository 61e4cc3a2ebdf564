//! `gridmoot sim compare`: one federation under every combination of some policies and settings.

use std::num::NonZeroU32;
use std::path::PathBuf;

use anyhow::Result;
use gridmoot_policy::aggregation::Aggregation;
use gridmoot_policy::selection::Selection;
use gridmoot_sim_harness::report::{telling_figures, write_rows};
use gridmoot_sim_harness::study::{AGGREGATION, Axis, Figure, Row, SELECTION, Study};
use strum::VariantArray;

use super::study::{self, axis_of, with_progress};
use super::write_file;
use crate::output::{self, Format};
use crate::units::{self, named};

/// The strategies compared when nothing is named: one of each kind that reads summaries.
const USUAL: [Selection; 3] = [Selection::BestRankAggr, Selection::EarliestStart, Selection::LateBinding];

/// The figures that fit a terminal. JSON, CSV and the report have them all.
const COLUMNS: [Figure; 8] = [
    Figure::MeanBsld,
    Figure::MeanWaitS,
    Figure::MaxWaitS,
    Figure::LocalMeanBsld,
    Figure::FailedJobs,
    Figure::SummaryBytes,
    Figure::AggregationTimeUs,
    Figure::FalseMatchRate,
];

/// Simulate every combination of some policies and settings
///
/// With nothing to vary, it compares all aggregation algorithms under best-rank-aggr, earliest-start and late-binding.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    study: study::Args,
    /// Ways for the meta-broker to choose a site
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = named::<Selection>())]
    selection: Vec<Selection>,
    /// Summaries for the sites to publish
    #[arg(long, value_name = "X,Y", value_delimiter = ',', value_parser = named::<Aggregation>())]
    aggregation: Vec<Aggregation>,
    /// Try several values of a scenario key, such as summary_period_s=10,60,300
    #[arg(long, value_name = "KEY=A,B", value_parser = sweep)]
    sweep: Vec<Axis>,
    /// Run each combination with this many seeds, and give confidence intervals
    #[arg(long, value_name = "N", default_value = "1")]
    seeds: NonZeroU32,
    /// Write the rows as CSV
    #[arg(long, value_name = "FILE")]
    csv: Option<PathBuf>,
}

impl Args {
    pub fn run(self, format: Format) -> Result<()> {
        let named = [axis_of(SELECTION, &self.selection), axis_of(AGGREGATION, &self.aggregation)];
        let mut axes: Vec<_> = named.into_iter().flatten().chain(self.sweep).collect();
        if axes.is_empty() {
            let usual = [axis_of(SELECTION, USUAL), axis_of(AGGREGATION, Aggregation::VARIANTS)];
            axes.extend(usual.into_iter().flatten().filter(|axis| !self.study.sets(&axis.key)));
        }
        let rows = with_progress(&self.study.plan(&axes, self.seeds)?, Study::run)?;
        if let Some(path) = &self.csv {
            write_file(path, |file| write_rows(file, &rows))?;
        }
        self.study.finish(&rows, self.seeds)?;
        format.print(&rows, |rows| table(rows))
    }
}

/// `KEY=A,B`. Values that hold commas themselves go in a TOML list: `KEY=[[0.2, 0.8], [0.4, 0.6]]`.
fn sweep(text: &str) -> Result<Axis, String> {
    let (key, list) = units::pair::<String>(text)?;
    let values = match list.parse() {
        Ok(toml::Value::Array(values)) => values.iter().map(toml::Value::to_string).collect(),
        _ => list.split(',').map(|value| value.trim().to_owned()).collect::<Vec<_>>(),
    };
    axis_of(&key, values).ok_or_else(|| "give at least one value".into())
}

fn table(rows: &[Row]) -> String {
    let figures: Vec<_> = telling_figures(rows).filter(|figure| COLUMNS.contains(figure)).collect();
    let keys = rows[0].settings().map(|(key, _)| key).chain(figures.iter().map(|figure| figure.title()));
    let header: Vec<_> = keys.map(|key| output::inert(key).to_uppercase()).collect();
    let cells = rows.iter().map(|row| {
        row.settings().map(|(_, value)| output::inert(&value)).chain(figures.iter().map(|figure| row.show(*figure)))
    });
    output::table(&header.iter().map(String::as_str).collect::<Vec<_>>(), cells)
}
