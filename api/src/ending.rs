//! The ways in which a job, or one attempt to run it, comes to an end.

use serde::{Deserialize, Serialize};
use strum::{EnumDiscriminants, EnumString, IntoStaticStr};
use utoipa::ToSchema;

use crate::job::JobState;
use crate::spec::is_default;

/// How it ended. The text form is the message shown to the job's owner.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, EnumDiscriminants, strum::Display)]
#[serde(tag = "reason", rename_all = "snake_case")]
#[strum_discriminants(
    name(Reason),
    doc = "The kind of an ending, without its details.",
    derive(Hash, Serialize, Deserialize, ToSchema, EnumString, IntoStaticStr),
    serde(rename_all = "snake_case"),
    strum(serialize_all = "snake_case")
)]
pub enum Ending {
    /// The command exited by itself.
    #[strum(to_string = "exited with code {code}")]
    Exited { code: i32 },
    /// A signal that Gridmoot did not send ended the command.
    #[strum(to_string = "killed by signal {signal}")]
    Signal { signal: i32 },
    /// It ran for the whole of its walltime.
    #[strum(to_string = "stopped at its walltime limit")]
    Walltime,
    /// It used more memory than it asked for.
    #[strum(to_string = "stopped for using more memory than it asked for")]
    OutOfMemory,
    /// It wrote more than the limit to standard output or standard error.
    #[strum(to_string = "stopped for printing more than the log limit")]
    LogLimit,
    /// Its owner or an admin cancelled it.
    #[strum(to_string = "cancelled")]
    Cancelled,
    /// The command could not be started, as when the program is missing.
    #[strum(to_string = "could not start: {message}")]
    StartFailed { message: String },
    /// An input could not be fetched, or an output could not be delivered.
    #[strum(to_string = "could not move its files: {message}")]
    StagingFailed { message: String },
    /// The site failed, not the job: a node died, or the attempt vanished after it had started.
    #[strum(to_string = "lost: {message}")]
    Lost { message: String },
    /// No site would take it.
    #[strum(to_string = "no site can run it: {message}")]
    Unschedulable { message: String },
    /// A job that it waited for did not succeed.
    #[strum(to_string = "cancelled because {task} did not succeed")]
    DependencyFailed { task: String },
    /// It is an array, and not all of its elements succeeded.
    #[strum(to_string = "{failed} of its {of} elements failed")]
    ElementsFailed { failed: u32, of: u32 },
}

impl Ending {
    pub const SUCCESS: Self = Self::Exited { code: 0 };

    /// The final state of a job that ended this way.
    pub fn state(&self) -> JobState {
        match self {
            Self::Exited { code: 0 } => JobState::Succeeded,
            Self::Cancelled | Self::DependencyFailed { .. } => JobState::Cancelled,
            _ => JobState::Failed,
        }
    }

    pub fn exit_code(&self) -> Option<i32> {
        match self {
            Self::Exited { code } => Some(*code),
            _ => None,
        }
    }

    pub fn signal(&self) -> Option<i32> {
        match self {
            Self::Signal { signal } => Some(*signal),
            _ => None,
        }
    }
}

/// What an attempt consumed, as its runner measured it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Usage {
    /// From the command's start to its end.
    pub wall_s: f64,
    /// User and system time of the whole process tree.
    pub cpu_s: f64,
    pub max_memory_mb: u64,
    /// Bytes of inputs and outputs that were moved. Those found in the site's cache do not count.
    #[serde(default, skip_serializing_if = "is_default")]
    pub staged_bytes: u64,
    /// The part of those that was outputs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sent_bytes: u64,
    /// The time that moving them all took.
    #[serde(default, skip_serializing_if = "is_default")]
    pub staging_s: f64,
}

impl Usage {
    /// Counts outputs that were moved.
    pub fn add_sent(&mut self, bytes: u64) {
        self.staged_bytes = self.staged_bytes.saturating_add(bytes);
        self.sent_bytes = self.sent_bytes.saturating_add(bytes);
    }

    pub fn fetched_bytes(&self) -> u64 {
        self.staged_bytes.saturating_sub(self.sent_bytes)
    }

    /// Counts another command of the same attempt. Memory is for one node and one moment, as it is asked for.
    pub fn with_processes_of(self, other: Self) -> Self {
        Self { cpu_s: self.cpu_s + other.cpu_s, max_memory_mb: self.max_memory_mb.max(other.max_memory_mb), ..self }
    }
}
