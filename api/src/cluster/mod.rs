//! The vocabulary of one cluster under the built-in scheduler: what its operators ask, and what they are told.

#[cfg(feature = "client")]
mod client;
pub mod profile;
pub mod recording;

use std::net::IpAddr;

use serde::{Deserialize, Serialize};
use strum::Display;

use self::profile::Profile;
use crate::Timestamp;
use crate::id::JobId;
use crate::name::{NodeName, UserName, VoName};
use crate::summary::Hardware;

/// Bytes kept of each output stream of an `exec`, on each node.
pub const EXEC_OUTPUT_BYTES: usize = 256 << 10;
/// The longest time-out of an `exec`.
pub const EXEC_TIMEOUT_S: u32 = 86_400;

/// What an agent says of its machine.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Machine {
    /// Its `speed` is the benchmark's score.
    pub hardware: Hardware,
    /// Machines of one class share their execution history.
    pub class: String,
    /// Where the other nodes reach it.
    pub address: IpAddr,
    pub allows_exec: bool,
}

/// How busy a machine is, whoever's work that is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NodeLoad {
    /// The share of its processors' time that was in use.
    pub cpu_busy: f64,
    /// The share of a CPU that a new process would get.
    pub cpu_available: f64,
    pub memory_used_mb: u64,
    pub network_bytes_per_s: f64,
}

/// Whether a node takes jobs, and if not, why.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum NodeState {
    /// It has a token, and its agent has never called.
    New,
    Up,
    /// An operator has closed it to new jobs.
    Drained,
    /// Its agent calls, but cannot run jobs.
    Unfit,
    /// Its agent has stopped calling. Its jobs are waited for.
    Silent,
    /// It has been silent for so long that its jobs are given up.
    Lost,
}

/// The answer to `GET /v1/cluster`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ClusterStatus {
    pub nodes: Vec<NodeStatus>,
    pub jobs: Vec<JobStatus>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NodeStatus {
    pub name: NodeName,
    pub state: NodeState,
    /// Why it is drained or unfit.
    pub reason: Option<String>,
    pub machine: Option<Machine>,
    /// Left out while it is silent.
    pub load: Option<NodeLoad>,
    pub used_cpus: u32,
    pub jobs: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobStatus {
    pub id: JobId,
    pub vo: VoName,
    /// Empty while it waits.
    pub nodes: Vec<NodeName>,
    /// On each node.
    pub cpus: u32,
    pub started_at: Option<Timestamp>,
}

/// Whom a token of the cluster stands for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
pub enum Holder {
    #[strum(to_string = "node {0}")]
    Node(NodeName),
    #[strum(to_string = "operator {0}")]
    Operator(UserName),
}

/// A change that an operator makes: the body of `POST /v1/cluster/changes`. Each is audited.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "snake_case", deny_unknown_fields)]
pub enum Change {
    /// Issues a token, in place of any that the holder had.
    Add {
        holder: Holder,
        expires_in_s: Option<u32>,
    },
    /// Revokes the holder's token. A node's jobs are lost.
    Remove {
        holder: Holder,
    },
    Drain {
        nodes: Vec<NodeName>,
        reason: String,
    },
    Resume {
        nodes: Vec<NodeName>,
    },
    Kill {
        job: JobId,
    },
    /// Keeps a profile for the jobs of an app, or forgets it.
    Profile {
        app: String,
        profile: Option<Profile>,
    },
}

/// The answer to a [`Change`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Changed {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
}

/// One line of the audit log.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AuditEntry {
    pub at: Timestamp,
    pub operator: UserName,
    pub action: String,
}

/// The body of `POST /v1/cluster/exec`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Exec {
    /// All, if empty.
    pub nodes: Vec<NodeName>,
    pub command: Vec<String>,
    pub timeout_s: u32,
}

/// One node's part of an answer.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FromNode<T> {
    pub node: NodeName,
    #[serde(flatten)]
    pub answer: T,
}

/// What a command did on one node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ExecOutcome {
    /// 128 and the signal's number, if a signal ended it.
    pub exit_code: Option<i32>,
    /// Why there is no exit code.
    pub error: Option<String>,
    pub stdout: String,
    pub stderr: String,
}

/// The answer to `GET /v1/cluster/processes`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Processes {
    pub processes: Vec<FromNode<JobProcess>>,
    /// The nodes that have jobs and did not answer.
    pub unanswered: Vec<NodeName>,
}

/// One process of a job.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobProcess {
    pub job: JobId,
    pub pid: i32,
    pub cpu_s: f64,
    pub memory_mb: u64,
    /// The CPUs that it may run on.
    pub affinity: Vec<usize>,
    pub command: String,
}

/// The answer to `POST /v1/cluster/calibrate`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Calibration {
    pub links: Vec<MeasuredLink>,
    /// The pairs that could not be measured, each with its cause.
    pub failures: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MeasuredLink {
    pub nodes: [NodeName; 2],
    /// One way.
    pub latency_s: f32,
    pub seconds_per_byte: f32,
}

/// The body of `POST /v1/cluster/map`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MapRequest {
    pub profile: Profile,
    /// The node of each rank, to predict that mapping. If empty, the quickest is searched for.
    pub mapping: Vec<NodeName>,
    /// The nodes to search among: all that are up, if empty.
    pub nodes: Vec<NodeName>,
    /// Exactly this many processes go to each node that is used.
    pub per_node: Option<u32>,
    pub seed: u64,
}

/// A mapping and its predicted run time.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mapping {
    /// By rank.
    pub ranks: Vec<Seat>,
    pub predicted_s: f64,
    /// The mean prediction for random mappings, after a search.
    pub random_s: Option<f64>,
}

/// Where one process runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Seat {
    pub node: NodeName,
    pub address: IpAddr,
}
