//! What all batch systems share: running their commands, the batch script, and turning a survey into a snapshot.
//! Each system adds a [`Dialect`], which only translates and parses.

mod amnesia;
mod commands;
#[cfg(test)]
mod fuzz;
mod gridengine;
mod htcondor;
mod pbs;
mod slurm;
mod survey;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use async_trait::async_trait;
use gridmoot_api::name::VoName;
use gridmoot_api::sync::Refusal;
use gridmoot_node::spool::{Part, Workplace};
use strum::VariantArray;

use self::commands::{Call, Commands};
use self::survey::{Limits, Survey};
use super::{BatchJob, Listed, LocalScheduler, Pace, SchedulerError, SchedulerKind, Snapshot};
use crate::config::{BatchConfig, Config, VoConfig};
use crate::ground::Ground;

/// Added to the walltime that the batch system is told, so that the runner stops the job first and can say why.
const WALLTIME_MARGIN_S: u32 = 15;

/// One batch system's commands and output.
#[async_trait]
trait Dialect: Send + Sync {
    fn profile(&self) -> &'static Profile;

    /// The call that submits a job, or what the batch system cannot express.
    fn submission(&self, request: &Submission) -> Result<Call, String>;

    /// Reads what a submission that succeeded has printed.
    fn submitted(&self, _output: &str) -> Result<(), SchedulerError> {
        Ok(())
    }

    fn removal(&self, job: &Listed) -> Call;

    /// Every queue, node and job.
    async fn survey(&self, commands: &Commands) -> Result<Survey, SchedulerError>;
}

/// The fixed facts of a batch system.
struct Profile {
    programs: &'static [&'static str],
    /// The broker's variables that the programs need. The first, if set, shows that the system is in use.
    variables: &'static [&'static str],
    /// Any of these shows the same.
    configuration: &'static [&'static str],
    /// Phrases in a failed submission's message that settle that the job was not taken, and why.
    refusals: &'static [(&'static str, Refusal)],
}

/// A job, ready to be put into a batch system's words.
struct Submission<'a> {
    job: &'a BatchJob,
    vo: &'a VoConfig,
    walltime_s: u32,
    /// The runner and its arguments. No character in them needs quoting.
    runner: [String; 4],
    /// Where the batch system's own output goes.
    notes: String,
}

impl Submission<'_> {
    fn script(&self) -> String {
        format!("#!/bin/sh\nexec {} 2>>{}\n", self.runner.join(" "), self.notes)
    }
}

pub struct BatchDialect(Box<dyn Dialect>);

pub fn dialect(kind: SchedulerKind, config: &BatchConfig) -> Option<BatchDialect> {
    Some(BatchDialect(match kind {
        SchedulerKind::Builtin => return None,
        SchedulerKind::Slurm => Box::new(slurm::Slurm::default()),
        SchedulerKind::HtCondor => Box::new(htcondor::HtCondor),
        SchedulerKind::GridEngine => {
            Box::new(gridengine::GridEngine { parallel_environment: config.parallel_environment.clone() })
        }
        SchedulerKind::Pbs => Box::new(pbs::Pbs),
    }))
}

/// The batch system that this machine is set up for, even if it is down. Failing that, one that answers.
pub async fn detect(config: &Config) -> Result<Option<SchedulerKind>> {
    let installed = SchedulerKind::VARIANTS.iter().filter_map(|&kind| {
        let BatchDialect(dialect) = dialect(kind, &config.batch)?;
        let commands = Commands::find(dialect.profile(), config.batch.timeout.min(Duration::from_secs(5))).ok()?;
        Some((kind, dialect, commands))
    });
    let installed: Vec<_> = installed.collect();
    let by_variable = |profile: &Profile| std::env::var_os(profile.variables[0]).is_some();
    let by_file = |profile: &Profile| profile.configuration.iter().any(|path| std::path::Path::new(path).exists());
    for is_in_use in [by_variable, by_file] {
        let in_use = installed.iter().filter(|(_, dialect, _)| is_in_use(dialect.profile()));
        match in_use.map(|&(kind, ..)| kind).collect::<Vec<_>>()[..] {
            [] => {}
            [kind] => return Ok(Some(kind)),
            [first, second, ..] => {
                bail!("this machine is set up for both {first} and {second}: choose with --scheduler")
            }
        }
    }
    for (kind, dialect, commands) in installed {
        if dialect.survey(&commands).await.is_ok() {
            return Ok(Some(kind));
        }
    }
    Ok(None)
}

/// An unmodified batch system, driven through its commands.
pub struct BatchSystem {
    dialect: Box<dyn Dialect>,
    commands: Commands,
    config: BatchConfig,
    vos: BTreeMap<VoName, (VoConfig, Arc<Workplace>)>,
    runner: PathBuf,
    limits: Limits,
}

impl BatchSystem {
    pub fn new(BatchDialect(dialect): BatchDialect, config: &Config, ground: &Ground) -> Result<Self> {
        let vos =
            ground.workplaces.iter().map(|(vo, workplace)| (vo.clone(), (config.vos[vo].clone(), workplace.clone())));
        Ok(Self {
            commands: Commands::find(dialect.profile(), config.batch.timeout)?,
            dialect,
            config: config.batch.clone(),
            vos: vos.collect(),
            runner: ground.install_runner()?,
            limits: Limits::default(),
        })
    }
}

#[async_trait]
impl LocalScheduler for BatchSystem {
    async fn submit(&self, job: &BatchJob) -> Result<(), SchedulerError> {
        let text = |path: &std::path::Path| path.display().to_string();
        let spool = &job.workplace.spool;
        let walltime_s = job.resources.walltime_s.saturating_add(WALLTIME_MARGIN_S);
        let submission = Submission {
            job,
            vo: &self.vos[&job.vo].0,
            walltime_s: walltime_s.min(self.limits.walltime_s(&job.cluster)),
            runner: [text(&self.runner), "runner".into(), text(spool.root()), job.attempt.to_string()],
            notes: text(&spool.file(job.attempt, Part::Notes)),
        };
        let call = self.dialect.submission(&submission);
        let call = call.map_err(|message| SchedulerError::Refused { cause: Refusal::Unfit, message })?;
        let output = self.commands.run_as(&job.workplace.account, call).await;
        output.and_then(|output| self.dialect.submitted(&output)).map_err(|error| {
            let message = error.to_string();
            match self.dialect.profile().refusals.iter().find(|(phrase, _)| message.contains(phrase)) {
                Some(&(_, cause)) => SchedulerError::Refused { cause, message },
                None => error,
            }
        })
    }

    async fn cancel(&self, job: &Listed) -> Result<(), SchedulerError> {
        self.commands.run_as(&job.workplace.account, self.dialect.removal(job)).await.map(drop)
    }

    async fn snapshot(&self) -> Result<Snapshot, SchedulerError> {
        let snapshot = self.dialect.survey(&self.commands).await?.into_snapshot(&self.config.queues, &self.vos)?;
        self.limits.learn(&snapshot.clusters);
        Ok(snapshot)
    }

    fn pace(&self) -> Pace {
        Pace { poll: self.config.poll, rest: self.config.poll / 4, file_lag: self.config.file_lag }
    }
}
