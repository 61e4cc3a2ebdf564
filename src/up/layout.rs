//! The size and port of a local federation: as asked, or else as they were last time.

use std::path::{Path, PathBuf};

use anyhow::Result;
use gridmoot_platform::config;
use gridmoot_platform::http::ListenConfig;
use serde::{Deserialize, Serialize};

const FILE: &str = "up.toml";
/// Enough to try the examples on the smallest machine.
const FEWEST_DEFAULT_CPUS: u32 = 4;

#[derive(clap::Args)]
pub struct Choices {
    /// The meta-broker's port on 127.0.0.1; 0 picks a free one [default: 7470 if that is free]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// How many sites to run [default: 3]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(..=100))]
    sites: Option<u32>,
    /// The CPUs that each site offers, even more than the machine has [default: the machine's, and at least 4]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    cpus: Option<u32>,
    /// Open a folder to jobs' file:// URLs, for reading and writing, and show it in images; for this run only
    #[arg(long, value_name = "DIR")]
    pub share: Vec<PathBuf>,
}

impl Choices {
    /// The port, if no other will do.
    pub fn fixed_port(&self) -> Option<u16> {
        self.port.filter(|&port| port != 0)
    }

    /// The flags that give these choices.
    pub fn flags(&self) -> impl Iterator<Item = String> {
        let chosen = [("port", self.port.map(u32::from)), ("sites", self.sites), ("cpus", self.cpus)];
        let shared = self.share.iter().flat_map(std::path::absolute).map(|dir| format!("--share={}", dir.display()));
        chosen.into_iter().filter_map(|(name, value)| Some(format!("--{name}={}", value?))).chain(shared)
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Layout {
    pub port: u16,
    pub sites: u32,
    pub cpus: u32,
}

impl Layout {
    pub fn choose(dir: &Path, choices: &Choices) -> Result<Self> {
        let file = dir.join(FILE);
        let last = if file.exists() { config::load(&file)? } else { Self::first(choices) };
        Ok(Self {
            port: choices.fixed_port().unwrap_or(last.port),
            sites: choices.sites.unwrap_or(last.sites),
            cpus: choices.cpus.unwrap_or(last.cpus),
        })
    }

    fn first(choices: &Choices) -> Self {
        let cpus = std::thread::available_parallelism().map_or(0, |cpus| cpus.get() as u32);
        Self { port: choices.port.unwrap_or(ListenConfig::DEFAULT_PORT), sites: 3, cpus: cpus.max(FEWEST_DEFAULT_CPUS) }
    }

    pub fn save(&self, dir: &Path) -> Result<()> {
        config::write_secret(&dir.join(FILE), &toml::to_string(self)?)
    }
}
