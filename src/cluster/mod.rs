//! `gridmoot cluster`: a site's nodes as one system, for its operators.

mod exec;
pub mod launch;
mod mapping;
mod profile;
mod site;
mod view;

use std::process::ExitCode;

use anyhow::Result;
use gridmoot_api::cluster::{Change, Holder};
use gridmoot_api::id::JobId;
use gridmoot_api::name::NodeName;

use self::site::{Connection, Site};
use crate::output::Format;
use crate::units;

/// Operate the nodes of a site's built-in scheduler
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
    /// Show the nodes, and the jobs that run or wait
    Status,
    /// Show each node's load, over and over
    Top {
        /// Stop after this many screens [default: 1, unless the output is a terminal]
        #[arg(long, short = 'n', value_name = "N")]
        count: Option<u32>,
    },
    /// List the processes of all jobs on all nodes
    Ps,
    /// Stop running jobs, on all their nodes
    Kill {
        #[arg(required = true)]
        jobs: Vec<JobId>,
    },
    /// Give nodes no new jobs. Those that they have run on
    Drain {
        #[arg(required = true, value_delimiter = ',')]
        nodes: Vec<NodeName>,
        /// Shown beside them in `status`
        #[arg(long, default_value = "no reason given")]
        reason: String,
    },
    /// Give drained nodes jobs again
    Resume {
        #[arg(required = true, value_delimiter = ',')]
        nodes: Vec<NodeName>,
    },
    Exec(exec::Args),
    /// Print a new token for a node or an operator, in place of any earlier one
    Add {
        #[command(flatten)]
        who: Who,
        /// How long the token lasts [default: until it is replaced or removed]
        #[arg(long, value_name = "DURATION", value_parser = units::seconds)]
        expires_in: Option<u32>,
    },
    /// Revoke the token of a node or an operator. A node's running jobs are lost
    Remove(Who),
    /// Show what operators have done lately
    Audit,
    /// Measure the latency between nodes
    Calibrate {
        /// Measure only the pairs that include one of these
        #[arg(value_delimiter = ',')]
        nodes: Vec<NodeName>,
    },
    #[command(subcommand)]
    Profile(profile::Command),
    Map(mapping::Args),
}

#[derive(clap::Args)]
struct Who {
    name: String,
    /// The name is an operator's, and not a node's
    #[arg(long)]
    operator: bool,
}

impl Who {
    fn holder(&self) -> Result<Holder> {
        Ok(if self.operator { Holder::Operator(self.name.parse()?) } else { Holder::Node(self.name.parse()?) })
    }
}

impl Args {
    pub async fn run(self) -> Result<ExitCode> {
        let (site, format) = (|| self.connection.site(), self.format);
        let change = async |change| apply(&site()?, change, format).await;
        match self.command {
            Command::Exec(args) => return args.run(&site()?, format).await,
            Command::Status => view::status(&site()?, format).await,
            Command::Top { count } => view::top(&site()?, format, count).await,
            Command::Ps => view::processes(&site()?, format).await,
            Command::Audit => view::audit(&site()?, format).await,
            Command::Kill { jobs } => {
                // One job that has just ended must not spare the others.
                let kills = futures_util::future::join_all(jobs.into_iter().map(|job| change(Change::Kill { job })));
                kills.await.into_iter().collect()
            }
            Command::Drain { nodes, reason } => change(Change::Drain { nodes, reason }).await,
            Command::Resume { nodes } => change(Change::Resume { nodes }).await,
            Command::Add { who, expires_in } => {
                change(Change::Add { holder: who.holder()?, expires_in_s: expires_in }).await
            }
            Command::Remove(who) => change(Change::Remove { holder: who.holder()? }).await,
            Command::Calibrate { nodes } => mapping::calibrate(&site()?, &nodes, format).await,
            Command::Profile(command) => command.run(change).await,
            Command::Map(args) => args.run(&site()?, format).await,
        }
        .map(|()| ExitCode::SUCCESS)
    }
}

/// Prints nothing but a token, so that one can be sent straight to a file.
async fn apply(site: &Site, change: Change, format: Format) -> Result<()> {
    let changed: gridmoot_api::cluster::Changed = site.post("changes", &change).await?;
    match &changed.token {
        Some(token) => format.print_secret(&changed, |_| token),
        None => Ok(()),
    }
}
