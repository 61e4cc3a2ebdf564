//! What an agent and its site broker say to each other. The agent makes every call, and may repeat any of them.
//!
//! A heartbeat brings down the whole list of the node's work. Each run's ticket, logs and end have calls of their own.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use gridmoot_api::cluster::{ExecOutcome, JobProcess, Machine, NodeLoad, Seat};
use gridmoot_api::ending::Ending;
use gridmoot_api::id::AttemptId;
use gridmoot_api::name::{NodeName, VoName};
use gridmoot_api::sync::LogChunk;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::spool::{ExitRecord, Ticket};

/// The longest that the broker holds a call for which it has no news.
pub const HOLD: Duration = Duration::from_secs(2);
/// Log bytes in one call.
pub const CHUNK_BYTES: u64 = 1 << 20;
/// A launch is numbered like an attempt of its job, from here up.
pub const FIRST_LAUNCH: u32 = 1 << 31;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Heartbeat {
    /// Made once, with the agent's folder. A new one means that the node has forgotten its jobs.
    pub store: Uuid,
    pub machine: Machine,
    pub load: NodeLoad,
    /// Why it cannot run jobs.
    pub trouble: Option<String>,
    /// Whether the broker may hold the call.
    pub wait: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Orders {
    pub node: NodeName,
    /// The site's VOs, each with its account if the operator has named one.
    pub vos: BTreeMap<VoName, Option<String>>,
    /// The agent ends and removes whatever is not listed.
    pub jobs: Vec<Assignment>,
    /// Each is sent once.
    pub tasks: Vec<(Uuid, Task)>,
}

/// A job's share of the node.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Assignment {
    pub attempt: AttemptId,
    pub vo: VoName,
    pub cpus: u32,
    pub malleable: bool,
    pub gpus: u32,
    /// What the job has launched here, and the run under its own id: its command on its first node, and on another
    /// the one that makes its folder.
    pub runs: Vec<AttemptId>,
    pub stop: Option<Stop>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stop {
    Ask,
    Kill,
}

/// The right to start a run. The broker takes the attempt's ticket before it answers with this.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Claim {
    pub ticket: Ticket,
    /// For the command of a job that has several nodes.
    pub gang: Option<Gang>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Gang {
    /// One for each CPU, in the order of MPI ranks.
    pub seats: Vec<Seat>,
    /// Lets the job launch commands on its own nodes while it runs.
    pub token: String,
}

/// A run has left the node, and all of its logs are sent.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum End {
    Recorded(ExitRecord),
    Unrecorded { cause: String },
}

/// Something that an operator wants of a node.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Task {
    Exec {
        command: Vec<String>,
        timeout_s: u32,
    },
    Processes,
    /// Answer one probe that bears this key.
    Listen {
        key: Uuid,
    },
    Probe {
        address: SocketAddr,
        key: Uuid,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Answer {
    Exec(ExecOutcome),
    Processes(Vec<JobProcess>),
    Listening(SocketAddr),
    Link { latency_s: f32, seconds_per_byte: f32 },
    Failed(String),
}

/// A job's launcher repeats this call until the command has ended. Only the first starts it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Launch {
    pub number: u32,
    /// A name or an address.
    pub node: String,
    pub command: Vec<String>,
    /// The bytes of standard output and of standard error that the launcher has.
    pub offsets: [u64; 2],
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Launched {
    pub output: Vec<LogChunk>,
    /// Set once no output is left.
    pub ending: Option<Ending>,
}
