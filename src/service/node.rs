//! `gridmoot node`: one node agent.

use std::net::IpAddr;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use gridmoot_api::client::Client;
use gridmoot_node::agent::{self, Config};
use gridmoot_platform::config::{read_secret, read_text};
use gridmoot_platform::service::{CancellationToken, Service};
use gridmoot_platform::state_dir::StateDir;
use url::Url;

use crate::units;

/// Join this machine to a site's built-in scheduler, as a node
#[derive(clap::Args)]
#[command(after_help = "The site's operator makes the token with `gridmoot cluster add NAME`. \
                        Running jobs outlive the agent.")]
pub struct Args {
    /// Where the site broker listens for nodes
    #[arg(long, value_name = "URL", value_parser = units::url)]
    site: Url,
    /// A file that holds this node's token
    #[arg(long, value_name = "FILE")]
    token_file: PathBuf,
    /// The authority of the site broker's certificate, if this machine does not already trust it
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// The state folder, in which jobs run
    #[arg(long, default_value = "/var/lib/gridmoot-node")]
    dir: PathBuf,
    /// Where other nodes reach this one [default: the address that faces the site broker]
    #[arg(long, value_name = "IP")]
    address: Option<IpAddr>,
    /// CPUs to offer [default: all]
    #[arg(long, value_name = "N")]
    cpus: Option<u32>,
    /// Memory to offer, as in 64G [default: all]
    #[arg(long, value_name = "SIZE", value_parser = units::mebibytes)]
    memory: Option<u64>,
    /// GPUs to offer
    #[arg(long, value_name = "N", default_value_t = 0)]
    gpus: u32,
    /// A feature that jobs may require
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    feature: Vec<String>,
    /// Nodes of one class share their execution history [default: the processor's model]
    #[arg(long, value_name = "NAME")]
    class: Option<String>,
    /// Its speed beside the other nodes' [default: from a short benchmark]
    #[arg(long)]
    speed: Option<f32>,
    /// Let the site's operators run commands here, under this agent's account
    #[arg(long)]
    allow_exec: bool,
}

impl Args {
    pub fn run(self) -> Result<()> {
        super::run("gridmoot-node", self.start())
    }

    async fn start(self) -> Result<Service> {
        let token = read_secret(&self.token_file)?;
        if self.token_file.metadata()?.permissions().mode() & 0o077 != 0 {
            std::fs::set_permissions(&self.token_file, PermissionsExt::from_mode(0o600)).with_context(|| {
                format!("jobs could read {}: make it readable by its owner alone", self.token_file.display())
            })?;
        }
        let ca_pem = self.ca_file.as_deref().map(read_text).transpose()?;
        let site = Client::new(self.site, &token, ca_pem.as_ref().map(String::as_bytes))?;
        let state = StateDir::open(&self.dir).await?;
        let Self { address, cpus, memory: memory_mb, gpus, feature: features, class, speed, allow_exec, .. } = self;
        let dir = state.path().into();
        let config = Config { site, ca_pem, dir, address, cpus, memory_mb, gpus, features, class, speed, allow_exec };
        let stop = CancellationToken::new();
        Ok(Service::spawn(stop.clone(), async move {
            let _lock = state;
            stop.run_until_cancelled(agent::run(config)).await.unwrap_or(Ok(()))
        }))
    }
}
