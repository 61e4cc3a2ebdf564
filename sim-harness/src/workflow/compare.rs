//! Workflow policies side by side. For each seed, every policy meets the same submissions and the same outages.

use gridmoot_api::Seconds;
use gridmoot_api::workflow::WorkflowPolicy;
use rayon::prelude::*;
use serde::Serialize;

use super::{WorkflowRun, Workflows};
use crate::federation::{Traces, World};
use crate::metrics::{Spread, mean};
use crate::scenario::{Scenario, ScenarioError};

/// One policy's figures, over seeds.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Row {
    pub policy: WorkflowPolicy,
    /// Over the workflows that completed.
    pub mean_makespan_s: Spread,
    /// The CPU time of the attempts that failed, in one run.
    pub lost_cpu_s: Spread,
    /// That as a share of all the CPU time that tasks held.
    pub lost_share: Spread,
    /// The share of workflows in which every task succeeded.
    pub completion_rate: Spread,
    /// The mean makespan of each of the scenario's files, over all seeds. Null if none completed.
    pub makespan_by_file_s: Vec<Option<f64>>,
    /// Of every workflow that completed, shortest first.
    #[serde(skip)]
    pub makespans_s: Vec<Seconds>,
}

/// Runs each policy on `seeds` seeds, counted from the scenario's. `ran` is called after each run.
pub fn compare(
    scenario: &Scenario,
    policies: &[WorkflowPolicy],
    seeds: u64,
    ran: &(dyn Fn() + Sync),
) -> Result<Vec<Row>, ScenarioError> {
    let table =
        scenario.workflows.as_ref().filter(|table| !table.files.is_empty()).ok_or(ScenarioError::NoWorkflows)?;
    let traces = Traces::default();
    let row = |&policy: &WorkflowPolicy| {
        let run = |offset| {
            let (seed, workflows) = (scenario.seed.wrapping_add(offset), Some(Workflows { policy, ..table.clone() }));
            let run = World::build(&Scenario { seed, workflows, ..scenario.clone() }, &traces)?.run(&|_| {});
            ran();
            Ok(run.workflows)
        };
        let runs: Result<Vec<_>, ScenarioError> = (0..seeds).into_par_iter().map(run).collect();
        Ok(Row::of(policy, table.files.len(), &runs?))
    };
    policies.iter().map(row).collect()
}

impl Row {
    fn of(policy: WorkflowPolicy, files: usize, seeds: &[Vec<WorkflowRun>]) -> Self {
        let spread = |figure: &dyn Fn(&[WorkflowRun]) -> Option<f64>| {
            Spread::of(&seeds.iter().filter_map(|runs| figure(runs)).collect::<Vec<_>>())
        };
        let lost = |runs: &[WorkflowRun]| runs.iter().map(|run| run.lost_cpu_s as f64).sum::<f64>();
        let useful = |runs: &[WorkflowRun]| runs.iter().map(|run| run.useful_cpu_s as f64).sum::<f64>();
        let of_file = |file| mean_makespan(seeds.iter().flatten().filter(|run| run.file == file));
        let mut makespans_s: Vec<_> = seeds.iter().flatten().filter_map(|run| run.makespan_s).collect();
        makespans_s.sort_unstable();
        Self {
            policy,
            mean_makespan_s: spread(&|runs| mean_makespan(runs)),
            lost_cpu_s: spread(&|runs| Some(lost(runs))),
            lost_share: spread(&|runs| Some(lost(runs) / (lost(runs) + useful(runs)).max(1.0))),
            completion_rate: spread(&|runs| Some(mean(runs.iter().map(|run| f64::from(run.makespan_s.is_some()))))),
            makespan_by_file_s: (0..files).map(of_file).collect(),
            makespans_s,
        }
    }
}

fn mean_makespan<'a>(runs: impl IntoIterator<Item = &'a WorkflowRun>) -> Option<f64> {
    let makespans: Vec<f64> = runs.into_iter().filter_map(|run| Some(run.makespan_s? as f64)).collect();
    (!makespans.is_empty()).then(|| mean(makespans))
}
