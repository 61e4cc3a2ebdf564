//! Processes that have outlived their parent: runners of an earlier executor, and jobs of a dead runner.

use std::ffi::OsStr;
use std::time::Duration;

use gridmoot_api::id::AttemptId;
use nix::sys::signal::Signal;
use nix::unistd::Pid;
use procfs::process::Process;
use tokio::time::sleep;

use crate::processes;
use crate::runner::PROCESS_NAME;
use crate::spool::Workplace;

const POLL: Duration = Duration::from_millis(200);
/// How many polls a runner gets to enter its job's folder or exit.
const SETTLE_POLLS: u32 = 25;

/// A runner that is at work and is not this process's child.
pub struct Survivor {
    pub attempt: AttemptId,
    /// Holds its folder in /proc open, so a reused id cannot be taken for it.
    process: Process,
}

impl Survivor {
    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.process.pid)
    }

    pub async fn ended(&self) {
        while self.process.is_alive() {
            sleep(POLL).await;
        }
    }
}

/// A runner is known by its arguments, and its attempt by the folder that it is in.
pub async fn find(workplace: &Workplace) -> Vec<Survivor> {
    let arguments =
        [&*PROCESS_NAME.to_string_lossy(), "runner", &workplace.spool.root().to_string_lossy()].map(String::from);
    let ours = |process: &Process| process.cmdline().is_ok_and(|line| line.starts_with(&arguments));
    let mut unsettled: Vec<Process> = processes::all().filter(ours).collect();
    let mut survivors = Vec::new();
    for _ in 0..SETTLE_POLLS {
        for process in std::mem::take(&mut unsettled) {
            let folder = workplace.account.with_file_access(|| process.cwd()).unwrap_or_default();
            let tag = folder.file_name().and_then(OsStr::to_str).unwrap_or_default().trim_end_matches(" (deleted)");
            match tag.parse() {
                Ok(attempt) => survivors.push(Survivor { attempt, process }),
                Err(_) if process.is_alive() => unsettled.push(process),
                Err(_) => {}
            }
        }
        if unsettled.is_empty() {
            break;
        }
        sleep(POLL).await;
    }
    survivors
}

/// Kills what a dead runner has left: the processes in its session, and those that bear its attempt's variables.
pub fn end_orphans(runner: Pid, attempt: AttemptId, workplace: &Workplace) {
    let marks = [("GRIDMOOT_JOB_ID", attempt.job.to_string()), ("GRIDMOOT_ATTEMPT", attempt.number.to_string())];
    let is_marked = |process: &Process| {
        let environment = workplace.account.with_file_access(|| process.environ()).unwrap_or_default();
        marks.iter().all(|(name, value)| environment.get(OsStr::new(name)).is_some_and(|found| found == &**value))
    };
    let orphans = processes::all()
        .filter(|process| process.uid().is_ok_and(|uid| uid == workplace.account.uid.as_raw()))
        .filter(|process| process.stat().is_ok_and(|stat| stat.session == runner.as_raw()) || is_marked(process));
    let orphans: Vec<Pid> = orphans.map(|process| Pid::from_raw(process.pid)).collect();
    processes::signal_each(&orphans, Signal::SIGKILL);
}
