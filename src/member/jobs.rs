//! `gridmoot jobs`

use anyhow::Result;
use comfy_table::Cell;
use gridmoot_api::array::ElementFilter;
use gridmoot_api::ending::Reason;
use gridmoot_api::id::JobId;
use gridmoot_api::job::{Job, JobFilter, JobPage, JobState};
use gridmoot_api::limits::PAGE_JOBS;
use gridmoot_api::name::{SiteName, UserName, VoName};

use super::{command_line, state_cell};
use crate::connection::Connection;
use crate::output::{self, Format};
use crate::units::named;

const LABEL_WIDTH: usize = 40;

/// List your VO's jobs, newest first
#[derive(clap::Args)]
pub struct Args {
    /// Only jobs in these states
    #[arg(short, long = "state", value_name = "STATE", value_delimiter = ',')]
    #[arg(value_parser = named::<JobState>(), ignore_case = true)]
    states: Vec<JobState>,
    /// Only jobs at this site
    #[arg(long)]
    site: Option<SiteName>,
    /// Only this user's jobs
    #[arg(short, long)]
    user: Option<UserName>,
    /// Only this VO's jobs, for an admin or an operator
    #[arg(long)]
    vo: Option<VoName>,
    /// Only jobs whose name starts with this
    #[arg(short, long)]
    name: Option<String>,
    /// List this array's elements instead, in order of index
    #[arg(long, value_name = "ID", conflicts_with_all = ["site", "user", "vo", "name"])]
    array: Option<JobId>,
    /// Show at most this many
    #[arg(short, long, value_name = "N", default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..))]
    limit: u32,
    /// Show all of them
    #[arg(short, long, conflicts_with = "limit")]
    all: bool,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    connection: Connection,
}

impl Args {
    pub async fn run(self) -> Result<()> {
        let client = self.connection.member()?;
        let states: Vec<&str> = self.states.iter().map(Into::into).collect();
        let state = (!states.is_empty()).then(|| states.join(","));
        let Self { site, user, vo, name, .. } = self;
        let mut filter = JobFilter { state, site, user, vo, name, ..JobFilter::default() };
        let is_filtered = filter != JobFilter::default() || self.array.is_some();
        let mut wanted = if self.all { u32::MAX } else { self.limit };
        let mut jobs = Vec::new();
        loop {
            filter.limit = Some(wanted.min(PAGE_JOBS));
            let page = match self.array {
                None => client.jobs(&filter).await?,
                Some(array) => {
                    let JobFilter { state, limit, cursor, .. } = filter.clone();
                    client.elements(array, &ElementFilter { state, limit, cursor }).await?
                }
            };
            wanted = wanted.saturating_sub(page.jobs.len() as u32);
            jobs.extend(page.jobs);
            filter.cursor = page.next_cursor;
            if wanted == 0 || filter.cursor.is_none() {
                break;
            }
        }
        let list = JobPage { jobs, next_cursor: filter.cursor };
        self.format.print(&list, |list| match &list.jobs[..] {
            [] if is_filtered => "No job matches.".into(),
            [] => "No jobs. To submit one: gridmoot submit -- hostname".into(),
            jobs => table(jobs),
        })?;
        if !self.format.json && list.next_cursor.is_some() {
            output::note("there are more jobs: raise --limit, or give --all");
        }
        Ok(())
    }
}

/// Owners are shown when there are several.
fn table(jobs: &[Job]) -> String {
    let are_mixed = jobs.windows(2).any(|pair| (&pair[0].vo, &pair[0].user) != (&pair[1].vo, &pair[1].user));
    let mut header = vec!["ID", "STATE", "SITE", "CPUS", "WAITED", "RAN", "EXIT", "NAME"];
    header.extend(are_mixed.then_some("OWNER"));
    let owner = |job: &Job| are_mixed.then(|| format!("{} of {}", job.user, job.vo).into());
    output::table(&header, jobs.iter().map(|job| row(job).into_iter().chain(owner(job))))
}

fn row(job: &Job) -> [Cell; 8] {
    let label = job.spec.name.as_deref().map_or_else(|| command_line(job.spec.first_command()), output::inert);
    let label = match (job.spec.array_index(), job.elements) {
        (Some(index), _) => format!("[{index}] {label}"),
        (_, Some(elements)) => format!("[{}/{} ended] {label}", elements.ended(), elements.total()),
        _ => label,
    };
    let exit = match job.reason {
        Some(Reason::Exited | Reason::Cancelled) | None => output::or_dash(job.exit_code),
        Some(reason) => <&str>::from(reason).into(),
    };
    [
        job.id.into(),
        state_cell(job.state),
        output::or_dash(job.site.as_ref()).into(),
        job.spec.resources.total_cpus().into(),
        output::elapsed(job.submitted_at, job.started_at.or(job.ended_at)).into(),
        output::or_dash(job.started_at.map(|start| output::elapsed(start, job.ended_at))).into(),
        exit.into(),
        console::truncate_str(&label, LABEL_WIDTH, "…").into(),
    ]
}
