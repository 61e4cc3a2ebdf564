//! `gridmoot admin`: the commands of a federation's admins.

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
    /// Add, list and remove sites
    #[command(subcommand)]
    Site(site::Command),
    /// Add and list virtual organizations
    #[command(subcommand)]
    Vo(vo::Command),
    /// Issue, list and revoke tokens
    #[command(subcommand)]
    Token(token::Command),
}

impl Args {
    pub async fn run(self) -> Result<()> {
        let client = self.connection.admin()?;
        match self.command {
            Command::Site(command) => command.run(&client, self.format).await,
            Command::Vo(command) => command.run(&client, self.format).await,
            Command::Token(command) => command.run(&client, self.format).await,
        }
    }
}

/// The secret stands alone on standard output, so that it can be redirected into a token file.
fn print_token(issued: &IssuedToken, format: Format, next_step: &str) -> Result<()> {
    format.print(issued, |issued| issued.token.clone())?;
    if !format.json {
        output::note(format!("That is the token of {}; it is not shown again. {next_step}", issued.info.bearer));
    }
    Ok(())
}
