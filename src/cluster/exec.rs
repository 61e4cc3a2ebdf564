//! `gridmoot cluster exec`: one command on many nodes, with like outcomes folded together.

use std::process::ExitCode;

use anyhow::{Result, ensure};
use gridmoot_api::cluster::{Exec, ExecOutcome, FromNode};
use gridmoot_api::name::NodeName;

use super::site::Site;
use super::view::names;
use crate::output::{Format, inert};
use crate::units;

/// Run a command on nodes that allow it. It fails unless the command succeeds on each
#[derive(clap::Args)]
pub struct Args {
    /// The nodes [default: all]
    #[arg(long, short = 'w', value_delimiter = ',')]
    nodes: Vec<NodeName>,
    /// How long the command may run
    #[arg(long, value_name = "DURATION", value_parser = units::seconds, default_value = "1m")]
    timeout: u32,
    /// The program and its arguments. No shell reads them
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<String>,
}

impl Args {
    pub async fn run(self, site: &Site, format: Format) -> Result<ExitCode> {
        let exec = Exec { nodes: self.nodes, command: self.command, timeout_s: self.timeout };
        let outcomes: Vec<FromNode<ExecOutcome>> = site.post("exec", &exec).await?;
        ensure!(!outcomes.is_empty(), "the site has no nodes");
        format.print(&outcomes, |outcomes| fold(outcomes))?;
        let failed: Vec<_> = outcomes.iter().filter(|outcome| outcome.answer.exit_code != Some(0)).collect();
        ensure!(
            failed.is_empty(),
            "the command did not succeed on {}",
            names(failed.iter().map(|outcome| &outcome.node))
        );
        Ok(ExitCode::SUCCESS)
    }
}

fn fold(outcomes: &[FromNode<ExecOutcome>]) -> String {
    let mut groups: Vec<(&ExecOutcome, Vec<&NodeName>)> = Vec::new();
    for FromNode { node, answer } in outcomes {
        match groups.iter_mut().find(|(outcome, _)| *outcome == answer) {
            Some((_, nodes)) => nodes.push(node),
            None => groups.push((answer, vec![node])),
        }
    }
    let mut lines = Vec::new();
    for (outcome, nodes) in groups {
        let verdict = outcome
            .exit_code
            .map_or_else(|| inert(outcome.error.as_deref().unwrap_or_default()), |code| format!("exit {code}"));
        lines.push(console::style(format!("== {} ({verdict})", names(nodes))).bold().to_string());
        let text = outcome.stdout.lines().chain(outcome.stderr.lines());
        lines.extend(text.map(|line| line.split('\t').map(inert).collect::<Vec<_>>().join("\t")));
    }
    lines.join("\n")
}
