//! Workflows: graphs of jobs, as their owners describe them and as the meta-broker reports them.

mod graph;
mod spec;

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr, VariantArray};
use utoipa::{IntoParams, ToSchema};
use uuid::Uuid;

pub use self::graph::{Cycle, Graph};
pub use self::spec::WorkflowSpec;
use crate::Timestamp;
use crate::id::{JobId, NotAnId};
use crate::job::JobState;
use crate::name::{SiteName, UserName, VoName};
use crate::tally::Tally;

/// Identifies a workflow. Ids are version 7 UUIDs, so they sort by submission.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
#[serde(transparent)]
pub struct WorkflowId(pub Uuid);

impl From<WorkflowId> for JobId {
    /// For tables that hold both, as no job has a workflow's id.
    fn from(id: WorkflowId) -> Self {
        Self(id.0)
    }
}

impl fmt::Display for WorkflowId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for WorkflowId {
    type Err = NotAnId;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().map(Self).map_err(|_| NotAnId)
    }
}

/// How a workflow orders its ready tasks and chooses their sites.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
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
pub enum WorkflowPolicy {
    Greedy,
    Heft,
    Dls,
    #[default]
    Reliable,
}

/// A workflow without its tasks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct WorkflowHead {
    pub id: WorkflowId,
    pub name: Option<String>,
    /// `pending` until a task starts, then `running` until all have ended.
    pub state: JobState,
    pub vo: VoName,
    pub user: UserName,
    pub policy: WorkflowPolicy,
    pub cancel_requested: bool,
    /// Its tasks by state.
    pub counts: Tally,
    #[schema(value_type = String, format = DateTime)]
    pub submitted_at: Timestamp,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub ended_at: Option<Timestamp>,
}

/// A workflow, and what has become of each task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Workflow {
    #[serde(flatten)]
    pub head: WorkflowHead,
    /// Null once it has ended, and while no site can take one of its tasks.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub expected_finish: Option<Timestamp>,
    /// The chain of tasks that ends last, or is expected to.
    #[schema(required = false)]
    pub critical_path: Vec<String>,
    /// Under `brief`, this and `critical_path` are left out.
    #[schema(required = false)]
    pub tasks: BTreeMap<String, Task>,
}

/// One task of a workflow.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Task {
    /// Its job. Resuming a workflow gives a new one to each task that has not succeeded.
    pub id: JobId,
    pub state: JobState,
    /// The tasks that it waits for, those whose outputs it reads included.
    pub after: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub site: Option<SiteName>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub started_at: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub ended_at: Option<Timestamp>,
    /// How it ended, in plain words.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// If it is an array, its elements by state.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub elements: Option<Tally>,
}

/// How to answer a request for one workflow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct WorkflowQuery {
    /// Answer when it has ended, or after this many seconds (at most 60).
    pub wait_s: Option<u32>,
    /// Leave out `tasks`, `critical_path` and `expected_finish`, whose cost grows with the graph.
    pub brief: Option<bool>,
}

/// Which workflows to list. They come newest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct WorkflowFilter {
    pub state: Option<JobState>,
    pub user: Option<UserName>,
    /// At most this many, up to 1000. The default is 100.
    pub limit: Option<u32>,
    /// The `next_cursor` of the page before.
    pub cursor: Option<WorkflowId>,
}

/// One page of a list of workflows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct WorkflowPage {
    pub workflows: Vec<WorkflowHead>,
    /// Null on the last page.
    pub next_cursor: Option<WorkflowId>,
}
