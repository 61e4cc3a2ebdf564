//! Takes a job from its inputs, through its steps, to its outputs.

use std::fs::{File, OpenOptions};
use std::io;
use std::process::Stdio;
use std::time::{Duration, Instant};

use chrono::Utc;
use gridmoot_api::ending::{Ending, Usage};
use gridmoot_api::files::transfer::Transferred;
use gridmoot_api::files::{Results, StepRecord};
use gridmoot_api::id::AttemptId;
use gridmoot_api::spec::Step;
use tokio::runtime::Runtime;
use tokio::time::timeout;

use super::Environment;
use super::logs::Log;
use super::signals::Signals;
use super::supervise::Job;
use crate::image::{ImageStep, Launch};
use crate::spool::{Part, Spool, Ticket, open_plain};
use crate::staging::{self, Layout, Stager};

const LOOK_FOR_CANCEL_EVERY: Duration = Duration::from_millis(200);
const CLEAN_UP_TIMEOUT: Duration = Duration::from_secs(30);

/// An attempt whose ticket has been taken.
pub struct Course<'a> {
    pub signals: &'a Signals,
    pub runtime: &'a Runtime,
    pub spool: &'a Spool,
    pub attempt: AttemptId,
    pub ticket: &'a Ticket,
    pub environment: Environment,
}

impl Course<'_> {
    pub fn run(&self, logs: &mut [Log; 2]) -> io::Result<(Ending, Usage)> {
        let Ticket { spec, permits, .. } = self.ticket;
        if spec.is_plain() && spec.inputs.is_empty() && spec.outputs.is_empty() && spec.volumes.is_empty() {
            return self.job(&spec.command, &self.environment).run(Default::default(), logs);
        }
        let layout = Layout::new(&self.spool.job_folder(self.attempt), spec)?;
        let mut stager = Stager::new((self.spool, self.attempt), spec, permits, &layout, &self.environment);
        let (mut usage, mut results) = (Usage::default(), Results::default());
        let mut ending = match self.attend(stager.stage_in()) {
            Ok(()) => self.run_steps(&layout, &mut usage, &mut results.steps, logs)?,
            Err(ending) => ending,
        };
        if staging::has_outbox(spec) {
            stager.open_outbox()?;
            if !results.steps.is_empty() && !matches!(ending, Ending::Cancelled | Ending::Lost { .. }) {
                let collected = self.attend(stager.stage_out(ending == Ending::SUCCESS, &mut results.files));
                // A failed command explains its missing outputs.
                ending = collected.err().filter(|_| ending == Ending::SUCCESS).unwrap_or(ending);
            }
            results.steps.retain(|_| !spec.is_plain());
            stager.close_outbox(&results)?;
        }
        (usage.staged_bytes, usage.staging_s) = (stager.fetched_bytes, stager.seconds);
        usage.add_sent(stager.sent_bytes);
        Ok((ending, usage))
    }

    fn job<'a>(&'a self, command: &'a [String], environment: &'a Environment) -> Job<'a> {
        let Self { signals, spool, attempt, ticket, .. } = *self;
        Job { signals, spool, attempt, command, environment, resources: ticket.spec.resources, spent: Duration::ZERO }
    }

    /// Lets a transfer run until it ends, takes too long, or the job is stopped.
    fn attend(&self, transfer: impl Future<Output = Transferred<()>>) -> Result<(), Ending> {
        let allowance = staging::allowance(&self.ticket.spec);
        let (mut transfer, start) = (std::pin::pin!(transfer), Instant::now());
        loop {
            if let Ok(outcome) = self.runtime.block_on(async { timeout(LOOK_FOR_CANCEL_EVERY, &mut transfer).await }) {
                return outcome.map_err(|error| Ending::StagingFailed { message: error.cause });
            } else if self.spool.is_cancelled(self.attempt) {
                return Err(Ending::Cancelled);
            } else if self.signals.told_to_stop() {
                return Err(Ending::Lost { message: "the site stopped it while its files were being moved".into() });
            } else if start.elapsed() > allowance {
                return Err(Ending::StagingFailed { message: format!("it took over {} s", allowance.as_secs()) });
            }
        }
    }

    fn run_steps(
        &self,
        layout: &Layout,
        total: &mut Usage,
        records: &mut Vec<StepRecord>,
        logs: &mut [Log; 2],
    ) -> io::Result<Ending> {
        for step in self.ticket.spec.all_steps() {
            if self.spool.is_cancelled(self.attempt) {
                return Ok(Ending::Cancelled);
            }
            let started_at = Utc::now();
            let (ending, usage) = match self.prepare(&step, records.len(), layout) {
                Ok((launch, streams)) => self.run_step(launch, streams, total.wall_s, logs)?,
                Err(error) => (Ending::StartFailed { message: error.to_string() }, Usage::default()),
            };
            *total = Usage { wall_s: total.wall_s + usage.wall_s, ..total.with_processes_of(usage) };
            let (exit_code, is_own_failure) = match ending {
                Ending::Exited { code } => (code, true),
                Ending::Signal { signal } => (128 + signal, true),
                Ending::StartFailed { .. } => (127, true),
                _ => (128 + nix::sys::signal::SIGTERM as i32, false),
            };
            let engine =
                self.ticket.permits.images.as_ref().filter(|_| step.image.is_some()).map(|images| images.engine);
            let [stdout_end, stderr_end] = logs.each_ref().map(Log::length);
            records.push(StepRecord { started_at, ended_at: Utc::now(), exit_code, engine, stdout_end, stderr_end });
            if ending != Ending::SUCCESS && !(step.ignore_error && is_own_failure) {
                return Ok(ending);
            }
        }
        Ok(Ending::SUCCESS)
    }

    fn prepare(&self, step: &Step, number: usize, layout: &Layout) -> io::Result<(Launch, [Option<File>; 3])> {
        std::env::set_current_dir(layout.make_folder(step.workdir.as_deref().unwrap_or_default())?)?;
        let streams = open_streams(step, layout)?;
        let mut environment = self.environment.clone();
        environment.insert("PWD".into(), std::env::current_dir()?.into());
        environment.extend(step.env.iter().map(|(name, value)| (name.into(), value.into())));
        let Some(image) = &step.image else {
            return Ok((Launch { command: step.command.clone(), environment, clean_up: None }, streams));
        };
        let images = self.ticket.permits.images.as_ref().ok_or_else(|| io::Error::other("the site runs no images"))?;
        let (name, progress) = (format!("{}-{number}", self.attempt), self.spool.file(self.attempt, Part::Progress));
        Ok((
            ImageStep { images, spec: &self.ticket.spec, step, image, layout, name, progress }.launch(environment)?,
            streams,
        ))
    }

    fn run_step(
        &self,
        Launch { command, environment, clean_up }: Launch,
        streams: [Option<File>; 3],
        spent_s: f64,
        logs: &mut [Log; 2],
    ) -> io::Result<(Ending, Usage)> {
        let job = Job { spent: Duration::from_secs_f64(spent_s), ..self.job(&command, &environment) };
        let (ending, usage) = job.run(streams, logs)?;
        if let Some([program, arguments @ ..]) = clean_up.as_deref().filter(|_| ending.exit_code().is_none()) {
            let mut command = tokio::process::Command::new(program);
            command.args(arguments).env_clear().envs(environment).kill_on_drop(true);
            let _ =
                self.runtime.block_on(async { timeout(CLEAN_UP_TIMEOUT, command.stdin(Stdio::null()).output()).await });
        }
        Ok((ending, usage))
    }
}

/// The files that take the place of a step's standard input, output and error.
fn open_streams(step: &Step, layout: &Layout) -> io::Result<[Option<File>; 3]> {
    let named = |path: &str, error: io::Error| io::Error::other(format!("{path}: {error}"));
    let read = |path: &String| {
        let file = layout.fence.resolve(&layout.on_node(path));
        file.and_then(|file| open_plain(&file, OpenOptions::new().read(true))).map_err(|error| named(path, error))
    };
    let write = |path: &String| {
        let open =
            |file: std::path::PathBuf| open_plain(&file, OpenOptions::new().write(true).create(true).truncate(true));
        layout.make_room(path).and_then(open).map(|(file, _)| file).map_err(|error| named(path, error))
    };
    let stdin = step.stdin.as_ref().map(read).transpose()?.map(|(file, _)| file);
    let stdout = step.stdout.as_ref().map(write).transpose()?;
    let stderr = match &stdout {
        Some(both) if step.stderr == step.stdout => Some(both.try_clone()?),
        _ => step.stderr.as_ref().map(write).transpose()?,
    };
    Ok([stdin, stdout, stderr])
}
