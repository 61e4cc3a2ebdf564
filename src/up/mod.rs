//! `gridmoot up` and `gridmoot down`: a whole federation on this machine.

mod background;
mod federation;
mod layout;

use std::path::PathBuf;

use anyhow::Result;
use gridmoot_platform::service::termination;
use gridmoot_platform::telemetry;
use serde::{Deserialize, Serialize};
use tracing::level_filters::LevelFilter;
use url::Url;

pub use self::background::Down;
use self::federation::Federation;
use self::layout::{Choices, Layout};
use crate::connection;
use crate::output::Format;

/// Run a whole federation on this machine: a database, a meta-broker, the VO `demo` and a few sites
///
/// The same folder resumes with its jobs, tokens, port and sites, however it was stopped.
#[derive(clap::Args)]
pub struct Args {
    /// Where to keep its state [default: ~/.local/state/gridmoot, where other commands find it with no set-up]
    #[arg(long)]
    dir: Option<PathBuf>,
    #[command(flatten)]
    choices: Choices,
    /// Return once it is ready, and leave it running until `gridmoot down`
    #[arg(short, long)]
    detach: bool,
    #[command(flatten)]
    format: Format,
}

/// What `up` prints once jobs can be submitted.
#[derive(Serialize, Deserialize)]
struct Ready {
    url: Url,
    env_file: PathBuf,
    #[serde(flatten)]
    layout: Layout,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let dir = self.dir.clone().map_or_else(connection::default_dir, Ok)?;
        if self.detach {
            return self.announce(&background::start(&dir, &self.choices)?);
        }
        let _telemetry = telemetry::init("gridmoot", LevelFilter::WARN)?;
        tokio::runtime::Runtime::new()?.block_on(async {
            let signal = termination()?;
            let (federation, ready) = Federation::start(&dir, &self.choices).await?;
            // A reader that has gone is no reason to stop the jobs.
            self.announce(&ready).ok();
            federation.run_until(signal).await
        })
    }

    fn announce(&self, ready: &Ready) -> Result<()> {
        self.format.print(ready, |Ready { url, env_file, layout: Layout { sites, cpus, .. } }| {
            let quoted = |path: &PathBuf| shlex::try_quote(&path.to_string_lossy()).unwrap_or_default().into_owned();
            let set_up = self.dir.as_ref().map(|_| format!("  . {}\n", quoted(env_file))).unwrap_or_default();
            let (place, stop) = match (self.detach, &self.dir) {
                (false, _) => ("In another terminal, try", "Ctrl-C".into()),
                (true, None) => ("Try", "`gridmoot down`".into()),
                (true, Some(dir)) => ("Try", format!("`gridmoot down --dir {}`", quoted(dir))),
            };
            format!(
                "Gridmoot is up at {url} (sites: {sites}, CPUs at each: {cpus}). Its tokens are in {}.\n\n\
                 {place}:\n{set_up}  gridmoot submit --wait -- hostname\n  gridmoot jobs\n  gridmoot sites\n\n\
                 {stop} stops it. Running jobs go on, and are found again at the next start.",
                env_file.display()
            )
        })
    }
}
