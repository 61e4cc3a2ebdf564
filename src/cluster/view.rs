//! The commands that show a cluster.

use std::io::IsTerminal;
use std::time::Duration;

use anyhow::Result;
use gridmoot_api::cluster::{
    AuditEntry, ClusterStatus, FromNode, JobProcess, JobStatus, NodeState, NodeStatus, Processes,
};
use gridmoot_api::name::NodeName;

use super::site::Site;
use crate::output::{self, Format, inert, mebibytes, or_dash, table};

/// As often as nodes report their load.
const REFRESH: Duration = Duration::from_secs(2);

pub async fn status(site: &Site, format: Format) -> Result<()> {
    format.print(&site.get(&[]).await?, |status: &ClusterStatus| {
        let node = |node: &NodeStatus| {
            let machine = node.machine.as_ref();
            [
                node.name.to_string(),
                node.state.to_string(),
                cpus(node),
                or_dash(machine.map(|machine| mebibytes(machine.hardware.size.memory_mb))),
                or_dash(machine.map(|machine| format!("{:.2}", machine.hardware.speed))),
                or_dash(machine.map(|machine| machine.address)),
                or_dash(machine.map(|machine| inert(&machine.class))),
                inert(node.reason.as_deref().unwrap_or_default()),
            ]
        };
        let job = |job: &JobStatus| {
            let running_for = job.started_at.map_or_else(|| "waiting".into(), |at| output::elapsed(at, None));
            [job.id.to_string(), job.vo.to_string(), running_for, job.cpus.to_string(), names(&job.nodes)]
        };
        let mut parts = vec![totals(status)];
        if !status.nodes.is_empty() {
            parts.push(table(
                &["NODE", "STATE", "CPUS", "MEMORY", "SPEED", "ADDRESS", "CLASS", "REASON"],
                status.nodes.iter().map(node),
            ));
        }
        if !status.jobs.is_empty() {
            parts.push(table(&["JOB", "VO", "TIME", "CPUS EACH", "NODES"], status.jobs.iter().map(job)));
        }
        parts.join("\n\n")
    })
}

pub async fn top(site: &Site, format: Format, count: Option<u32>) -> Result<()> {
    let is_live = std::io::stdout().is_terminal() && !format.json;
    for screen in 0..count.unwrap_or(if is_live { u32::MAX } else { 1 }) {
        if screen > 0 {
            tokio::time::sleep(REFRESH).await;
        }
        let mut status: ClusterStatus = site.get(&[]).await?;
        let busy = |node: &NodeStatus| node.load.map_or(-1.0, |load| load.cpu_busy);
        status.nodes.sort_by(|a, b| busy(b).total_cmp(&busy(a)));
        let row = |node: &NodeStatus| {
            [
                node.name.to_string(),
                node.state.to_string(),
                node.jobs.to_string(),
                cpus(node),
                or_dash(node.load.map(|load| format!("{:.0}%", load.cpu_busy * 100.0))),
                or_dash(node.load.map(|load| mebibytes(load.memory_used_mb))),
                or_dash(node.load.map(|load| format!("{:.1} MB/s", load.network_bytes_per_s / 1e6))),
            ]
        };
        let mut shown = status.nodes.len();
        if is_live {
            let terminal = console::Term::stdout();
            terminal.clear_screen()?;
            shown = usize::from(terminal.size().0).saturating_sub(4);
        }
        let header = ["NODE", "STATE", "JOBS", "CPUS", "BUSY", "MEMORY USED", "NETWORK"];
        format.print(&status, |status| {
            format!("{}\n\n{}", totals(status), table(&header, status.nodes.iter().take(shown).map(row)))
        })?;
    }
    Ok(())
}

pub async fn processes(site: &Site, format: Format) -> Result<()> {
    let listing: Processes = site.get(&["processes"]).await?;
    if !listing.unanswered.is_empty() {
        output::note(format!("no answer from {}", names(&listing.unanswered)));
    }
    let row = |FromNode { node, answer: process }: &FromNode<JobProcess>| {
        [
            node.to_string(),
            process.pid.to_string(),
            process.job.to_string(),
            format!("{:.1}s", process.cpu_s),
            mebibytes(process.memory_mb),
            ranges(&process.affinity),
            inert(&process.command),
        ]
    };
    let header = ["NODE", "PID", "JOB", "CPU TIME", "MEMORY", "AFFINITY", "COMMAND"];
    format.print(&listing, |listing| table(&header, listing.processes.iter().map(row)))
}

pub async fn audit(site: &Site, format: Format) -> Result<()> {
    let row = |entry: &AuditEntry| [output::moment(entry.at), entry.operator.to_string(), inert(&entry.action)];
    format.print(&site.get(&["audit"]).await?, |entries: &Vec<AuditEntry>| {
        table(&["TIME", "OPERATOR", "ACTION"], entries.iter().rev().map(row))
    })
}

fn totals(status: &ClusterStatus) -> String {
    if status.nodes.is_empty() {
        return "No nodes yet. `gridmoot cluster add NAME` makes a token for one.".into();
    }
    let up = status.nodes.iter().filter(|node| node.state == NodeState::Up).count();
    let used: u32 = status.nodes.iter().map(|node| node.used_cpus).sum();
    let cpus: u32 = status.nodes.iter().flat_map(|node| &node.machine).map(|machine| machine.hardware.size.cpus).sum();
    let running = status.jobs.iter().filter(|job| job.started_at.is_some()).count();
    let (nodes, waiting) = (status.nodes.len(), status.jobs.len() - running);
    format!("Nodes up: {up} of {nodes}. CPUs in use: {used} of {cpus}. Jobs: {running} running, {waiting} waiting.")
}

fn cpus(node: &NodeStatus) -> String {
    or_dash(node.machine.as_ref().map(|machine| format!("{}/{}", node.used_cpus, machine.hardware.size.cpus)))
}

pub fn names<'a>(nodes: impl IntoIterator<Item = &'a NodeName>) -> String {
    nodes.into_iter().map(NodeName::as_str).collect::<Vec<_>>().join(",")
}

/// As in `0-3,8`.
fn ranges(cpus: &[usize]) -> String {
    let range = |run: &[usize]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    cpus.chunk_by(|a, b| a + 1 == *b).map(range).collect::<Vec<_>>().join(",")
}
