//! `gridmoot launch`: what a job with several nodes runs in place of `ssh`.

use std::process::ExitCode;

use anyhow::{Result, bail};
use gridmoot_api::ending::Ending;

/// Run a command on another node of the job that this is called from
#[derive(clap::Args)]
#[command(hide = true)]
pub struct Args {
    /// A name from GRIDMOOT_NODES, or an address from GRIDMOOT_HOSTFILE
    node: String,
    /// Joined with spaces, and read by a shell there
    #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
    command: Vec<String>,
}

impl Args {
    pub async fn run(self) -> Result<ExitCode> {
        match gridmoot_node::agent::launcher::launch(self.node, &self.command).await? {
            Ending::Exited { code } => Ok(ExitCode::from(code as u8)),
            ending => bail!("the launched command: {ending}"),
        }
    }
}
