//! Workloads as sites record them: SWF, GWF, and Slurm, PBS and Grid Engine accounting, plain or gzipped.
//! Every job in a file becomes a [`TraceJob`] or is counted under a [`Skip`].

mod collect;
mod error;
mod fields;
mod gridengine;
mod lines;
pub mod machines;
mod pbs;
mod sacct;
mod swf;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use collect::Collector;
pub use error::{Fault, TraceError};
use gridmoot_api::{Seconds, Time};
use lines::Lines;
pub(crate) use lines::open;
use serde::Serialize;
use strum::Display;
pub use swf::write_swf;

/// The jobs of one file, in order of (submit, id), with times as recorded.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Trace {
    pub jobs: Vec<TraceJob>,
    /// The machine's size, if the file states it.
    pub stated_cpus: Option<u32>,
    /// The most CPUs that the recorded jobs held at one time.
    pub peak_cpus: u32,
    /// The names of the sites that jobs refer to by number, where the file has them.
    pub site_names: BTreeMap<u32, String>,
    pub notes: Notes,
}

/// What was left out of a trace, and what was changed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Notes {
    pub skipped: BTreeMap<Skip, usize>,
    /// Jobs with no estimate. They all get one limit, which covers every job of the trace.
    pub missing_estimates: usize,
    /// Jobs that ran past their estimate, and are stopped at it.
    pub cut_to_estimate: usize,
}

/// Why a recorded job is not simulated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Display)]
#[serde(rename_all = "snake_case")]
pub enum Skip {
    #[strum(to_string = "never started")]
    NeverStarted,
    #[strum(to_string = "still running")]
    Unfinished,
    #[strum(to_string = "no submit time")]
    NoSubmitTime,
    #[strum(to_string = "no run time")]
    NoRunTime,
    #[strum(to_string = "no CPUs")]
    NoCpus,
    #[strum(to_string = "part of another job")]
    PartOfJob,
    #[strum(to_string = "wider than the machine")]
    TooWide,
}

/// A job that ran. `run` is from 1 to `walltime`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TraceJob {
    pub id: TraceId,
    pub submit: Time,
    pub run: Seconds,
    /// The user's estimate.
    pub walltime: Seconds,
    pub cpus: u32,
    /// Over all its nodes; 0 if not recorded.
    pub memory_mb: u32,
    pub gpus: u32,
    /// The file's own number, or one given in order of appearance; 0 if not recorded.
    pub user: u32,
    /// Numbered like `user`.
    pub app: u32,
    /// Where it was submitted, in a trace of several sites. Numbered like `user`.
    pub site: u32,
}

/// A job's number in its batch system, with its index if it is an element of an array.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TraceId {
    pub number: u64,
    pub element: Option<u32>,
}

impl From<u64> for TraceId {
    fn from(number: u64) -> Self {
        Self { number, element: None }
    }
}

impl fmt::Display for TraceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.number)?;
        self.element.map_or(Ok(()), |element| write!(f, "_{element}"))
    }
}

impl Serialize for TraceId {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl Trace {
    /// Reads a file of any supported format, which it tells from the first record.
    pub fn read(path: &Path) -> Result<Self, TraceError> {
        Lines::read(path, Self::from_lines)
    }

    /// The machine's size: as stated, or else the least on which the recorded schedule was possible.
    pub fn cpus(&self) -> u32 {
        self.stated_cpus.unwrap_or(self.peak_cpus)
    }

    /// Leaves out the jobs that need more than `cpus`, and counts them.
    pub fn drop_wider_than(&mut self, cpus: u32) {
        let before = self.jobs.len();
        self.jobs.retain(|job| job.cpus <= cpus);
        if self.jobs.len() < before {
            *self.notes.skipped.entry(Skip::TooWide).or_default() += before - self.jobs.len();
        }
    }

    fn from_lines(lines: &mut Lines) -> Result<Self, Fault> {
        let mut collector = Collector::default();
        while let Some(line) = lines.peek()? {
            if swf::is_comment(line) {
                swf::read_header(line, &mut collector);
            } else if pbs::is_record(line) {
                return pbs::read(lines, collector);
            } else if gridengine::is_record(line) {
                return gridengine::read(lines, collector);
            } else if let Some(layout) = sacct::Layout::of(line)? {
                return sacct::read(lines, &layout, collector);
            } else if swf::is_record(line) {
                return swf::read(lines, collector);
            } else if !fields::is_title(line) {
                return Err(Fault::UnknownFormat);
            }
            lines.next()?;
        }
        Err(Fault::NoJobs)
    }
}
