//! `gridmoot admin audit`

use anyhow::Result;
use gridmoot_api::audit::{AuditEntry, AuditFilter, AuditLog};
use gridmoot_api::client::Client;

use crate::output::{self, Format};

#[derive(clap::Args)]
pub struct Args {
    /// At most this many entries, up to 1000 [default: 100]
    #[arg(long, value_name = "N")]
    limit: Option<u32>,
    /// Only entries whose number is below this
    #[arg(long, value_name = "NUMBER")]
    before: Option<i64>,
}

impl Args {
    pub async fn run(self, client: &Client, format: Format) -> Result<()> {
        format.print(&client.audit_log(AuditFilter { before: self.before, limit: self.limit }).await?, table)
    }
}

fn table(log: &AuditLog) -> String {
    let row = |entry: &AuditEntry| {
        let (at, token) = (output::moment(entry.at), output::or_dash(entry.token));
        [entry.number.to_string(), at, entry.actor.to_string(), token, entry.action.to_string(), entry.subject.clone()]
    };
    output::table(&["NUMBER", "TIME", "ACTOR", "TOKEN", "ACTION", "SUBJECT"], log.entries.iter().map(row))
}
