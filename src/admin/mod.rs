//! `gridmoot admin`: the commands of a federation's admins.

mod audit;
mod export;
mod peer;
mod site;
mod token;
mod vo;

use anyhow::Result;
use gridmoot_api::admin::IssuedToken;

use crate::connection::Connection;
use crate::output::{self, Format};

/// Manage the federation's sites, VOs and tokens
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Add, list, drain and remove sites
    #[command(subcommand)]
    Site(site::Command),
    /// Let another federation join as a site
    #[command(subcommand)]
    Peer(peer::Command),
    /// Add and list virtual organizations, and set their shares
    #[command(subcommand)]
    Vo(vo::Command),
    /// Issue, list, rotate and revoke tokens
    #[command(subcommand)]
    Token(token::Command),
    /// List what admins and operators have changed, newest first
    Audit(audit::Args),
    /// Write the sites and their jobs as a scenario, for what-if runs in the simulator
    Export(export::Args),
}

impl Args {
    pub async fn run(self) -> Result<()> {
        let client = self.connection.admin()?;
        match self.command {
            Command::Site(command) => command.run(&client, self.format).await,
            Command::Peer(command) => command.run(&client, self.format).await,
            Command::Audit(args) => args.run(&client, self.format).await,
            Command::Export(args) => args.run(&client, self.format).await,
            Command::Vo(command) => command.run(&client, self.format).await,
            Command::Token(command) => command.run(&client, self.format).await,
        }
    }
}

/// The secret stands alone on standard output, so that it can be redirected into a token file.
fn print_token(issued: &IssuedToken, format: Format, next_step: &str) -> Result<()> {
    format.print_secret(issued, |issued| issued.token.clone())?;
    if !format.json {
        output::note(format!("That is the token of {}; it is not shown again. {next_step}", issued.info.bearer));
    }
    Ok(())
}
