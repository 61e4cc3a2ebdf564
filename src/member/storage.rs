//! `gridmoot storage`

use std::time::Duration;

use anyhow::Result;
use bytesize::ByteSize;
use gridmoot_api::files::{Prune, StorageUse};

use crate::connection::Connection;
use crate::output::{self, Format};
use crate::units;

/// Show how much of its quota your VO's uploads and outputs take, or delete your own
#[derive(clap::Args)]
pub struct Args {
    /// Delete your uploads and kept outputs that no job has used for this long, as in 7d
    #[arg(long, value_name = "DURATION", value_parser = units::seconds)]
    prune: Option<u32>,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    connection: Connection,
}

impl Args {
    pub async fn run(self) -> Result<()> {
        let client = self.connection.member()?;
        let storage = match self.prune {
            Some(unused_for_s) => client.prune(Prune { unused_for_s }).await?,
            None => client.storage().await?,
        };
        self.format.print(&storage, |&StorageUse { used_bytes, quota_bytes, keep_s }| {
            let keep = output::duration(Duration::from_secs(keep_s));
            format!(
                "{} of {} used. A file is kept for {keep} after its last use.",
                ByteSize(used_bytes),
                ByteSize(quota_bytes)
            )
        })
    }
}
