//! `gridmoot workflow`

mod file;
mod tables;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use gridmoot_api::client::Client;
use gridmoot_api::job::JobState;
use gridmoot_api::limits::PAGE_JOBS;
use gridmoot_api::name::UserName;
use gridmoot_api::workflow::{WorkflowFilter, WorkflowHead, WorkflowId, WorkflowPolicy};

use crate::connection::Connection;
use crate::member::{cancel, progress, submit_once};
use crate::output::{self, Format};
use crate::units::named;

/// Run graphs of jobs that wait for each other and pass files on
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Submit a workflow, and print its id
    Submit {
        /// A `.toml` file, or else JSON as the REST API takes it
        file: PathBuf,
        /// How to order tasks and choose their sites [default: the file's, or else the federation's]
        #[arg(long, value_parser = named::<WorkflowPolicy>())]
        policy: Option<WorkflowPolicy>,
        /// Submitting again with the same key gives the first workflow, not another
        #[arg(long, value_name = "KEY")]
        idempotency_key: Option<String>,
        #[command(flatten)]
        wait: Wait,
    },
    /// Show a workflow's tasks, its critical path and its expected finish
    Status {
        workflow: WorkflowId,
        /// List every task, however many there are
        #[arg(short, long)]
        all: bool,
        /// First wait for the workflow to end
        #[arg(short, long)]
        wait: bool,
    },
    /// List your VO's workflows, newest first
    List {
        /// Only those in this state
        #[arg(short, long, value_parser = named::<JobState>(), ignore_case = true)]
        state: Option<JobState>,
        /// Only this user's
        #[arg(short, long)]
        user: Option<UserName>,
        /// Show at most this many
        #[arg(short, long, value_name = "N", default_value_t = 50)]
        #[arg(value_parser = clap::value_parser!(u32).range(1..=i64::from(PAGE_JOBS)))]
        limit: u32,
    },
    /// Cancel every task that has not ended
    Cancel { workflow: WorkflowId },
    /// Run again the tasks that did not succeed, in a workflow that has ended
    Resume {
        workflow: WorkflowId,
        #[command(flatten)]
        wait: Wait,
    },
}

#[derive(clap::Args)]
struct Wait {
    /// Show progress, then the status, and exit with 0 only if every task succeeded
    #[arg(short, long)]
    wait: bool,
}

impl Args {
    pub async fn run(self) -> Result<ExitCode> {
        let (client, format) = (|| self.connection.member(), self.format);
        match self.command {
            Command::Submit { file, policy, idempotency_key, wait } => {
                let ((mut spec, uploads), client) = (file::read(&file).await?, client()?);
                uploads.send(&client).await?;
                spec.policy = policy.or(spec.policy);
                let head = submit_once(idempotency_key, async |key| client.submit_workflow(&spec, Some(key)).await);
                return wait.conclude(&client, &head.await?, format).await;
            }
            Command::Resume { workflow, wait } => {
                let client = client()?;
                return wait.conclude(&client, &client.resume_workflow(workflow).await?, format).await;
            }
            Command::Status { workflow, all, wait } => {
                let client = client()?;
                if wait {
                    end(&client, workflow).await?;
                }
                format.print(&client.workflow(workflow).await?, |workflow| tables::status(workflow, all))
            }
            Command::List { state, user, limit } => {
                let page =
                    client()?.workflows(&WorkflowFilter { state, user, limit: Some(limit), cursor: None }).await?;
                format.print(&page, |page| tables::list(&page.workflows))
            }
            Command::Cancel { workflow } => {
                format.print(&client()?.cancel_workflow(workflow).await?, |head| cancel::outcome(head.id, head.state))
            }
        }
        .map(|()| ExitCode::SUCCESS)
    }
}

impl Wait {
    async fn conclude(self, client: &Client, head: &WorkflowHead, format: Format) -> Result<ExitCode> {
        if !self.wait {
            return format.print(head, |head| head.id).map(|()| ExitCode::SUCCESS);
        }
        tokio::select! {
            ended = end(client, head.id) => ended?,
            _ = tokio::signal::ctrl_c() => {
                output::note(format!("the workflow goes on; to stop it, run: gridmoot workflow cancel {}", head.id));
                return Ok(ExitCode::from(130));
            }
        }
        let workflow = client.workflow(head.id).await?;
        format.print(&workflow, |workflow| tables::status(workflow, false))?;
        if workflow.head.state == JobState::Succeeded {
            return Ok(ExitCode::SUCCESS);
        }
        let (id, state) = (head.id, workflow.head.state);
        if let Some((name, task)) = workflow.tasks.iter().find(|(_, task)| task.state == JobState::Failed) {
            output::note(format!("to see what {} printed: gridmoot logs {}", output::inert(name), task.id));
        }
        output::note(format!("workflow {state}; to run what is left: gridmoot workflow resume {id}"));
        Ok(ExitCode::FAILURE)
    }
}

async fn end(client: &Client, id: WorkflowId) -> Result<()> {
    let wait = async |wait_s| client.wait_for_workflow(id, wait_s).await;
    progress::until_end(wait, |head| (head.state, head.counts)).await.map(drop)
}
