//! A comparison: one scenario under every combination of some settings, over several seeds, on all cores.

mod figure;
mod row;
#[cfg(test)]
mod tests;

use std::num::NonZeroU32;
use std::path::Path;

pub use figure::{Figure, Unit};
use rayon::prelude::*;
pub use row::{Row, SiteRow};

use crate::federation::{Run, Traces, World};
use crate::scenario::{Scenario, ScenarioError};

pub const SELECTION: &str = "policy.selection";
pub const AGGREGATION: &str = "site_policy.aggregation";
const MOST_RUNS: usize = 10_000;

/// A scenario key and the values to try for it.
#[derive(Clone, Debug)]
pub struct Axis {
    pub key: String,
    pub values: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum StudyError {
    #[error(transparent)]
    Scenario(#[from] ScenarioError),
    #[error("{0} is given twice")]
    SameKey(String),
    #[error("the comparison would take more than {MOST_RUNS} runs")]
    TooManyRuns,
    #[error("no job of the scenario goes through the broker: check its traces, days and grid_user_modulus")]
    NoGridJobs,
}

/// One combination of the axes' values.
struct Case {
    swept: Vec<(String, String)>,
    scenario: Scenario,
}

pub struct Study {
    cases: Vec<Case>,
    seeds: NonZeroU32,
    traces: Traces,
}

impl Study {
    /// Checks every combination before anything runs. `settings` hold for all, and `seeds` count up from the scenario's.
    pub fn plan(
        path: Option<&Path>,
        settings: &[(String, String)],
        axes: &[Axis],
        seeds: NonZeroU32,
    ) -> Result<Self, StudyError> {
        let mut combinations = vec![Vec::new()];
        for (index, Axis { key, values }) in axes.iter().enumerate() {
            if axes[..index].iter().any(|axis| axis.key == *key) || settings.iter().any(|(set, _)| set == key) {
                return Err(StudyError::SameKey(key.clone()));
            }
            if combinations.len() * values.len() > MOST_RUNS {
                return Err(StudyError::TooManyRuns);
            }
            let extended = |earlier: Vec<_>| {
                values.iter().map(move |value| [&earlier[..], &[(key.clone(), value.clone())]].concat())
            };
            combinations = combinations.into_iter().flat_map(extended).collect();
        }
        if combinations.len() * seeds.get() as usize > MOST_RUNS {
            return Err(StudyError::TooManyRuns);
        }
        let cases = combinations.into_iter().map(|mut swept| {
            let scenario = Scenario::load(path, &[settings, &swept].concat())?;
            swept.retain(|(key, _)| key != SELECTION && key != AGGREGATION);
            Ok(Case { swept, scenario })
        });
        Ok(Self { cases: cases.collect::<Result<_, ScenarioError>>()?, seeds, traces: Traces::default() })
    }

    pub fn run_count(&self) -> usize {
        self.cases.len() * self.seeds.get() as usize
    }

    /// A row for each combination, the last axis changing fastest. `progress` is told of each share of a run done.
    pub fn run(&self, progress: &(dyn Fn(f64) + Sync)) -> Result<Vec<Row>, StudyError> {
        let row = |case: &Case| {
            let seeds = (0..self.seeds.get()).into_par_iter();
            let rows = seeds.map(|seed| self.run_case(case, seed, progress).map(|(row, _)| row));
            rows.collect::<Result<_, _>>().map(Row::mean)
        };
        self.cases.par_iter().with_max_len(1).map(row).collect()
    }

    /// The first combination and seed alone, with the fate of every job.
    pub fn run_first(&self, progress: &(dyn Fn(f64) + Sync)) -> Result<(Row, Run), StudyError> {
        self.run_case(&self.cases[0], 0, progress)
    }

    fn run_case(&self, case: &Case, seed: u32, progress: &dyn Fn(f64)) -> Result<(Row, Run), StudyError> {
        let scenario = Scenario { seed: case.scenario.seed.wrapping_add(seed.into()), ..case.scenario.clone() };
        let world = World::build(&scenario, &self.traces)?;
        let run = world.run(&|jobs| progress(jobs as f64 / world.job_count().max(1) as f64));
        if run.failed_jobs == 0 && !run.jobs.iter().any(|job| job.is_grid()) {
            return Err(StudyError::NoGridJobs);
        }
        Ok((Row::of(&scenario, case.swept.clone(), &run), run))
    }
}
