//! The processes of one command. They all descend from the runner, however they detach themselves.

use std::io::{self, PipeReader, Read};
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use gridmoot_api::ending::Ending;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::PollFlags;
use nix::sys::signal::Signal;
use nix::unistd::Pid;
use rustix::io::Errno;
use rustix::process::{WaitOptions, wait};

use super::logs::Log;
use super::signals::Signals;
use crate::processes;

const PIPE_BYTES: usize = 64 * 1024;
/// Between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(5);
const KILL_EVERY: Duration = Duration::from_millis(20);

pub struct Tree<'a, 'b> {
    signals: &'a Signals,
    command: Pid,
    pipes: [Option<PipeReader>; 2],
    logs: &'a mut [Log<'b>; 2],
    /// The command's, once it has ended.
    pub status: Option<ExitStatus>,
    /// Why its output is no longer kept.
    pub log_failure: Option<Ending>,
    is_gone: bool,
}

impl<'a, 'b> Tree<'a, 'b> {
    pub fn new(
        signals: &'a Signals,
        (command, pipes): (Pid, [Option<PipeReader>; 2]),
        logs: &'a mut [Log<'b>; 2],
    ) -> Self {
        Self { signals, command, pipes, logs, status: None, log_failure: None, is_gone: false }
    }

    /// Copies output and reaps processes until `is_done`. Returns false if `patience` runs out first.
    pub fn attend(&mut self, patience: Duration, is_done: impl Fn(&Self) -> bool) -> io::Result<bool> {
        let deadline = Instant::now() + patience;
        while !is_done(self) {
            let Some(left) = deadline.checked_duration_since(Instant::now()) else { return Ok(false) };
            let pipes = self.pipes.each_ref().map(|pipe| pipe.as_ref().map(AsFd::as_fd));
            for (stream, ready) in self.signals.wait(pipes, Some(left))?.into_iter().enumerate() {
                if ready.contains(PollFlags::POLLIN) {
                    self.copy(stream)?;
                } else if !ready.is_empty() {
                    self.pipes[stream] = None;
                }
            }
            self.reap()?;
        }
        Ok(true)
    }

    /// Returns once no process is left and the logs are complete. Those that outlast `linger` are stopped.
    pub fn end(&mut self, linger: Duration) -> io::Result<()> {
        if !self.attend(linger, |tree| tree.is_gone)? {
            let left = processes::descendants(Pid::this());
            processes::signal_each(&left, Signal::SIGTERM);
            processes::signal_each(&left, Signal::SIGCONT);
            let mut patience = GRACE;
            while !self.attend(patience, |tree| tree.is_gone)? {
                processes::signal_each(&processes::descendants(Pid::this()), Signal::SIGKILL);
                patience = KILL_EVERY;
            }
        }
        // A process outside the tree may have been handed a pipe.
        self.attend(GRACE, |tree| tree.pipes.iter().all(Option::is_none)).map(drop)
    }

    /// Inlined, its buffer would cost every job the pages that it lies on.
    #[inline(never)]
    fn copy(&mut self, stream: usize) -> io::Result<()> {
        let Some(pipe) = &mut self.pipes[stream] else { return Ok(()) };
        let mut buffer = [0; PIPE_BYTES];
        // The job can open its own pipe, and take what was waiting there.
        fcntl(&*pipe, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        let length = match pipe.read(&mut buffer) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(()),
            read => read?,
        };
        if let Err(ending) = self.logs[stream].append(&buffer[..length]) {
            (self.log_failure, self.pipes) = (Some(ending), [None, None]);
        }
        Ok(())
    }

    fn reap(&mut self) -> io::Result<()> {
        while !self.is_gone {
            match wait(WaitOptions::NOHANG) {
                Ok(None) => break,
                Ok(Some((pid, status))) if pid.as_raw_pid() == self.command.as_raw() => {
                    self.status.get_or_insert(ExitStatus::from_raw(status.as_raw()));
                }
                Ok(Some(_orphan)) => {}
                Err(Errno::CHILD) => self.is_gone = true,
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }
}

/// After an error in the runner, no process is left to its next job.
impl Drop for Tree<'_, '_> {
    fn drop(&mut self) {
        if !self.is_gone {
            processes::signal_each(&processes::descendants(Pid::this()), Signal::SIGKILL);
        }
    }
}
