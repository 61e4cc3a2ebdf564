//! Reads a recorded workflow in WfCommons' WfFormat 1.5, gzipped or not.

use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gridmoot_api::workflow::Graph;
use rustc_hash::FxHashMap;
use serde::Deserialize;

use crate::trace;

/// Once unpacked.
const MOST_BYTES: u64 = 1 << 30;

/// A workflow as it once ran.
#[derive(Debug)]
pub struct Recording {
    pub graph: Graph,
    pub tasks: Vec<RecordedTask>,
}

#[derive(Debug, PartialEq)]
pub struct RecordedTask {
    pub name: String,
    pub program: Arc<str>,
    pub run_s: f64,
    pub cpus: u32,
    /// Each file's position in the recording, and its bytes.
    pub inputs: Arc<[(usize, u64)]>,
    pub outputs: Arc<[(usize, u64)]>,
}

#[derive(Debug, thiserror::Error)]
#[error("{}: {fault}", path.display())]
pub struct RecordingError {
    path: PathBuf,
    fault: Fault,
}

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("this is not WfFormat 1.5: {0}")]
    Syntax(#[from] serde_json::Error),
    #[error("it has no tasks")]
    Empty,
    #[error("the task {0:?} is listed twice")]
    Repeated(String),
    #[error("the task {task:?} names the {kind} {name:?}, which is not listed")]
    Unknown { task: String, kind: &'static str, name: String },
    #[error("the task {0:?} has no run time from 0 to a year in `execution`")]
    NoRunTime(String),
    #[error("{0}")]
    Cycle(String),
}

#[derive(Deserialize)]
struct Document {
    workflow: Workflow,
}

#[derive(Deserialize)]
struct Workflow {
    specification: Specification,
    execution: Execution,
}

#[derive(Deserialize)]
struct Specification {
    tasks: Vec<Task>,
    #[serde(default)]
    files: Vec<File>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Task {
    id: String,
    name: String,
    parents: Vec<String>,
    #[serde(default)]
    input_files: Vec<String>,
    #[serde(default)]
    output_files: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct File {
    id: String,
    size_in_bytes: u64,
}

#[derive(Deserialize)]
struct Execution {
    tasks: Vec<Executed>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Executed {
    id: String,
    runtime_in_seconds: f64,
    core_count: Option<f64>,
    command: Option<Command>,
}

#[derive(Deserialize)]
struct Command {
    program: Option<String>,
}

impl Recording {
    pub fn read(path: &Path) -> Result<Self, RecordingError> {
        let read = || {
            let document: Document = serde_json::from_reader(BufReader::new(trace::open(path)?.take(MOST_BYTES)))?;
            Self::of(&document.workflow)
        };
        read().map_err(|fault| RecordingError { path: path.into(), fault })
    }

    fn of(Workflow { specification: Specification { tasks, files }, execution }: &Workflow) -> Result<Self, Fault> {
        let mut positions = FxHashMap::default();
        if let Some((_, task)) = tasks.iter().enumerate().find(|(at, task)| positions.insert(&task.id, *at).is_some()) {
            return Err(Fault::Repeated(task.id.clone()));
        }
        let file_positions: FxHashMap<_, _> = files.iter().enumerate().map(|(at, file)| (&file.id, at)).collect();
        let runs: FxHashMap<_, _> = execution.tasks.iter().map(|run| (&run.id, run)).collect();
        let (mut parents, mut recorded) = (Vec::new(), Vec::new());
        for task in tasks {
            let find = |names: &[String], known: &FxHashMap<&String, usize>, kind| {
                let unknown = |name: &String| Fault::Unknown { task: task.id.clone(), kind, name: name.clone() };
                names.iter().map(|name| known.get(name).copied().ok_or_else(|| unknown(name))).collect()
            };
            let sized = |names| {
                let found: Result<Vec<usize>, Fault> = find(names, &file_positions, "file");
                found.map(|found| found.into_iter().map(|file| (file, files[file].size_in_bytes)).collect())
            };
            let is_sane =
                |run: &&&Executed| (0.0..=gridmoot_api::limits::WALLTIME_S.into()).contains(&run.runtime_in_seconds);
            let run = runs.get(&task.id).filter(is_sane).ok_or_else(|| Fault::NoRunTime(task.id.clone()))?;
            parents.push(find(&task.parents, &positions, "parent")?);
            recorded.push(RecordedTask {
                name: task.id.clone(),
                program: run.command.as_ref().and_then(|it| it.program.as_deref()).unwrap_or(&task.name).into(),
                run_s: run.runtime_in_seconds,
                cpus: (run.core_count.unwrap_or(1.0).ceil() as u32).max(1),
                inputs: sized(&task.input_files)?,
                outputs: sized(&task.output_files)?,
            });
        }
        let graph = Graph::try_from(parents).map_err(|cycle| Fault::Cycle(cycle.describe(|task| &tasks[task].id)))?;
        if recorded.is_empty() { Err(Fault::Empty) } else { Ok(Self { graph, tasks: recorded }) }
    }
}
