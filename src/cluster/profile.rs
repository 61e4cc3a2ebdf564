//! `gridmoot cluster profile`: makes application profiles, and gives them to the scheduler.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use gridmoot_api::cluster::Change;
use gridmoot_api::cluster::profile::{MAX_PROCESSES, ProcessTimes, Profile, monitored_messages};
use gridmoot_api::cluster::recording::recorded_profile;
use gridmoot_api::name::NodeName;
use gridmoot_platform::config::read_text;

use crate::output;

/// Make application profiles, and give them to the scheduler
#[derive(clap::Subcommand)]
pub enum Command {
    /// Build the library that records an Open MPI program's messages, with this machine's `mpicc`
    Recorder {
        /// Where to write it. Every node needs it under one path
        library: PathBuf,
    },
    /// Print a profile, as JSON, from the output of the recorder or of Open MPI's monitoring
    Import {
        /// One run's log, or its .prof files
        #[arg(required = true)]
        files: Vec<PathBuf>,
        /// How long each process computed, which the monitoring does not say
        #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
        compute: Option<Duration>,
        /// How long each process waited in communication [default: the whole latency of each message]
        #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration, requires = "on")]
        blocked: Option<Duration>,
        /// The node that each rank ran on [default: as recorded]
        #[arg(long, value_name = "NODES", value_delimiter = ',')]
        on: Vec<NodeName>,
    },
    /// Map this app's jobs by a profile, when they have as many CPUs as it has processes
    Set { app: String, file: PathBuf },
    /// Forget an app's profile
    Unset { app: String },
}

impl Command {
    pub async fn run(self, change: impl AsyncFn(Change) -> Result<()>) -> Result<()> {
        match self {
            Self::Set { app, file } => change(Change::Profile { app, profile: Some(read(&file)?) }).await,
            Self::Unset { app } => change(Change::Profile { app, profile: None }).await,
            Self::Recorder { library } => build_recorder(&library),
            Self::Import { files, compute, blocked, on } => {
                let text = files.iter().map(|file| read_text(file)).collect::<Result<Vec<_>>>()?.join("\n");
                let mut profile = recorded_profile(&text)?.map_or_else(|| monitored_profile(&text, on.len()), Ok)?;
                let size = profile.processes.len();
                ensure!(on.is_empty() || on.len() == size, "--on names {} nodes for {size} ranks", on.len());
                for (rank, process) in profile.processes.iter_mut().enumerate() {
                    process.node = on.get(rank).cloned().or(process.node.take());
                    process.compute_s = compute.map_or(process.compute_s, |time| time.as_secs_f64());
                    let blocked_s = blocked.map(|time| time.as_secs_f64()).or(process.blocked_s);
                    process.blocked_s = blocked_s.filter(|_| process.node.is_some());
                }
                profile.validate()?;
                output::line(serde_json::to_string_pretty(&profile)?)
            }
        }
    }
}

/// The monitoring does not name a process that passed no message, so there may be more: `least_size`.
fn monitored_profile(text: &str, least_size: usize) -> Result<Profile> {
    let messages = monitored_messages(text);
    let last = messages.iter().map(|flow| flow.from.max(flow.to)).max().context(
        "found no messages: run with `-x LD_PRELOAD=LIBRARY` from `gridmoot cluster profile recorder`, \
         or with `--mca pml_monitoring_enable 1 --mca pml_monitoring_enable_output 1`",
    )?;
    let processes = vec![ProcessTimes::default(); least_size.max(last.min(MAX_PROCESSES) + 1)];
    Ok(Profile { processes, messages, steps: Vec::new() })
}

/// It reaches into Open MPI, so it must be built against the one that programs use.
fn build_recorder(library: &Path) -> Result<()> {
    let mut source = tempfile::Builder::new().suffix(".c").tempfile()?;
    source.write_all(include_bytes!("recorder.c"))?;
    let mut compiler = std::process::Command::new("mpicc");
    let status = compiler.args(["-O2", "-Wall", "-shared", "-fPIC", "-o"]).args([library, source.path()]).status();
    ensure!(
        status.context("cannot run mpicc, which Debian has in libopenmpi-dev")?.success(),
        "cannot build {}: it takes Open MPI 4 with its internal headers, as in Debian's libopenmpi-dev",
        library.display()
    );
    Ok(())
}

pub fn read(file: &Path) -> Result<Profile> {
    let context = || format!("{} is not a profile such as `gridmoot cluster profile import` prints", file.display());
    let profile: Profile = gridmoot_api::json::parse(read_text(file)?.as_bytes()).with_context(context)?;
    profile.validate().with_context(context)?;
    Ok(profile)
}
