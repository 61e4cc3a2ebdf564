//! A job as the meta-broker reports it.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr, VariantArray};
use utoipa::{IntoParams, ToSchema};

use crate::Timestamp;
use crate::ending::{Reason, Usage};
use crate::explain::Placement;
use crate::id::JobId;
use crate::name::{SiteName, UserName, VoName};
use crate::spec::JobSpec;
use crate::tally::Tally;

/// Where a job is on its path.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    ToSchema,
    Display,
    EnumString,
    IntoStaticStr,
    VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum JobState {
    /// For other jobs.
    Waiting,
    /// In the meta-broker's pool.
    Pending,
    /// At a site, not started.
    Queued,
    Running,
    Succeeded,
    Failed,
    Cancelled,
}

impl JobState {
    pub fn is_final(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed | Self::Cancelled)
    }
}

/// A job's description, and what has become of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Job {
    pub id: JobId,
    pub state: JobState,
    pub vo: VoName,
    pub user: UserName,
    /// The site that has it, or where it ended.
    pub site: Option<SiteName>,
    /// Set if the command exited by itself.
    pub exit_code: Option<i32>,
    /// Set if a signal ended the command.
    pub signal: Option<i32>,
    /// How it ended.
    pub reason: Option<Reason>,
    /// How it ended, in plain words.
    pub message: Option<String>,
    /// Its site has been told to stop it, or has done so.
    pub cancel_requested: bool,
    /// How many times it has been offered to a site.
    pub attempts: u32,
    #[schema(value_type = String, format = DateTime)]
    pub submitted_at: Timestamp,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub started_at: Option<Timestamp>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub ended_at: Option<Timestamp>,
    pub usage: Option<Usage>,
    /// If it is an array, its elements by state.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub elements: Option<Tally>,
    #[serde(flatten)]
    pub spec: JobSpec,
}

/// Which jobs to list. They come newest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct JobFilter {
    /// One state, or several with commas between them.
    pub state: Option<String>,
    pub site: Option<SiteName>,
    pub user: Option<UserName>,
    /// For admins; a member sees only their own VO.
    pub vo: Option<VoName>,
    /// Jobs whose name starts with this.
    pub name: Option<String>,
    /// At most this many, up to 1000. The default is 100.
    pub limit: Option<u32>,
    /// The `next_cursor` of the page before.
    pub cursor: Option<String>,
}

/// One page of a list of jobs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct JobPage {
    pub jobs: Vec<Job>,
    /// Null on the last page.
    pub next_cursor: Option<String>,
}

/// Lets a request for a job wait for the job's end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct JobWait {
    /// Answer when the job has ended, or after this many seconds (at most 60).
    pub wait_s: Option<u32>,
}

/// One offer of a job to a site, and what came of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Attempt {
    pub number: u32,
    pub site: SiteName,
    /// Why that site was chosen.
    pub placement: Placement,
    /// The run time that the meta-broker expected.
    pub predicted_run_s: Option<i64>,
    #[schema(value_type = String, format = DateTime)]
    pub offered_at: Timestamp,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub started_at: Option<Timestamp>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub closed_at: Option<Timestamp>,
    /// Why it closed, in plain words.
    pub outcome: Option<String>,
}

/// A job's attempts, oldest first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct AttemptList {
    pub attempts: Vec<Attempt>,
}

/// One of the two logs of a job.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    ToSchema,
    Display,
    EnumString,
    IntoStaticStr,
    VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum LogStream {
    Stdout,
    Stderr,
}

/// Which part of a log to send.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct LogRange {
    /// Skip this many bytes.
    #[param(required = false)]
    pub offset: u64,
    /// Keep sending until the job has ended.
    #[param(required = false)]
    pub follow: bool,
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_client_reads_a_job_that_has_fields_newer_than_itself() {
        let job: Job = serde_json::from_value(json!({
            "id": JobId::from_number(1), "state": "pending", "vo": "demo", "user": "ada", "attempts": 0,
            "cancel_requested": false, "submitted_at": "2027-01-01T00:00:00Z", "command": ["true"], "novel": 1,
        }))
        .unwrap();
        assert_eq!(job.spec.command, ["true"]);
    }
}
