//! `gridmoot cancel`

use std::fmt::Display;

use anyhow::{Result, bail};
use futures_util::{StreamExt, stream};
use gridmoot_api::id::JobId;
use gridmoot_api::job::{Job, JobState};

use crate::connection::Connection;
use crate::output::{self, Format};

const CONCURRENT_CALLS: usize = 32;

/// Cancel jobs, whether or not they have started
#[derive(clap::Args)]
pub struct Args {
    #[arg(required = true, value_name = "JOB")]
    jobs: Vec<JobId>,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    connection: Connection,
}

impl Args {
    /// One job that cannot be cancelled does not spare the others.
    pub async fn run(self) -> Result<()> {
        let client = self.connection.member()?;
        let answers = stream::iter(&self.jobs).map(|&id| client.cancel(id)).buffered(CONCURRENT_CALLS);
        let (mut jobs, mut failures) = (Vec::new(), Vec::new());
        for (id, answer) in self.jobs.iter().zip(answers.collect::<Vec<_>>().await) {
            match answer {
                Ok(job) => jobs.push(job),
                Err(error) => failures.push(format!("cannot cancel {id}: {}", output::cause(&error.into()))),
            }
        }
        match jobs.as_slice() {
            [] => {}
            [job] if self.jobs.len() == 1 => self.format.print(job, job_outcome)?,
            _ => self.format.print(&jobs, |jobs| jobs.iter().map(job_outcome).collect::<Vec<_>>().join("\n"))?,
        }
        if !failures.is_empty() {
            bail!(output::inert(&failures.join("; ")));
        }
        Ok(())
    }
}

fn job_outcome(job: &Job) -> String {
    outcome(job.id, job.state)
}

/// What has come of cancelling a job or a workflow.
pub fn outcome(id: impl Display, state: JobState) -> String {
    match state {
        JobState::Cancelled => format!("{id} is cancelled"),
        state if state.is_final() => format!("{id} had already {state}"),
        _ => format!("{id} is being cancelled"),
    }
}
