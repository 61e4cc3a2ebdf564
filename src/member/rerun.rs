//! `gridmoot rerun`

use std::process::ExitCode;

use anyhow::Result;
use gridmoot_api::id::JobId;

use super::{submit, submit_once};
use crate::connection::Connection;
use crate::output::Format;

/// Run again the elements of an array that did not succeed, as a new array, and print its id
#[derive(clap::Args)]
pub struct Args {
    array: JobId,
    /// Show progress, then print the elements' output, and exit with 0 only if all succeeded
    #[arg(short, long)]
    wait: bool,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    connection: Connection,
}

impl Args {
    pub async fn run(self) -> Result<ExitCode> {
        let client = self.connection.member()?;
        let job = submit_once(None, async |key| client.rerun(self.array, Some(key)).await).await?;
        submit::conclude(&client, &job, self.wait, self.format).await
    }
}
