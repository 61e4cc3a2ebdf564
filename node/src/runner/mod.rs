//! The job runner: the only program that a batch system is asked to run. It takes an attempt's ticket, runs the
//! command within its limits, and writes the exit record.
//!
//! A runner adopts every orphan below it, so it has one job at a time. Under a batch system it runs one attempt.
//! Under an executor it runs one after another, which saves starting this program for each.
//! It blocks, as an async runtime cost a short job more than its command did. Only transfers and helpers use one.

mod environment;
mod logs;
mod signals;
mod spawn;
mod steps;
mod supervise;
mod tree;

use std::fs;
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use anyhow::Context;
use chrono::Utc;
use gridmoot_api::ending::Ending;
use gridmoot_api::id::AttemptId;
use nix::sys::prctl;
use tokio::runtime::Runtime;

pub(crate) use self::environment::Environment;
use self::logs::Log;
use self::signals::Signals;
use self::steps::Course;
use crate::account::Account;
use crate::spool::{ExitRecord, JobFolder, Part, Spool};

/// What the runners of an executor are called in the process list.
pub(crate) const PROCESS_NAME: &std::ffi::CStr = c"gm-runner";

/// Runs one attempt. How the job fared is in the exit record alone: batch systems give some exit codes a meaning.
pub fn run_one(spool: &Spool, attempt: AttemptId) -> anyhow::Result<()> {
    Runner::new(spool, Durability::Synced)?.run(attempt)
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
    let (mut runner, mut tags) = (Runner::new(spool, Durability::Cached)?, BufReader::new(&socket).lines());
    while !runner.signals.told_to_stop() {
        if runner.signals.wait([Some(socket.as_fd()), None], None)?[0].is_empty() {
            continue;
        }
        let Some(tag) = tags.next().transpose()? else { break };
        let attempt = tag.parse()?;
        if let Err(error) = runner.run(attempt) {
            writeln!(spool.create(attempt, Part::Notes)?, "{error:#}")?;
            return Err(error);
        }
        std::env::set_current_dir("/")?;
        if !runner.signals.told_to_stop() {
            (&socket).write_all(b"\n")?;
        }
    }
    Ok(())
}

/// Whether the start marker is on the disk before the command starts.
#[derive(PartialEq)]
enum Durability {
    Synced,
    /// The executor's broker commits the start within milliseconds.
    Cached,
}

struct Runner<'a> {
    spool: &'a Spool,
    durability: Durability,
    signals: Signals,
    runtime: Runtime,
    /// The last job's, if the next may have it.
    folder: Option<JobFolder>,
}

impl<'a> Runner<'a> {
    fn new(spool: &'a Spool, durability: Durability) -> anyhow::Result<Self> {
        prctl::set_child_subreaper(true)?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        Ok(Self { spool, durability, signals: Signals::catch()?, runtime, folder: None })
    }

    fn run(&mut self, attempt: AttemptId) -> anyhow::Result<()> {
        anyhow::ensure!(!nix::unistd::geteuid().is_root(), "jobs never run as root");
        let (spool, signals, runtime) = (self.spool, &self.signals, &self.runtime);
        let unread = || format!("cannot read the ticket in {}", spool.control().display());
        let Some((ticket, file)) = spool.read_ticket(attempt).with_context(unread)? else { return Ok(()) };

        // Whatever can fail through the site's fault comes before the marker, so that the job may still go elsewhere.
        let unmade = || format!("cannot make the job's folder {}", spool.job_folder(attempt).display());
        let folder = JobFolder::make(spool, attempt, self.folder.take()).with_context(unmade)?;
        std::env::set_current_dir(&folder.path).with_context(unmade)?;
        let environment = environment::build(runtime, &ticket, spool, attempt, &folder.path)?;
        // Commands that a job launches on its other nodes come back to its folder there.
        self.folder = (ticket.spec.resources.nodes == 1).then_some(folder);
        let Some(marker) = file.take().context("cannot make the start marker")? else { return Ok(()) };
        if self.durability == Durability::Synced {
            // Some file systems cannot sync a folder; theirs are the ones that rename synchronously.
            let _ = fs::File::open(spool.control()).and_then(|control| control.sync_all());
        }

        let (started_at, mut logs) = (Utc::now(), Log::pair(spool, attempt));
        let failed = |error| (Ending::Lost { message: format!("the runner failed: {error}") }, Default::default());
        let course = Course { signals, runtime, spool, attempt, ticket: &ticket, environment };
        let (ending, usage) = course.run(&mut logs).unwrap_or_else(failed);
        let is_silent = logs.iter().all(|log| log.length() == 0);
        let record = ExitRecord { seal: ticket.seal, started_at, ended_at: Utc::now(), ending, usage, is_silent };
        marker.record(&record).context("cannot write the exit record")
    }
}
