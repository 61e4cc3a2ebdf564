//! Starts a job's command, holds it to its limits, and ends every process that it made.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::pin::pin;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{FusedFuture, try_join};
use gridmoot_api::ending::{Ending, Usage};
use gridmoot_api::id::AttemptId;
use gridmoot_api::job::LogStream;
use gridmoot_api::spec::Resources;
use nix::errno::Errno;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::signal::Signal;
use nix::sys::time::TimeValLike;
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;
use tokio::process::{Child, Command};
use tokio::signal::unix::{self, SignalKind};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::environment::Environment;
use super::logs::{self, Log};
use crate::processes;
use crate::spool::{Part, Spool};

/// Batch systems and operators stop a job with one of these. Grid Engine's is SIGUSR2.
const STOP_SIGNALS: [Signal; 5] = [Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP, Signal::SIGQUIT, Signal::SIGUSR2];
/// Between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(5);
/// For what a command leaves behind to finish by itself, such as a `tee` that has yet to flush.
const LINGER: Duration = Duration::from_millis(300);
/// Memory and the cancel request are looked at often at first, and less often as a job runs on.
const LOOK_EVERY: (Duration, Duration) = (Duration::from_millis(50), Duration::from_secs(1));
/// A batch system that stops a job this near its walltime has merely been quicker than the runner.
const NEARLY_ALL: f64 = 0.95;

/// A command that is ready to start in the current folder.
pub struct Job<'a> {
    pub spool: &'a Spool,
    pub attempt: AttemptId,
    pub command: &'a [String],
    pub environment: Environment,
    pub resources: Resources,
    /// Files in place of its standard input, output and error.
    pub streams: [Option<File>; 3],
    /// Of the walltime, by earlier steps.
    pub spent: Duration,
}

impl<'a> Job<'a> {
    pub fn new(
        spool: &'a Spool,
        attempt: AttemptId,
        command: &'a [String],
        environment: Environment,
        resources: Resources,
    ) -> Self {
        Self { spool, attempt, command, environment, resources, streams: Default::default(), spent: Duration::ZERO }
    }

    fn is_cancelled(&self) -> bool {
        self.spool.file(self.attempt, Part::Cancel).symlink_metadata().is_ok()
    }

    fn walltime(&self) -> Duration {
        Duration::from_secs(self.resources.walltime_s.into()).saturating_sub(self.spent)
    }

    fn spawn(&mut self) -> Result<Child, Ending> {
        let (program, arguments) = self.command.split_first().map_or(("", &[][..]), |(first, rest)| (first, rest));
        let failed = |cause: &dyn std::fmt::Display| Ending::StartFailed { message: format!("{program}: {cause}") };
        // With a bare name and another PATH, the standard library would fork instead of using `posix_spawn`.
        let path = match program.contains('/') {
            true => program.into(),
            false => which::which_in(program, self.environment.get(OsStr::new("PATH")), ".")
                .map_err(|_| failed(&"program not found on the job's PATH"))?,
        };
        let mut command = Command::new(path);
        command.arg0(program).args(arguments).env_clear().envs(&self.environment).process_group(0);
        let [stdin, stdout, stderr] = std::mem::take(&mut self.streams).map(|file| file.map(Stdio::from));
        command.stdin(stdin.unwrap_or_else(Stdio::null));
        command.stdout(stdout.unwrap_or_else(Stdio::piped)).stderr(stderr.unwrap_or_else(Stdio::piped));
        command.spawn().map_err(|error| failed(&error))
    }
}

/// The process that every process of a job descends from, however it detaches itself.
pub struct Supervisor {
    stop_signals: Vec<unix::Signal>,
    stopping: bool,
}

impl Supervisor {
    pub fn new() -> io::Result<Self> {
        nix::sys::prctl::set_child_subreaper(true)?;
        // Catching a signal also keeps a job from inheriting it as ignored, as it is under `nohup`.
        let kinds = STOP_SIGNALS.map(|signal| SignalKind::from_raw(signal as i32));
        Ok(Self { stop_signals: kinds.into_iter().map(unix::signal).collect::<io::Result<_>>()?, stopping: false })
    }

    pub fn was_told_to_stop(&self) -> bool {
        self.stopping
    }

    pub async fn told_to_stop(&mut self) {
        std::future::poll_fn(|context| {
            self.stopping |= self.stop_signals.iter_mut().any(|signal| signal.poll_recv(context).is_ready());
            if self.stopping { std::task::Poll::Ready(()) } else { std::task::Poll::Pending }
        })
        .await
    }

    /// Returns once no process of the job is left and its logs are complete.
    pub async fn run(&mut self, mut job: Job<'_>, [out, err]: &mut [Log; 2]) -> io::Result<(Ending, Usage)> {
        let before = getrusage(UsageWho::RUSAGE_CHILDREN)?;
        let start = Instant::now();
        let mut child = match job.spawn() {
            Ok(child) => child,
            Err(ending) => return Ok((ending, Usage::default())),
        };
        let stdout = logs::copy(child.stdout.take(), out, job.spool, job.attempt, LogStream::Stdout);
        let stderr = logs::copy(child.stderr.take(), err, job.spool, job.attempt, LogStream::Stderr);
        let mut copying = pin!(try_join(stdout, stderr).fuse());

        let mut peak_mb = 0;
        let command = child.id().map(|pid| Pid::from_raw(pid as i32));
        let outcome = tokio::select! {
            biased;
            Err(ending) = &mut copying => Err(ending),
            () = self.told_to_stop() => Err(stopped_from_outside(&job, start)),
            status = child.wait() => Ok(status),
            ending = watch(&job, command, start, &mut peak_mb) => Err(ending),
        };
        let wall_s = start.elapsed().as_secs_f64();

        let mut copy_failure = None;
        let mut ending_tree = pin!(end_tree(&mut child, outcome.is_ok()));
        tokio::select! {
            () = &mut ending_tree => {}
            copied = &mut copying => {
                copy_failure = copied.err();
                ending_tree.await;
            }
        }
        if !copying.is_terminated() {
            // A process outside the tree may have been handed the pipe.
            copy_failure = timeout(GRACE, copying).await.ok().and_then(Result::err);
        }
        let ending = match (outcome, copy_failure) {
            (Err(ending), _) | (_, Some(ending)) => ending,
            (Ok(status), None) => self.explain(status?, &job, start).await,
        };

        let after = getrusage(UsageWho::RUSAGE_CHILDREN)?;
        let cpu = after.user_time() + after.system_time() - before.user_time() - before.system_time();
        // The kernel keeps one peak over all of this runner's jobs, so it speaks of this job only if it rose.
        if after.max_rss() > before.max_rss() {
            peak_mb = peak_mb.max(after.max_rss() as u64 >> 10);
        }
        Ok((
            ending,
            Usage { wall_s, cpu_s: cpu.num_microseconds() as f64 / 1e6, max_memory_mb: peak_mb, ..Usage::default() },
        ))
    }

    async fn explain(&mut self, status: ExitStatus, job: &Job<'_>, start: Instant) -> Ending {
        let Some(signal) = status.signal() else { return Ending::Exited { code: status.code().unwrap_or_default() } };
        // A batch system that signals every process may reach the command just before the runner.
        let stops_jobs = STOP_SIGNALS.iter().any(|&stop| stop as i32 == signal);
        if stops_jobs && timeout(LINGER, self.told_to_stop()).await.is_ok() {
            return stopped_from_outside(job, start);
        }
        Ending::Signal { signal }
    }
}

fn stopped_from_outside(job: &Job, start: Instant) -> Ending {
    if job.is_cancelled() {
        Ending::Cancelled
    } else if start.elapsed() >= job.walltime().mul_f64(NEARLY_ALL) {
        Ending::Walltime
    } else {
        Ending::Lost { message: "the site's batch system or operator stopped it".into() }
    }
}

/// Returns the reason to stop the job, when there is one.
async fn watch(job: &Job<'_>, command: Option<Pid>, start: Instant, peak_mb: &mut u64) -> Ending {
    let deadline = start + job.walltime();
    loop {
        let pause = (start.elapsed() / 10).clamp(LOOK_EVERY.0, LOOK_EVERY.1);
        sleep_until(deadline.min(Instant::now() + pause)).await;
        if Instant::now() >= deadline {
            return Ending::Walltime;
        }
        if job.is_cancelled() {
            return Ending::Cancelled;
        }
        let tree = processes::descendants(Pid::this());
        for &orphan in tree.iter().filter(|&&pid| Some(pid) != command) {
            // Fails for all but this process's own children.
            let _ = waitpid(orphan, Some(WaitPidFlag::WNOHANG));
        }
        let mut used_mb = processes::resident_mb(&tree);
        if tree.len() > 1 && used_mb > *peak_mb {
            used_mb = processes::proportional_mb(&tree);
        }
        *peak_mb = used_mb.max(*peak_mb);
        if (1..used_mb).contains(&job.resources.memory_mb) {
            return Ending::OutOfMemory;
        }
    }
}

async fn end_tree(command: &mut Child, has_exited: bool) {
    if has_exited && all_gone(command, LINGER).await {
        return;
    }
    let tree = processes::descendants(Pid::this());
    processes::signal_each(&tree, Signal::SIGTERM);
    processes::signal_each(&tree, Signal::SIGCONT);
    let mut patience = GRACE;
    while !all_gone(command, patience).await {
        processes::signal_each(&processes::descendants(Pid::this()), Signal::SIGKILL);
        patience = Duration::from_millis(20);
    }
}

/// Reaps children until none is left, or `patience` runs out.
async fn all_gone(command: &mut Child, patience: Duration) -> bool {
    let reap = async {
        let _ = command.wait().await;
        loop {
            match waitpid(None, Some(WaitPidFlag::WNOHANG)) {
                Err(Errno::ECHILD) => return,
                Ok(WaitStatus::StillAlive) => sleep(Duration::from_millis(5)).await,
                _ => {}
            }
        }
    };
    timeout(patience, reap).await.is_ok()
}
