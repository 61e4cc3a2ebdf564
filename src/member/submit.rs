//! `gridmoot submit`

use std::io::{stderr, stdout};
use std::num::ParseIntError;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use gridmoot_api::array::ArraySpec;
use gridmoot_api::client::Client;
use gridmoot_api::ending::Reason;
use gridmoot_api::job::{Job, JobState, LogStream};
use gridmoot_api::name::SiteName;
use gridmoot_api::spec::JobSpec;
use gridmoot_platform::config;

use super::upload::FileFlags;
use super::{explain, follow, progress, submit_once};
use crate::connection::Connection;
use crate::output::{self, Format};
use crate::units;

/// Submit a job, and print its id
#[derive(clap::Args)]
#[command(after_help = "Examples:
  gridmoot submit --wait -- hostname
  gridmoot submit job.sbatch
  gridmoot submit --cpus 4 --memory 8G --time 90m -- sh -c 'make -j4 > build.log'
  gridmoot submit --input names.txt --output sorted.txt -- sort -o sorted.txt names.txt")]
pub struct Args {
    #[command(flatten)]
    job: Description,
    /// Print the job's output as it comes, and exit as the job did
    #[arg(short, long)]
    wait: bool,
    /// Say where and when the job would run, and do not submit it
    #[arg(long, conflicts_with = "wait")]
    dry_run: bool,
    /// Submitting again with the same key gives the first job, not another
    #[arg(long, value_name = "KEY")]
    idempotency_key: Option<String>,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    connection: Connection,
    #[command(flatten)]
    files: FileFlags,
}

/// Each flag overrides the same field of `--file` or of the script.
#[derive(clap::Args)]
struct Description {
    /// A batch script and its arguments. Its #SBATCH, #PBS or #$ lines say what it needs
    #[arg(required_unless_present_any = ["file", "command"], conflicts_with = "file")]
    script: Vec<String>,
    /// The program and its arguments. No shell reads them: for pipes and redirection, use `sh -c '...'`
    #[arg(last = true)]
    command: Vec<String>,
    /// Start from a job described in JSON, as the REST API takes it
    #[arg(short, long)]
    file: Option<PathBuf>,
    /// A label for the job
    #[arg(short, long)]
    name: Option<String>,
    /// CPUs on each node [default: 1]
    #[arg(short, long, value_name = "N")]
    cpus: Option<u32>,
    /// Make the job malleable: the built-in scheduler gives it from --cpus to this many, changing as it runs
    #[arg(long, value_name = "N")]
    max_cpus: Option<u32>,
    /// Stop the job after this long, as in 90m, 2h30m or 02:30:00 [default: 1h]
    #[arg(short, long, value_name = "DURATION", value_parser = units::seconds)]
    time: Option<u32>,
    /// Memory on each node, as in 512M or 8G [default: the site's]
    #[arg(short, long, alias = "mem", value_name = "SIZE", value_parser = units::mebibytes)]
    memory: Option<u64>,
    /// Scratch space on each node
    #[arg(long, value_name = "SIZE", value_parser = units::mebibytes)]
    disk: Option<u64>,
    /// GPUs on each node
    #[arg(long, value_name = "N")]
    gpus: Option<u32>,
    /// Nodes, all given at once [default: 1]
    #[arg(long, value_name = "N")]
    nodes: Option<u32>,
    /// Set a variable in the job's otherwise clean environment
    #[arg(short, long, value_name = "NAME=VALUE", value_parser = units::pair::<String>)]
    env: Vec<(String, String)>,
    /// Run only at these sites
    #[arg(long = "site", value_name = "NAME", value_delimiter = ',')]
    sites: Vec<SiteName>,
    /// Run only on this architecture, as in x86_64
    #[arg(long)]
    arch: Option<String>,
    /// Run only on nodes with these features
    #[arg(long = "feature", value_name = "NAME", value_delimiter = ',')]
    features: Vec<String>,
    /// Name the application, so that its past runs predict this one
    #[arg(long)]
    app: Option<String>,
    /// A number that the run time depends on
    #[arg(long = "param", value_name = "NAME=NUMBER", value_parser = units::pair::<f64>)]
    params: Vec<(String, f64)>,
    /// Start the command again, up to this many times, if it fails or is lost
    #[arg(long, value_name = "N")]
    retries: Option<u32>,
    /// Run N copies, each with its index from 0 in GRIDMOOT_ARRAY_INDEX; or name the indices, as in 1-9 or 3,7,20-80:10
    #[arg(long, value_name = "N", value_parser = array)]
    array: Option<ArraySpec>,
    /// Keep at most this many of the array's elements queued or running
    #[arg(long, value_name = "N")]
    max_running: Option<u32>,
    /// Order among your own jobs, from -1000 to 1000, highest first
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    priority: Option<i32>,
}

/// As in Slurm, what follows a `%` is how many may run at once.
fn array(text: &str) -> Result<ArraySpec, ParseIntError> {
    let (elements, cap) = text.split_once('%').map_or((text, None), |(elements, cap)| (elements, Some(cap)));
    let max_running = cap.map(str::parse).transpose()?;
    Ok(match elements.contains(['-', ',']) {
        true => ArraySpec { indices: Some(elements.into()), count: None, max_running },
        false => ArraySpec { indices: None, count: Some(elements.parse()?), max_running },
    })
}

impl Description {
    fn into_spec(self) -> Result<JobSpec> {
        let words = [&self.script[..], &self.command].concat();
        let mut spec = match &self.file {
            Some(file) => gridmoot_api::json::parse(config::read_text(file)?.as_bytes())
                .with_context(|| format!("{} is not a job", file.display()))?,
            None if self.script.is_empty() => JobSpec::default(),
            None => super::script::import(words[0].as_ref(), &words[1..])?,
        };
        if self.script.is_empty() && !self.command.is_empty() {
            spec.command = self.command;
        }
        if !self.sites.is_empty() {
            spec.requires.sites = self.sites;
        }
        let resources = &mut spec.resources;
        resources.cpus = self.cpus.unwrap_or(resources.cpus);
        resources.max_cpus = self.max_cpus.or(resources.max_cpus);
        resources.walltime_s = self.time.unwrap_or(resources.walltime_s);
        resources.memory_mb = self.memory.unwrap_or(resources.memory_mb);
        resources.disk_mb = self.disk.unwrap_or(resources.disk_mb);
        resources.gpus = self.gpus.unwrap_or(resources.gpus);
        resources.nodes = self.nodes.unwrap_or(resources.nodes);
        spec.requires.arch = self.arch.or(spec.requires.arch);
        spec.requires.features.extend(self.features);
        spec.name = self.name.or(spec.name);
        spec.app = self.app.or(spec.app);
        spec.env.extend(self.env);
        spec.params.extend(self.params);
        spec.retries = self.retries.unwrap_or(spec.retries);
        spec.priority = self.priority.unwrap_or(spec.priority);
        spec.array = self.array.or(spec.array);
        if let Some(cap) = self.max_running {
            spec.array.as_mut().context("--max-running is for an array; give --array too")?.max_running = Some(cap);
        }
        Ok(spec)
    }
}

impl Args {
    pub async fn run(self) -> Result<ExitCode> {
        let mut spec = self.job.into_spec()?;
        let uploads = self.files.apply(&mut spec).await?;
        if let Some(program) = unsent_program(&spec) {
            let program = output::inert(program);
            output::note(format!(
                "a job starts in an empty folder on some site; to send {program}, add --input {program}"
            ));
        }
        let client = self.connection.member()?;
        if self.dry_run {
            return explain::dry_run(&client, &spec, self.format).await.map(|()| ExitCode::SUCCESS);
        }
        uploads.send(&client).await?;
        let job = submit_once(self.idempotency_key, async |key| client.submit(&spec, Some(key)).await).await?;
        conclude(&client, &job, self.wait, self.format).await
    }
}

/// A program named by a relative path, in a job that has no files.
fn unsent_program(spec: &JobSpec) -> Option<&String> {
    let is_bare = spec.inputs.is_empty() && spec.is_plain();
    spec.command.first().filter(|program| is_bare && program.contains('/') && !program.starts_with('/'))
}

/// Prints a new job's id, or with `wait` attends it.
pub async fn conclude(client: &Client, job: &Job, wait: bool, format: Format) -> Result<ExitCode> {
    if !wait {
        format.print(job, |job| job.id)?;
        return Ok(ExitCode::SUCCESS);
    }
    tokio::select! {
        ended = attend(client, job, format) => {
            Ok(exit_status(&ended.with_context(|| format!("job {} was submitted, but cannot be followed", job.id))?).into())
        }
        _ = tokio::signal::ctrl_c() => {
            output::note(format!("the job goes on; to stop it, run: gridmoot cancel {}", job.id));
            Ok(ExitCode::from(130))
        }
    }
}

/// Passes a job's output on until it ends.
async fn attend(client: &Client, job: &Job, format: Format) -> Result<Job> {
    if console::user_attended_stderr() {
        output::note(format!("submitted {}", job.id));
    }
    if job.spec.array.is_some() {
        let wait = async |wait_s| client.wait(job.id, wait_s).await;
        progress::until_end(wait, |array| (array.state, array.elements.unwrap_or_default())).await?;
    }
    let output: Box<dyn std::io::Write> = if format.json { Box::new(stderr()) } else { Box::new(stdout()) };
    let (job, (), ()) = tokio::try_join!(
        follow::end(client, job.id),
        follow::log(client, job.id, LogStream::Stdout, true, output),
        follow::log(client, job.id, LogStream::Stderr, true, stderr()),
    )?;
    if format.json {
        format.print(&job, |job| job.id)?;
    }
    if job.state == JobState::Succeeded && job.spec.outputs.iter().any(|output| output.url.is_none()) {
        output::note(format!("to download its outputs, run: gridmoot get {}", job.id));
    }
    if job.state != JobState::Succeeded {
        let message = output::inert(job.message.as_deref().unwrap_or_default());
        output::note(format!("job {} {}: {message}", job.id, job.state));
        if job.spec.array.is_some() {
            output::note(format!("to run what is left: gridmoot rerun {}", job.id));
        }
    }
    Ok(job)
}

/// As a shell and `timeout` would report the same ending.
fn exit_status(job: &Job) -> u8 {
    let status = match (job.exit_code, job.signal, job.reason) {
        (Some(code), ..) => code,
        (_, Some(signal), _) => 128 + signal,
        (.., Some(Reason::Walltime)) => 124,
        (.., Some(Reason::StartFailed)) => 127,
        (.., Some(Reason::Cancelled)) => 130,
        _ => i32::from(job.state != JobState::Succeeded),
    };
    status.try_into().unwrap_or(1)
}
