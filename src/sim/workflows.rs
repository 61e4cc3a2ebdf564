//! `gridmoot sim workflows`

use std::path::PathBuf;

use anyhow::Result;
use gridmoot_api::workflow::WorkflowPolicy;
use gridmoot_sim_harness::report::workflows::{self as report, Sheet};
use gridmoot_sim_harness::scenario::{Scenario, ScenarioError};
use gridmoot_sim_harness::workflow::compare;
use indicatif::{ProgressBar, ProgressFinish};
use strum::VariantArray;

use super::write_file;
use crate::output::{self, Format};
use crate::units::{self, named};

/// Compare workflow policies on recorded workflows, over loaded sites that fail
#[derive(clap::Args)]
pub struct Args {
    /// A scenario with a [workflows] table
    scenario: PathBuf,
    /// The policies to compare [default: all]
    #[arg(long = "policy", value_name = "POLICY", value_delimiter = ',', value_parser = named::<WorkflowPolicy>())]
    policies: Vec<WorkflowPolicy>,
    /// Runs of each policy, with the seeds that follow the scenario's
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u64).range(1..=10_000))]
    seeds: u64,
    /// Set a key of the scenario, as in workflows.copies=10 or 'site.*.failures={}'
    #[arg(long = "set", value_name = "KEY=VALUE", value_parser = units::pair::<String>)]
    overrides: Vec<(String, String)>,
    /// Write the comparison as an HTML page
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
}

impl Args {
    pub fn run(self, format: Format) -> Result<()> {
        let scenario = Scenario::load(Some(&self.scenario), &self.overrides)?;
        let workflows = scenario.workflows.as_ref().ok_or(ScenarioError::NoWorkflows)?;
        let policies = if self.policies.is_empty() { WorkflowPolicy::VARIANTS } else { &self.policies };
        let bar = ProgressBar::new(self.seeds * policies.len() as u64).with_finish(ProgressFinish::AndClear);
        let rows = compare(&scenario, policies, self.seeds, &move || bar.inc(1))?;
        let table = |sheet: Sheet| output::table(&Vec::from_iter(sheet.header.iter().map(String::as_str)), sheet.rows);
        format.print(&rows, |rows| {
            format!("{}\n\n{}", table(report::by_policy(rows)), table(report::by_file(rows, workflows)))
        })?;
        let name = self.scenario.file_stem().unwrap_or_default().to_string_lossy();
        self.report.iter().try_for_each(|path| {
            write_file(path, |file| {
                file.write_all(report::workflows_page(&name, &rows, workflows, self.seeds).as_bytes())
            })
        })
    }
}
