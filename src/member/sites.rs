//! `gridmoot sites`

use anyhow::Result;
use gridmoot_api::name::VoName;
use gridmoot_api::site::{Site, SiteList};
use gridmoot_api::summary::{Load, Summary};

use crate::connection::Connection;
use crate::output::{self, Format};

/// List the sites, with their load
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    connection: Connection,
}

impl Args {
    pub async fn run(self) -> Result<()> {
        self.format.print(&self.connection.member()?.sites().await?, table)
    }
}

pub fn table(list: &SiteList) -> String {
    if list.sites.is_empty() {
        return "No sites. An admin adds one with: gridmoot admin site add NAME".into();
    }
    output::table(
        &["SITE", "STATE", "CPUS", "BUSY", "RUNNING", "QUEUED", "LAST SEEN", "VOS"],
        list.sites.iter().map(row),
    )
}

fn row(site: &Site) -> [String; 8] {
    let load = |figure: fn(&Load) -> u64| output::or_dash(site.summary.as_ref().map(|summary| figure(&summary.load)));
    let vos = |summary: &Summary| summary.vos.iter().map(VoName::as_str).collect::<Vec<_>>().join(",");
    [
        site.name.to_string(),
        site.state.to_string(),
        load(|load| load.cpus),
        load(|load| load.busy_cpus),
        load(|load| load.running_jobs),
        load(|load| load.queued_jobs),
        output::or_dash(site.last_seen_at.map(|seen| format!("{} ago", output::elapsed(seen, None)))),
        output::or_dash(site.summary.as_deref().map(vos)),
    ]
}
