//! Answers what operators ask of this node.

use std::sync::Arc;

use gridmoot_api::cluster::JobProcess;
use gridmoot_api::id::AttemptId;
use nix::unistd::Pid;
use procfs::process::Process;
use uuid::Uuid;

use super::protocol::{Answer, Task};
use super::{Shared, exec, probe};
use crate::{affinity, processes};

/// Characters shown of a command line.
const COMMAND_CHARS: usize = 200;
/// Processes listed for one node.
const MOST_PROCESSES: usize = 5_000;

pub async fn answer(shared: Arc<Shared>, id: Uuid, task: Task, runs: Vec<AttemptId>) {
    let answer = match task {
        Task::Exec { .. } if !shared.machine.allows_exec => Err(anyhow::anyhow!("it was started without --allow-exec")),
        Task::Exec { command, timeout_s } => exec::run(&command, timeout_s).await.map(Answer::Exec),
        Task::Processes => {
            let trees =
                runs.into_iter().filter_map(|run| Some((run, processes::descendants(shared.executor.runner(run)?))));
            let all = trees.flat_map(|(run, tree)| tree.into_iter().filter_map(move |pid| describe(run, pid)));
            Ok(Answer::Processes(all.take(MOST_PROCESSES).collect()))
        }
        Task::Listen { key } => probe::listen(shared.machine.address, key).await.map(Answer::Listening),
        Task::Probe { address, key } => probe::measure(address, key).await,
    };
    let answer = answer.unwrap_or_else(|error| Answer::Failed(format!("{error:#}")));
    if let Err(error) = shared.uplink.post::<()>(&["answers", &id.to_string()], &answer).await {
        tracing::debug!("an answer came too late: {error:#}");
    }
}

fn describe(run: AttemptId, pid: Pid) -> Option<JobProcess> {
    let process = Process::new(pid.as_raw()).ok()?;
    let stat = process.stat().ok()?;
    Some(JobProcess {
        job: run.job,
        pid: stat.pid,
        cpu_s: (stat.utime + stat.stime) as f64 / procfs::ticks_per_second() as f64,
        memory_mb: processes::resident_mb(&[pid]),
        affinity: affinity::cpus_of(pid),
        command: process.cmdline().ok()?.join(" ").chars().take(COMMAND_CHARS).collect(),
    })
}
