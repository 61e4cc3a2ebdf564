//! `gridmoot admin export`

use std::path::PathBuf;

use anyhow::{Result, ensure};
use gridmoot_api::client::Client;
use gridmoot_api::job::JobFilter;
use gridmoot_api::limits::PAGE_JOBS;
use gridmoot_sim_harness::export::Export;
use serde::Serialize;

use crate::output::Format;

#[derive(clap::Args)]
pub struct Args {
    /// A new or empty folder, for scenario.toml and a trace of each site
    dir: PathBuf,
    /// Only the newest this many jobs [default: all that have run]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    jobs: Option<u32>,
}

#[derive(Serialize)]
struct Exported {
    sites: usize,
    jobs: usize,
    scenario: PathBuf,
}

impl Args {
    pub async fn run(self, client: &Client, format: Format) -> Result<()> {
        let is_used = self.dir.read_dir().is_ok_and(|mut entries| entries.next().is_some());
        ensure!(!is_used, "{} is not empty: name a new folder", self.dir.display());
        let mut export = Export::new(&client.sites().await?.sites)?;
        let mut filter = JobFilter { state: Some("succeeded,failed".into()), ..JobFilter::default() };
        loop {
            let wanted = self.jobs.map_or(PAGE_JOBS, |most| most - export.job_count() as u32);
            if wanted == 0 {
                break;
            }
            filter.limit = Some(wanted.min(PAGE_JOBS));
            let page = client.jobs(&filter).await?;
            page.jobs.iter().for_each(|job| export.add(job));
            let Some(cursor) = page.next_cursor else { break };
            filter.cursor = Some(cursor);
        }
        let (sites, jobs) = (export.site_count(), export.job_count());
        format.print(&Exported { sites, jobs, scenario: export.write(&self.dir)? }, |Exported { scenario, .. }| {
            format!("Wrote {} (sites: {sites}, jobs: {jobs}). `gridmoot sim compare` runs it.", scenario.display())
        })
    }
}
