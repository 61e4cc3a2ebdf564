//! Recorded workflows, submitted by competing users to a simulated federation.

mod compare;
mod staging;
#[cfg(test)]
mod tests;
mod wfformat;

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::Arc;

use gridmoot_api::id::JobId;
use gridmoot_api::name::VoName;
use gridmoot_api::spec::Resources;
use gridmoot_api::workflow::{WorkflowId, WorkflowPolicy};
use gridmoot_api::{Seconds, Time};
use gridmoot_policy::Job;
use gridmoot_policy::prediction::Label;
use gridmoot_policy::workflow::{CachedInput, NewTask, NewWorkflow};
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

pub use self::compare::{Row, compare};
pub(crate) use self::staging::{Files, Stager};
pub use self::wfformat::{Recording, RecordingError};
use crate::federation::world::{JobModel, SiteModel};
use crate::scenario::{Scenario, ScenarioError};

/// In one run, over all submissions.
const MOST_TASKS: usize = 5_000_000;
/// Users ask for this many times what a program needs at worst, and for no less than the shortest.
const WALLTIME_MARGIN: f64 = 2.0;
const SHORTEST_WALLTIME_S: f64 = 600.0;

/// The `[workflows]` table of a scenario.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Workflows {
    /// In WfFormat.
    pub files: Vec<PathBuf>,
    /// How many times each is submitted, at moments drawn evenly from `from_day` to the scenario's `days`.
    #[serde(default = "one")]
    pub copies: NonZeroU32,
    /// Sites start empty, so this lets their queues fill first.
    #[serde(default)]
    pub from_day: f64,
    /// Each file has this many, who submit it in turn.
    #[serde(default = "one")]
    pub users: NonZeroU32,
    #[serde(default)]
    pub policy: WorkflowPolicy,
}

fn one() -> NonZeroU32 {
    NonZeroU32::MIN
}

/// One workflow of a run.
pub(crate) struct Submission {
    pub at: Time,
    /// Its position among the scenario's files.
    pub file: usize,
    recording: Arc<Recording>,
    /// Its tasks' jobs follow each other from this position.
    first_job: usize,
}

/// What became of one workflow.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct WorkflowRun {
    /// Its position among the scenario's files.
    pub file: usize,
    /// From its submission to its last task's end, if every task succeeded.
    pub makespan_s: Option<Seconds>,
    /// CPU time held by the attempts that succeeded, and by those that did not.
    pub useful_cpu_s: u64,
    pub lost_cpu_s: u64,
}

/// Draws the scenario's submissions, in order of time, and appends their tasks to `jobs`.
pub(crate) fn submissions(
    scenario: &Scenario,
    vo: &VoName,
    sites: &[SiteModel],
    jobs: &mut Vec<JobModel>,
) -> Result<Vec<Submission>, ScenarioError> {
    let Some(table) = &scenario.workflows else { return Ok(Vec::new()) };
    let days = table.from_day..=scenario.days.ok_or(ScenarioError::NoDays)?;
    let recordings = table.files.iter().map(|file| Recording::read(file).map(Arc::new));
    let recordings = recordings.collect::<Result<Vec<_>, _>>()?;
    let copies = table.copies.get() as usize;
    if recordings.iter().map(|it| it.tasks.len()).sum::<usize>() * copies > MOST_TASKS {
        return Err(ScenarioError::TooManyTasks(MOST_TASKS));
    }
    let mut lot = Pcg64Mcg::seed_from_u64(Label::of((scenario.seed, "workflows")).0);
    let mut files: Vec<usize> = (0..recordings.len()).cycle().take(recordings.len() * copies).collect();
    files.shuffle(&mut lot);
    let mut times: Vec<Time> = files.iter().map(|_| (lot.random_range(days.clone()) * 86_400.0) as Time).collect();
    times.sort_unstable();
    let walltimes: Vec<_> = recordings.iter().map(|recording| walltimes(recording, sites)).collect();

    let (mut submissions, mut turns) = (Vec::new(), vec![0; recordings.len()]);
    for (number, (file, at)) in files.into_iter().zip(times).enumerate() {
        let (recording, user) = (recordings[file].clone(), turns[file] % table.users);
        turns[file] += 1;
        let name = format!("workflows/{file}/{user}").parse().expect("it is a valid name");
        let owned = Job::new(JobId::from_number(0), vo.clone(), name, at, &Default::default());
        let first_job = jobs.len();
        for task in &recording.tasks {
            let job = Job {
                id: JobId::from_number(jobs.len() as u64),
                app: Some(format!("{file}/{}", task.program).into()),
                resources: Resources { cpus: task.cpus, walltime_s: walltimes[file][&task.program], ..owned.resources },
                retries: scenario.retries,
                ..owned.clone()
            };
            let files = Files { submission: number, inputs: task.inputs.clone(), outputs: task.outputs.clone() };
            let (id, run) = (job.id.number().into(), task.run_s.round() as Seconds);
            jobs.push(JobModel { job, id, home: 0, user, grid: true, run, files: Some(Box::new(files)) });
        }
        submissions.push(Submission { at, file, recording, first_job });
    }
    Ok(submissions)
}

/// A recording has no estimates, so each program gets one that suffices on the slowest machine and link.
fn walltimes(recording: &Recording, sites: &[SiteModel]) -> FxHashMap<Arc<str>, u32> {
    let speeds = sites.iter().flat_map(|site| &site.machines).map(|machine| f64::from(machine.hardware.speed));
    let speed = speeds.fold(f64::INFINITY, f64::min);
    let bytes_per_s = sites.iter().map(|site| site.link_bytes_per_s).fold(f64::INFINITY, f64::min);
    let mut walltimes = FxHashMap::default();
    for task in &recording.tasks {
        let bytes = task.inputs.iter().chain(&*task.outputs).map(|&(_, bytes)| bytes as f64).sum::<f64>();
        let asked = (WALLTIME_MARGIN * (task.run_s / speed + bytes / bytes_per_s)).max(SHORTEST_WALLTIME_S);
        let walltime = walltimes.entry(task.program.clone()).or_default();
        *walltime = (asked.ceil() as u32).max(*walltime);
    }
    walltimes
}

impl Submission {
    /// As the meta-broker is given it. Its id holds `number`.
    pub fn workflow(&self, number: usize, policy: WorkflowPolicy, jobs: &[JobModel]) -> NewWorkflow {
        let tasks = self.recording.tasks.iter().zip(&jobs[self.first_job..]);
        let made = tasks.clone().flat_map(|(task, model)| task.outputs.iter().map(|&(file, _)| (file, model.job.id)));
        let makers: FxHashMap<usize, JobId> = made.collect();
        let input = |(file, _): &(usize, u64)| CachedInput { file: Label::of(file), maker: makers.get(file).copied() };
        let tasks = tasks.map(|(task, model)| NewTask {
            name: task.name.clone(),
            job: model.job.clone(),
            inputs: task.inputs.iter().map(input).collect(),
            ended: None,
            failed_at: None,
        });
        NewWorkflow {
            id: WorkflowId(JobId::from_number(number as u64).0),
            policy,
            submitted: self.at,
            cancel_requested: false,
            graph: self.recording.graph.clone(),
            tasks: tasks.collect(),
        }
    }
}
