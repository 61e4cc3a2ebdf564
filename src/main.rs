//! The `gridmoot` command. This package holds arguments and output; the crates beside it do the work.

mod admin;
mod cluster;
mod connection;
mod member;
mod output;
mod service;
mod sim;
mod units;
mod up;
mod workflow;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

/// One place to submit jobs to several clusters. Each job starts where it will finish soonest.
#[derive(Parser)]
#[command(version, max_term_width = 110)]
#[command(after_help = "To try it, run `gridmoot up`, then in another terminal `gridmoot submit --wait -- hostname`.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Up(up::Args),
    Down(up::Down),
    Submit(Box<member::submit::Args>),
    Jobs(member::jobs::Args),
    Status(member::status::Args),
    Logs(member::logs::Args),
    Get(member::get::Args),
    Cancel(member::cancel::Args),
    Rerun(member::rerun::Args),
    Workflow(workflow::Args),
    Explain(member::explain::Args),
    Usage(member::usage::Args),
    Storage(member::storage::Args),
    Sites(member::sites::Args),
    Admin(admin::Args),
    Meta(service::meta::Args),
    Sim(sim::Args),
    Site(Box<service::site::Args>),
    Node(Box<service::node::Args>),
    Cluster(Box<cluster::Args>),
    Runner(service::runner::Args),
    Launch(cluster::launch::Args),
    /// Print a shell's completion script
    Completions {
        shell: clap_complete::Shell,
    },
}

impl Command {
    fn run(self) -> Result<ExitCode> {
        match self {
            Self::Up(args) => args.run(),
            Self::Down(args) => args.run(),
            Self::Submit(args) => return block_on(args.run()),
            Self::Rerun(args) => return block_on(args.run()),
            Self::Workflow(args) => return block_on(args.run()),
            Self::Jobs(args) => block_on(args.run()),
            Self::Status(args) => block_on(args.run()),
            Self::Logs(args) => block_on(args.run()),
            Self::Get(args) => block_on(args.run()),
            Self::Storage(args) => block_on(args.run()),
            Self::Cancel(args) => block_on(args.run()),
            Self::Explain(args) => block_on(args.run()),
            Self::Usage(args) => block_on(args.run()),
            Self::Sites(args) => block_on(args.run()),
            Self::Admin(args) => block_on(args.run()),
            Self::Sim(args) => args.run(),
            Self::Site(args) => args.run(),
            Self::Node(args) => args.run(),
            Self::Cluster(args) => return block_on(args.run()),
            Self::Runner(args) => args.run(),
            Self::Launch(args) => return block_on(args.run()),
            Self::Meta(args) => args.run(),
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "gridmoot", &mut script);
                output::bytes(&script)
            }
        }
        .map(|()| ExitCode::SUCCESS)
    }
}

/// Runs a client's command. One thread starts sooner than a pool of them.
fn block_on<T>(command: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(command)
}

fn main() -> ExitCode {
    Cli::parse().command.run().unwrap_or_else(output::failure)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_arguments_are_consistent() {
        Cli::command().debug_assert();
    }
}
