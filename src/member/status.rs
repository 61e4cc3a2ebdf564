//! `gridmoot status`

use anyhow::Result;
use comfy_table::Cell;
use gridmoot_api::ending::Usage;
use gridmoot_api::id::JobId;
use gridmoot_api::job::Job;
use gridmoot_api::spec::Resources;

use super::{command_line, follow, state_cell};
use crate::connection::Connection;
use crate::output::{self, Format, moment};

/// Show one job
#[derive(clap::Args)]
pub struct Args {
    job: JobId,
    /// First wait for the job to end
    #[arg(short, long)]
    wait: bool,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    connection: Connection,
}

impl Args {
    pub async fn run(self) -> Result<()> {
        let client = self.connection.member()?;
        let job = follow::job(&client, self.job, self.wait).await?;
        self.format.print(&job, describe)
    }
}

fn describe(job: &Job) -> String {
    let cancelling = (job.cancel_requested && !job.state.is_final()).then(|| "being cancelled".into());
    let message = job.message.as_deref().filter(|&message| message != <&str>::from(job.state));
    let started = |at| format!("{}, after {}", moment(at), output::elapsed(job.submitted_at, Some(at)));
    let facts = [
        ("Result", message.map(output::inert).or(cancelling)),
        ("Elements", job.elements.map(|elements| elements.to_string())),
        ("Index", job.spec.array_index().map(|index| index.to_string())),
        ("Name", job.spec.name.as_deref().map(output::inert)),
        ("Command", Some(command_line(job.spec.first_command()))),
        ("Steps", (job.spec.steps.len() > 1).then(|| job.spec.steps.len().to_string())),
        ("Image", job.spec.images().next().cloned()),
        ("Owner", Some(format!("{} of {}", job.user, job.vo))),
        ("Site", job.site.as_ref().map(ToString::to_string)),
        ("Attempts", (job.attempts > 1).then(|| job.attempts.to_string())),
        ("Asked for", Some(asked_for(&job.spec.resources))),
        ("Submitted", Some(moment(job.submitted_at))),
        ("Started", job.started_at.map(started)),
        ("Ended", job.ended_at.map(moment)),
        ("Used", job.usage.map(used)),
    ];
    let known = facts.into_iter().filter_map(|(title, fact)| Some([Cell::new(title), fact?.into()]));
    output::table(
        &[],
        [["Job".into(), job.id.into()], ["State".into(), state_cell(job.state)]].into_iter().chain(known),
    )
}

fn asked_for(resources: &Resources) -> String {
    let amounts = [
        Some(output::plural(resources.cpus.into(), "CPU")),
        (resources.gpus > 0).then(|| output::plural(resources.gpus.into(), "GPU")),
        (resources.memory_mb > 0).then(|| format!("{} of memory", output::mebibytes(resources.memory_mb))),
        (resources.disk_mb > 0).then(|| format!("{} of disk", output::mebibytes(resources.disk_mb))),
    ];
    let amounts = amounts.into_iter().flatten().collect::<Vec<_>>().join(", ");
    let nodes = if resources.nodes > 1 { format!(" on each of {} nodes", resources.nodes) } else { String::new() };
    format!("{amounts}{nodes}, for {}", output::seconds(resources.walltime_s.into()))
}

fn used(usage: Usage) -> String {
    let memory = output::mebibytes(usage.max_memory_mb);
    format!("{} of CPU in {}, at most {memory} of memory", output::seconds(usage.cpu_s), output::seconds(usage.wall_s))
}
