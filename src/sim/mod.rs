//! `gridmoot sim`: the simulator's arguments and output.

mod cluster;
mod compare;
mod replay;
mod run;
mod study;
mod workflows;

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result};
use gridmoot_sim_harness::trace::Notes;

use crate::output::{self, Format};

/// Try policies on recorded or generated workloads, with the code that the services run
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Subcommand)]
enum Command {
    Replay(replay::Args),
    Run(run::Args),
    Compare(compare::Args),
    Workflows(workflows::Args),
    Cluster(cluster::Args),
    Mapping(cluster::MappingArgs),
}

impl Args {
    pub fn run(self) -> Result<()> {
        match self.command {
            Command::Replay(args) => args.run(self.format),
            Command::Run(args) => args.run(self.format),
            Command::Compare(args) => args.run(self.format),
            Command::Workflows(args) => args.run(self.format),
            Command::Cluster(args) => args.run(self.format),
            Command::Mapping(args) => args.run(self.format),
        }
    }
}

fn write_file(path: &Path, write: impl FnOnce(&mut dyn Write) -> std::io::Result<()>) -> Result<()> {
    let written = File::create(path).map(BufWriter::new).and_then(|mut file| {
        write(&mut file)?;
        file.flush()
    });
    written.with_context(|| format!("cannot write {}", path.display()))
}

fn span(seconds: f64) -> String {
    output::seconds(seconds.round())
}

/// What was left out of a trace or changed in it, one remark each.
fn remarks(notes: &Notes) -> impl Iterator<Item = String> {
    let skipped = notes.skipped.iter().map(|(reason, count)| (*count, format!("left out: {reason}")));
    let changed = [
        (notes.missing_estimates, "had no estimate, and got one limit for all".into()),
        (notes.cut_to_estimate, "ran past their estimate, and stop at it".into()),
    ];
    skipped.chain(changed).filter(|(count, _)| *count > 0).map(|(count, what)| format!("{count} {what}"))
}
