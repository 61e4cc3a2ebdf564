//! Runs one command, holds it to its limits, and says how it ended.

use std::fs::File;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use gridmoot_api::ending::{Ending, Usage};
use gridmoot_api::id::AttemptId;
use gridmoot_api::spec::Resources;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use nix::unistd::Pid;

use super::environment::Environment;
use super::logs::Log;
use super::signals::{STOP_SIGNALS, Signals};
use super::spawn::spawn;
use super::tree::Tree;
use crate::processes;
use crate::spool::Spool;

/// For what a command leaves behind to finish by itself, such as a `tee` that has yet to flush.
const LINGER: Duration = Duration::from_millis(300);
/// Memory and the cancel request are looked at often at first, and less often as a job runs on.
const LOOK_EVERY: (Duration, Duration) = (Duration::from_millis(50), Duration::from_secs(1));
/// A batch system that stops a job this near its walltime has merely been quicker than the runner.
const NEARLY_ALL: f64 = 0.95;

/// A command that is ready to start in the current folder.
pub struct Job<'a> {
    pub signals: &'a Signals,
    pub spool: &'a Spool,
    pub attempt: AttemptId,
    pub command: &'a [String],
    pub environment: &'a Environment,
    pub resources: Resources,
    /// Of the walltime, by earlier steps.
    pub spent: Duration,
}

impl Job<'_> {
    /// Returns once no process of the job is left and its logs are complete. `streams` are files in place of its
    /// standard input, output and error.
    pub fn run(&self, streams: [Option<File>; 3], logs: &mut [Log; 2]) -> io::Result<(Ending, Usage)> {
        let (before, start) = (getrusage(UsageWho::RUSAGE_CHILDREN)?, Instant::now());
        let mut tree = match spawn(self.command, self.environment, streams) {
            Ok(spawned) => Tree::new(self.signals, spawned, logs),
            Err(error) => {
                let message = format!("{}: {error}", self.command.first().map_or("", String::as_str));
                return Ok((Ending::StartFailed { message }, Usage::default()));
            }
        };
        let mut peak_mb = 0;
        let outcome = self.watch(&mut tree, start, &mut peak_mb)?;
        let wall_s = start.elapsed().as_secs_f64();
        tree.end(if outcome.is_ok() { LINGER } else { Duration::ZERO })?;
        let ending = match (outcome, tree.log_failure.take()) {
            (Err(ending), _) | (_, Some(ending)) => ending,
            (Ok(status), None) => self.explain(status, &mut tree, start)?,
        };

        let after = getrusage(UsageWho::RUSAGE_CHILDREN)?;
        let cpu = after.user_time() + after.system_time() - before.user_time() - before.system_time();
        // The kernel keeps one peak over all of this runner's jobs, so it speaks of this job only if it rose.
        if after.max_rss() > before.max_rss() {
            peak_mb = peak_mb.max(after.max_rss() as u64 >> 10);
        }
        let cpu_s = cpu.num_microseconds() as f64 / 1e6;
        Ok((ending, Usage { wall_s, cpu_s, max_memory_mb: peak_mb, ..Usage::default() }))
    }

    /// Returns the command's status, or the reason to stop it.
    fn watch(&self, tree: &mut Tree, start: Instant, peak_mb: &mut u64) -> io::Result<Result<ExitStatus, Ending>> {
        let is_over = |tree: &Tree| tree.status.is_some() || tree.log_failure.is_some() || self.signals.told_to_stop();
        loop {
            let pause = (start.elapsed() / 10).clamp(LOOK_EVERY.0, LOOK_EVERY.1);
            tree.attend(pause.min(self.walltime().saturating_sub(start.elapsed())), is_over)?;
            let ending = if let Some(failure) = tree.log_failure.take() {
                failure
            } else if self.signals.told_to_stop() {
                self.stopped_from_outside(start)
            } else if let Some(status) = tree.status {
                return Ok(Ok(status));
            } else if start.elapsed() >= self.walltime() {
                Ending::Walltime
            } else if self.spool.is_cancelled(self.attempt) {
                Ending::Cancelled
            } else if (1..used_mb(peak_mb)).contains(&self.resources.memory_mb) {
                Ending::OutOfMemory
            } else {
                continue;
            };
            return Ok(Err(ending));
        }
    }

    fn explain(&self, status: ExitStatus, tree: &mut Tree, start: Instant) -> io::Result<Ending> {
        let Some(signal) = status.signal() else {
            return Ok(Ending::Exited { code: status.code().unwrap_or_default() });
        };
        // A batch system that signals every process may reach the command just before the runner.
        let stops_jobs = STOP_SIGNALS.iter().any(|&stop| stop as i32 == signal);
        let is_from_outside = stops_jobs && tree.attend(LINGER, |_| self.signals.told_to_stop())?;
        Ok(if is_from_outside { self.stopped_from_outside(start) } else { Ending::Signal { signal } })
    }

    fn stopped_from_outside(&self, start: Instant) -> Ending {
        if self.spool.is_cancelled(self.attempt) {
            Ending::Cancelled
        } else if start.elapsed() >= self.walltime().mul_f64(NEARLY_ALL) {
            Ending::Walltime
        } else {
            Ending::Lost { message: "the site's batch system or operator stopped it".into() }
        }
    }

    fn walltime(&self) -> Duration {
        Duration::from_secs(self.resources.walltime_s.into()).saturating_sub(self.spent)
    }
}

/// The memory of all the job's processes, which also raises `peak_mb`.
fn used_mb(peak_mb: &mut u64) -> u64 {
    let tree = processes::descendants(Pid::this());
    let mut used_mb = processes::resident_mb(&tree);
    if tree.len() > 1 && used_mb > *peak_mb {
        used_mb = processes::proportional_mb(&tree);
    }
    *peak_mb = used_mb.max(*peak_mb);
    used_mb
}
