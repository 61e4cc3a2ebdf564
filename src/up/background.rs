//! Starts a local federation in the background, and stops one.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use gridmoot_platform::state_dir::StateDir;
use nix::sys::signal::{Signal, kill};

use super::{Choices, Ready};
use crate::connection;
use crate::output::Format;

/// Runs `gridmoot up` again in a group of its own, and waits for its word that it is ready.
pub fn start(dir: &Path, choices: &Choices) -> Result<Ready> {
    if StateDir::holder(dir).is_some() {
        bail!("a federation is already running in {}", dir.display());
    }
    StateDir::create(dir)?;
    let log = dir.join("up.log");
    let mut child = Command::new(std::env::current_exe()?)
        .args(["up", "--json", "--dir"])
        .arg(dir)
        .args(choices.flags())
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(File::options().create(true).write(true).truncate(true).mode(0o600).open(&log)?)
        .process_group(0)
        .spawn()?;
    let said = child.stdout.take().context("the output is piped")?;
    if let Some(Ok(ready)) = serde_json::Deserializer::from_reader(said).into_iter().next() {
        return Ok(ready);
    }
    child.wait()?;
    std::io::stderr().write_all(&std::fs::read(log)?)?;
    bail!("the federation did not start")
}

/// Stop the federation that `gridmoot up` runs. Its state is kept
#[derive(clap::Args)]
pub struct Down {
    /// Its state folder [default: ~/.local/state/gridmoot]
    #[arg(long)]
    dir: Option<PathBuf>,
    #[command(flatten)]
    format: Format,
}

impl Down {
    pub fn run(self) -> Result<()> {
        let dir = self.dir.map_or_else(connection::default_dir, Ok)?;
        let holder = StateDir::holder(&dir);
        if let Some(pid) = holder {
            kill(pid, Signal::SIGTERM).with_context(|| format!("cannot stop process {pid}"))?;
            while StateDir::holder(&dir) == holder {
                std::thread::sleep(Duration::from_millis(20));
            }
        }
        let words = if holder.is_some() { "Stopped." } else { "It was not running." };
        self.format.print(&serde_json::json!({"stopped": holder.is_some()}), |_| words)
    }
}
