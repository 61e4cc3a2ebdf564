//! A site's nodes and openings, in as much detail as its aggregation algorithm publishes.

use gridmoot_api::summary::{Aggregate, Detail, Hardware, NodeClass, Openings, Spread};
use maud::{Markup, html};

use super::text::{NONE, amount, count, mebibytes, plural, seconds};
use super::{bar, table};

/// A larger class is drawn as a bar, and not as a square for each node.
const MOST_SQUARES: u64 = 256;

/// Nodes of one make, by what they are doing.
struct Class<'a> {
    cluster: String,
    hardware: &'a Hardware,
    /// Each state's CSS class, name and number of nodes.
    states: Vec<(&'static str, &'static str, u64)>,
}

pub fn nodes(detail: &Detail) -> Markup {
    let classes: Vec<Class<'_>> = match detail {
        Detail::Aggregate(aggregate) => return statistics(aggregate),
        Detail::Full(clusters) => clusters
            .iter()
            .flat_map(|cluster| cluster.classes.iter().map(|class| in_full(&cluster.name, class)))
            .collect(),
        Detail::Openings(clusters) => clusters.iter().zip(1..).flat_map(|(it, number)| in_brief(it, number)).collect(),
    };
    let headings = ["Cluster|wide", "Hardware", "CPUs each|number", "Memory|number wide", "GPUs|number wide", "Nodes"];
    table("Nodes", &headings, html! { @for class in &classes { (row(class)) } })
}

fn in_full<'a>(cluster: &str, class: &'a NodeClass) -> Class<'a> {
    let mut states =
        vec![("running", "full", 0), ("partial", "partly used", 0), ("idle", "idle", 0), ("offline", "down", 0)];
    for nodes in &class.nodes {
        let state = match nodes.used.cpus {
            _ if !nodes.up => 3,
            0 => 2,
            used => usize::from(used < class.hardware.size.cpus),
        };
        states[state].2 += u64::from(nodes.count);
    }
    Class { cluster: cluster.into(), hardware: &class.hardware, states }
}

fn in_brief(cluster: &Openings, number: u32) -> impl Iterator<Item = Class<'_>> {
    cluster.classes.iter().map(move |class| {
        let (idle, partial) = (u64::from(class.idle_nodes), u64::from(class.partial_nodes));
        let rest = u64::from(class.nodes).saturating_sub(idle + partial);
        let states =
            vec![("running", "full or down", rest), ("partial", "partly used", partial), ("idle", "idle", idle)];
        Class { cluster: number.to_string(), hardware: &class.hardware, states }
    })
}

fn row(Class { cluster, hardware, states }: &Class<'_>) -> Markup {
    let total: u64 = states.iter().map(|(.., nodes)| nodes).sum();
    let present = states.iter().filter(|(.., nodes)| *nodes > 0);
    let make = [&hardware.vendor, &hardware.arch, &hardware.os].map(String::as_str).join(" ");
    html! {
        tr {
            td.wide { (cluster) }
            td.prose {
                @if make.trim().is_empty() { "Not stated" } @else { (make) }
                @if hardware.speed != 1.0 { ", speed " (amount(hardware.speed.into())) }
                @if !hardware.features.is_empty() { br; span.muted { (hardware.features.join(", ")) } }
            }
            td.number { (hardware.size.cpus) }
            td.number.wide { @match hardware.size.memory_mb { 0 => (NONE), known => (mebibytes(known)) } }
            td.number.wide { @if hardware.size.gpus > 0 { (hardware.size.gpus) } @else { (NONE) } }
            td.prose {
                @if total <= MOST_SQUARES {
                    .squares { @for (class, _, nodes) in states { @for _ in 0..*nodes { i class=(class) {} } } }
                } @else {
                    (bar(total as f64, states.iter().map(|&(class, _, nodes)| (class, nodes as f64))))
                }
                span.muted {
                    (Vec::from_iter(present.map(|(_, name, nodes)| format!("{} {name}", count(*nodes)))).join(", "))
                }
            }
        }
    }
}

fn statistics(aggregate: &Aggregate) -> Markup {
    let range =
        |spread: &Spread| html! { (amount(spread.min)) @if spread.max > spread.min { " to " (amount(spread.max)) } };
    let rows = html! {
        @for record in &aggregate.processors {
            tr {
                td.prose { (record.vendor) " " (record.arch) }
                td.number { (count(record.cpus.count.into())) }
                td.number { (range(&record.cpus)) }
                td.number { (range(&record.gpus)) }
                td.number { (amount(record.free_cpus.sum)) }
            }
        }
    };
    table("Nodes", &["Processors", "Nodes|number", "CPUs each|number", "GPUs each|number", "Free CPUs|number"], rows)
}

/// What would start now in each cluster, and how long the rest would wait.
pub fn openings(clusters: &[Openings]) -> Markup {
    let rows = html! {
        @for (cluster, number) in clusters.iter().zip(1..) {
            tr {
                td.wide { (number) }
                td {
                    @if cluster.steps.is_empty() { span.muted { "Nothing" } }
                    @for step in &cluster.steps {
                        div {
                            "Up to " (plural(step.cpus.into(), "CPU"))
                            @if let Some(limit) = step.walltime_s { " for " (seconds(limit.into())) }
                        }
                    }
                }
                td {
                    @for alike in cluster.waits.chunk_by(|one, next| one.wait_s == next.wait_s) {
                        @let widest = alike[alike.len() - 1];
                        div {
                            (seconds(widest.wait_s.into())) span.muted {
                                " for up to " (plural(widest.cpus.into(), "CPU"))
                            }
                        }
                    }
                }
            }
        }
    };
    table("Openings", &["Cluster|wide", "Starts now", "Wait in the queue"], rows)
}
