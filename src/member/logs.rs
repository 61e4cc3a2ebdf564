//! `gridmoot logs`

use std::io::{stderr, stdout};

use anyhow::Result;
use gridmoot_api::id::JobId;
use gridmoot_api::job::LogStream;

use super::follow;
use crate::connection::Connection;
use crate::output::Format;

/// Print a job's standard output and standard error
#[derive(clap::Args)]
pub struct Args {
    job: JobId,
    /// Keep printing until the job ends
    #[arg(short, long)]
    follow: bool,
    /// Print only its standard error, on standard output
    #[arg(long, conflicts_with = "json")]
    stderr: bool,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    connection: Connection,
}

impl Args {
    pub async fn run(self) -> Result<()> {
        let client = self.connection.member()?;
        let copy = async |stream, sink: &mut dyn std::io::Write| {
            follow::log(&client, self.job, stream, self.follow, sink).await
        };
        let both = async |out: &mut dyn std::io::Write, err: &mut dyn std::io::Write| {
            tokio::try_join!(copy(LogStream::Stdout, out), copy(LogStream::Stderr, err)).map(drop)
        };
        if self.stderr {
            return copy(LogStream::Stderr, &mut stdout()).await;
        }
        if !self.format.json {
            return both(&mut stdout(), &mut stderr()).await;
        }
        let (mut out, mut err) = (Vec::new(), Vec::new());
        both(&mut out, &mut err).await?;
        let logs =
            serde_json::json!({"stdout": String::from_utf8_lossy(&out), "stderr": String::from_utf8_lossy(&err)});
        self.format.print(&logs, ToString::to_string)
    }
}
