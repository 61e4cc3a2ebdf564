//! `gridmoot cluster profile`: makes application profiles, and gives them to the scheduler.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use gridmoot_api::cluster::Change;
use gridmoot_api::cluster::profile::{MAX_PROCESSES, ProcessTimes, Profile, monitored_messages};
use gridmoot_api::name::NodeName;
use gridmoot_platform::config::read_text;

use crate::output;

/// Make application profiles, and give them to the scheduler
#[derive(clap::Subcommand)]
pub enum Command {
    /// Print a profile, as JSON, from the output of Open MPI's monitoring
    Import {
        /// The .prof files of one run, or a log that holds their lines
        #[arg(required = true)]
        files: Vec<PathBuf>,
        /// How long each process computed, which the monitoring does not say
        #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration, default_value = "0s")]
        compute: Duration,
        /// How long each process waited in communication [default: the whole latency of each message]
        #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration, requires = "on")]
        blocked: Option<Duration>,
        /// The node that each rank ran on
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
            Self::Import { files, compute, blocked, on } => {
                let texts = files.iter().map(|file| read_text(file)).collect::<Result<Vec<_>>>()?;
                let messages: Vec<_> = texts.iter().flat_map(|text| monitored_messages(text)).collect();
                let last = messages.iter().map(|flow| flow.from.max(flow.to)).max();
                let last = last.context(
                    "found no messages: run with `--mca pml_monitoring_enable 1 --mca pml_monitoring_enable_output 1`",
                )?;
                ensure!(on.is_empty() || on.len() > last, "--on names {} nodes, but there is a rank {last}", on.len());
                let times = |rank: usize| ProcessTimes {
                    node: on.get(rank).cloned(),
                    compute_s: compute.as_secs_f64(),
                    blocked_s: blocked.map(|time| time.as_secs_f64()),
                };
                let profile = Profile {
                    processes: (0..on.len().max(last.min(MAX_PROCESSES) + 1)).map(times).collect(),
                    messages,
                };
                profile.validate()?;
                output::line(serde_json::to_string_pretty(&profile)?)
            }
        }
    }
}

pub fn read(file: &Path) -> Result<Profile> {
    let context = || format!("{} is not a profile such as `gridmoot cluster profile import` prints", file.display());
    let profile: Profile = gridmoot_api::json::parse(read_text(file)?.as_bytes()).with_context(context)?;
    profile.validate().with_context(context)?;
    Ok(profile)
}
