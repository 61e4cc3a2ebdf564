//! `LocalScheduler`: the API between the grid and a cluster. `docs/batch-systems.md` says how to add one.

mod batch;
pub(crate) mod builtin;
pub(crate) mod driver;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use gridmoot_api::Seconds;
use gridmoot_api::ending::Ending;
use gridmoot_api::id::AttemptId;
use gridmoot_api::name::VoName;
use gridmoot_api::spec::Resources;
use gridmoot_api::summary::Cluster;
use gridmoot_api::sync::Refusal;
use gridmoot_node::spool::{Headway, Workplace};
use serde::Deserialize;
use strum::{Display, EnumString, VariantArray};

use crate::config::Config;
use crate::ground::Ground;

/// A scheduler, by the name that operators type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Display, EnumString, VariantArray)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum SchedulerKind {
    Builtin,
    Slurm,
    HtCondor,
    GridEngine,
    Pbs,
}

/// Starts job runners on a cluster's nodes. The broker makes one call at a time.
///
/// A scheduler may forget a job, or run it twice: the attempt's ticket keeps the guarantees.
#[async_trait]
pub trait LocalScheduler: Send + Sync {
    /// Queues a runner for the attempt, under the attempt's tag.
    async fn submit(&self, job: &BatchJob) -> Result<(), SchedulerError>;

    /// Removes a job that a snapshot has listed, whether it waits or runs.
    async fn cancel(&self, job: &Listed) -> Result<(), SchedulerError>;

    /// The nodes and all work on them, by a number of queries that does not grow with either. It is also how jobs
    /// are found by tag, so it must fail rather than leave one out.
    async fn snapshot(&self) -> Result<Snapshot, SchedulerError>;

    /// Resolves when a new snapshot would tell something that start markers and exit records do not.
    async fn changed(&self) {
        std::future::pending().await
    }

    /// Names the attempts that were submitted before the broker restarted, for a scheduler that has no memory.
    async fn resume(&self, _jobs: Vec<BatchJob>) {}

    /// Passes on a running job's report, for a scheduler that can act on it.
    fn hear(&self, _attempt: AttemptId, _headway: Headway) {}

    fn pace(&self) -> Pace;
}

/// How hard a scheduler may be pressed.
#[derive(Clone, Copy, Debug)]
pub struct Pace {
    /// Between routine snapshots.
    pub poll: Duration,
    /// The least time between any two snapshots.
    pub rest: Duration,
    /// How long after a job has left the scheduler its exit record may still appear.
    pub file_lag: Duration,
}

/// All that a scheduler learns of an attempt. None of it is text from the job's owner.
#[derive(Clone, Debug)]
pub struct BatchJob {
    pub attempt: AttemptId,
    pub vo: VoName,
    pub workplace: Arc<Workplace>,
    pub cluster: Arc<str>,
    pub resources: Resources,
    /// Those of the job's required features that the scheduler itself reported.
    pub features: Vec<String>,
    pub predicted_run_s: Option<Seconds>,
}

/// A scheduler's state at one moment.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub clusters: Vec<Cluster>,
    /// The jobs of the site's accounts that bear a tag.
    pub tagged: HashMap<AttemptId, Listed>,
}

/// A tagged job, as the scheduler lists it.
#[derive(Clone, Debug)]
pub struct Listed {
    pub attempt: AttemptId,
    /// The scheduler's own name for it.
    pub id: String,
    pub workplace: Arc<Workplace>,
    pub standing: Standing,
}

/// Where a job stands with the scheduler.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Standing {
    /// Waiting, running, or in a state that is to be waited out.
    Active,
    /// It will not run unless someone steps in.
    Stuck { reason: String },
    /// It is over. The ending stands in for a missing exit record.
    Finished(Ending),
}

/// Why a call to a scheduler failed.
#[derive(Debug, thiserror::Error)]
pub enum SchedulerError {
    /// The scheduler has not taken the job, and would not if asked again now.
    #[error("{message}")]
    Refused { cause: Refusal, message: String },
    /// The call failed or timed out, and may have taken effect.
    #[error("{0}")]
    Unclear(String),
}

/// The configured scheduler, or else the one that this machine uses.
pub(crate) async fn choose(config: &Config) -> Result<SchedulerKind> {
    if config.cluster.is_some() {
        let is_builtin = config.scheduler.is_none_or(|kind| kind == SchedulerKind::Builtin);
        anyhow::ensure!(is_builtin, "node agents join the built-in scheduler, and no other");
        let offers_itself = config.builtin.cpus.is_some() || config.builtin.memory.is_some();
        anyhow::ensure!(!offers_itself, "with node agents, CPUs and memory are offered by `gridmoot node`, not here");
        return Ok(SchedulerKind::Builtin);
    }
    Ok(match config.scheduler {
        Some(kind) => kind,
        None => batch::detect(config).await?.unwrap_or(SchedulerKind::Builtin),
    })
}

pub(crate) fn build(kind: SchedulerKind, config: &Config, ground: &Ground) -> Result<Arc<dyn LocalScheduler>> {
    let sets_qos = config.vos.values().any(|vo| vo.qos.is_some());
    anyhow::ensure!(!sets_qos || kind == SchedulerKind::Slurm, "only Slurm has `qos`: with {kind}, use `flags`");
    Ok(match batch::dialect(kind, &config.batch) {
        Some(dialect) => Arc::new(batch::BatchSystem::new(dialect, config, ground)?),
        None => Arc::new(builtin::Builtin::new(&config.builtin)?),
    })
}
