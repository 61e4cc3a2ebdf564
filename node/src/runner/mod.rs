//! The job runner: the only program that a batch system is asked to run. It takes an attempt's ticket, runs the
//! command within its limits, and writes the exit record.
//!
//! A runner adopts every orphan below it, so it has one job at a time. Under a batch system it runs one attempt.
//! Under an executor it runs one after another, which saves starting this program for each.

mod environment;
mod logs;
mod steps;
mod supervise;

use std::fs;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use anyhow::Context;
use chrono::Utc;
use gridmoot_api::ending::Ending;
use gridmoot_api::id::AttemptId;
use nix::sys::prctl;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

pub(crate) use self::environment::Environment;
use self::steps::Course;
use self::supervise::Supervisor;
use crate::account::Account;
use crate::spool::{ExitRecord, JobFolder, Part, Spool};

/// What the runners of an executor are called in the process list.
pub(crate) const PROCESS_NAME: &std::ffi::CStr = c"gm-runner";

/// Runs one attempt. How the job fared is in the exit record alone: batch systems give some exit codes a meaning.
pub fn run_one(spool: &Spool, attempt: AttemptId) -> anyhow::Result<()> {
    runtime()?.block_on(async { run(&mut Supervisor::new()?, spool, attempt, &mut None, Durability::Synced).await })
}

/// Becomes `account`, then runs each attempt named on the socket that is standard input, and answers with an empty
/// line when it is over. If the executor dies, the job in hand still runs to its end.
pub fn serve(spool: &Spool, account: Option<&str>) -> anyhow::Result<()> {
    nix::unistd::setsid()?;
    prctl::set_name(PROCESS_NAME)?;
    // When memory runs out, the kernel should kill a job and not the broker or its database.
    let _ = fs::write("/proc/self/oom_score_adj", "500");
    if let Some(name) = account {
        Account::named(name)?.assume()?;
    }
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    socket.set_nonblocking(true)?;
    runtime()?.block_on(async {
        let (mut supervisor, mut folder) = (Supervisor::new()?, None);
        let mut lines = BufReader::new(tokio::net::UnixStream::from_std(socket)?).lines();
        while !supervisor.was_told_to_stop() {
            let tag = tokio::select! {
                line = lines.next_line() => line?,
                () = supervisor.told_to_stop() => None,
            };
            let Some(attempt) = tag.map(|tag| tag.parse()).transpose()? else { break };
            if let Err(error) = run(&mut supervisor, spool, attempt, &mut folder, Durability::Cached).await {
                writeln!(spool.create(attempt, Part::Notes)?, "{error:#}")?;
                return Err(error);
            }
            std::env::set_current_dir("/")?;
            if !supervisor.was_told_to_stop() {
                lines.get_mut().write_all(b"\n").await?;
            }
        }
        Ok(())
    })
}

fn runtime() -> io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}

/// Whether the start marker is on the disk before the command starts.
#[derive(PartialEq)]
enum Durability {
    Synced,
    /// The executor's broker commits the start within milliseconds.
    Cached,
}

async fn run(
    supervisor: &mut Supervisor,
    spool: &Spool,
    attempt: AttemptId,
    folder: &mut Option<JobFolder>,
    durability: Durability,
) -> anyhow::Result<()> {
    anyhow::ensure!(!nix::unistd::geteuid().is_root(), "jobs never run as root");
    let unread = || format!("cannot read the ticket in {}", spool.control().display());
    let Some((ticket, file)) = spool.read_ticket(attempt).with_context(unread)? else { return Ok(()) };

    // Whatever can fail through the site's fault comes before the marker, so that the job may still go elsewhere.
    let unmade = || format!("cannot make the job's folder {}", spool.job_folder(attempt).display());
    let made = JobFolder::make(spool, attempt, folder.take()).with_context(unmade)?;
    let folder = &folder.insert(made).path;
    std::env::set_current_dir(folder).with_context(unmade)?;
    let environment = environment::build(&ticket, spool, attempt, folder).await?;
    let Some(marker) = file.take().context("cannot make the start marker")? else { return Ok(()) };
    if durability == Durability::Synced {
        // Some file systems cannot sync a folder; theirs are the ones that rename synchronously.
        let _ = fs::File::open(spool.control()).and_then(|control| control.sync_all());
    }

    let started_at = Utc::now();
    let (ending, usage) = Course { supervisor, spool, attempt, ticket: &ticket, environment }
        .run()
        .await
        .unwrap_or_else(|error| (Ending::Lost { message: format!("the runner failed: {error}") }, Default::default()));
    let record = ExitRecord { seal: ticket.seal, started_at, ended_at: Utc::now(), ending, usage };
    marker.record(&record).context("cannot write the exit record")
}
