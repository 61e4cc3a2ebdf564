//! What a ticket and an exit record hold.

use gridmoot_api::Timestamp;
use gridmoot_api::ending::{Ending, Usage};
use gridmoot_api::name::{SiteName, VoName};
use gridmoot_api::spec::JobSpec;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::staging::Permits;

/// Characters kept of a message that came from a job's account.
const MESSAGE_CHARS: usize = 1_000;

/// All that a runner needs to run one attempt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ticket {
    /// A secret that the runner wipes from the disk before the job starts, and repeats in the exit record.
    pub seal: Uuid,
    pub site: SiteName,
    pub vo: VoName,
    /// The operator's shell commands that set up the job's environment.
    pub prologue: Option<String>,
    pub permits: Permits,
    pub spec: JobSpec,
}

/// How an attempt ended, written once its last process is gone and its logs are complete.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ExitRecord {
    pub seal: Uuid,
    pub started_at: Timestamp,
    pub ended_at: Timestamp,
    pub ending: Ending,
    pub usage: Usage,
    /// It printed nothing, so there are no logs to look for.
    pub is_silent: bool,
}

impl ExitRecord {
    /// The record, if a runner could have written it, with every value made fit to store and show.
    pub(super) fn checked(mut self, seal: Uuid) -> Option<Self> {
        match &mut self.ending {
            Ending::Unschedulable { .. } | Ending::DependencyFailed { .. } => return None,
            Ending::StartFailed { message } | Ending::StagingFailed { message } | Ending::Lost { message } => {
                *message = printable(message);
            }
            _ => {}
        }
        let longest = f64::from(gridmoot_api::limits::WALLTIME_S);
        self.usage.wall_s = self.usage.wall_s.clamp(0.0, longest);
        self.usage.cpu_s = self.usage.cpu_s.clamp(0.0, longest * f64::from(gridmoot_api::limits::UNITS_PER_NODE));
        self.usage.max_memory_mb = self.usage.max_memory_mb.min(gridmoot_api::limits::MEGABYTES_PER_NODE);
        self.usage.staging_s = self.usage.staging_s.clamp(0.0, longest);
        self.usage.staged_bytes = self.usage.staged_bytes.min(1 << 60);
        self.usage.sent_bytes = self.usage.sent_bytes.min(self.usage.staged_bytes);
        (self.seal == seal).then_some(self)
    }
}

/// One short line without control characters.
pub(super) fn printable(text: &str) -> String {
    text.trim().chars().take(MESSAGE_CHARS).map(|letter| if letter.is_control() { ' ' } else { letter }).collect()
}
