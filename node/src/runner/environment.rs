//! A job's environment: the runner's own clean one with what the batch system added, then the prologue's changes,
//! then the job's, and last the GPUs that it was given.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::Context;
use gridmoot_api::id::AttemptId;
use tokio::runtime::Runtime;

use crate::account::CLEAN_PATH;
use crate::spool::{Part, Spool, Ticket};

pub type Environment = BTreeMap<OsString, OsString>;

const PROLOGUE_TIMEOUT: Duration = Duration::from_secs(300);
/// Runs its first argument with all output on standard error, then prints the environment that is left.
const PROLOGUE_SHELL: &str = r#"set -e; eval "$1" >&2; exec /usr/bin/env -0"#;

pub fn build(
    runtime: &Runtime,
    ticket: &Ticket,
    spool: &Spool,
    attempt: AttemptId,
    folder: &Path,
) -> anyhow::Result<Environment> {
    let mut environment: Environment = std::env::vars_os().collect();
    let resources = ticket.spec.resources;
    let ours: [(&str, OsString); 11] = [
        ("PATH", CLEAN_PATH.into()),
        ("LANG", "C.UTF-8".into()),
        ("HOME", folder.into()),
        ("PWD", folder.into()),
        ("OMP_NUM_THREADS", resources.cpus.to_string().into()),
        ("GRIDMOOT_JOB_ID", attempt.job.to_string().into()),
        ("GRIDMOOT_ATTEMPT", attempt.number.to_string().into()),
        ("GRIDMOOT_SITE", ticket.site.as_str().into()),
        ("GRIDMOOT_VO", ticket.vo.as_str().into()),
        ("GRIDMOOT_CPUS", resources.cpus.to_string().into()),
        ("GRIDMOOT_PROGRESS", spool.file(attempt, Part::Progress).into()),
    ];
    environment.extend(ours.map(|(name, value)| (name.into(), value)));
    if let Some(prologue) = &ticket.prologue {
        environment = runtime.block_on(after_prologue(prologue, &environment))?;
    }
    environment.extend(ticket.spec.env.iter().map(|(name, value)| (name.into(), value.into())));
    environment
        .extend(crate::gpus::variables(spool, attempt).into_iter().map(|(name, value)| (name.into(), value.into())));
    Ok(environment)
}

async fn after_prologue(prologue: &str, before: &Environment) -> anyhow::Result<Environment> {
    let mut shell = tokio::process::Command::new("/bin/bash");
    shell.args(["--norc", "-c", PROLOGUE_SHELL, "prologue", prologue]).env_clear().envs(before);
    let output = tokio::time::timeout(PROLOGUE_TIMEOUT, shell.stdin(Stdio::null()).kill_on_drop(true).output());
    let output = output.await.context("the prologue did not finish in time")?.context("cannot run /bin/bash")?;
    anyhow::ensure!(
        output.status.success() && !output.stdout.is_empty(),
        "the prologue stopped early ({}): {}",
        output.status,
        String::from_utf8_lossy(&output.stderr).trim()
    );
    let variables = output.stdout.split(|&byte| byte == 0).filter_map(|entry| {
        let (name, value) = entry.split_at(entry.iter().position(|&byte| byte == b'=')?);
        Some((OsStr::from_bytes(name).into(), OsStr::from_bytes(&value[1..]).into()))
    });
    Ok(variables.collect())
}
