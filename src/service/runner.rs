//! `gridmoot runner`: what a scheduler runs in place of a job. Site brokers start it; people do not.

use std::path::PathBuf;

use anyhow::Result;
use gridmoot_api::id::AttemptId;
use gridmoot_node::runner;
use gridmoot_node::spool::Spool;

/// Run jobs on a site broker's behalf
#[derive(clap::Args)]
#[command(hide = true)]
pub struct Args {
    /// The VO's folder within the site's work folder
    spool: PathBuf,
    /// The attempt to run. Without it, attempts are read from the socket that is standard input
    attempt: Option<AttemptId>,
    /// Switch to this account first
    #[arg(long, conflicts_with = "attempt")]
    account: Option<String>,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let spool = Spool::new(self.spool);
        match self.attempt {
            Some(attempt) => runner::run_one(&spool, attempt),
            None => runner::serve(&spool, self.account.as_deref()),
        }
    }
}
