//! `gridmoot sim cluster` and `gridmoot sim mapping`: the decisions inside one cluster, on generated problems.

use anyhow::{Context, Result, ensure};
use clap::value_parser;
use gridmoot_sim_harness::cluster::{self, MappingTrial, Row, Settings};

use super::span;
use crate::output::{Format, table};

/// Compare placement policies, and rigid with dynamic allocation, on a cluster of unlike nodes
#[derive(clap::Args)]
pub struct Args {
    /// Jobs in each workload
    #[arg(long, default_value_t = 2000, value_parser = value_parser!(u32).range(1..=1_000_000))]
    jobs: u32,
    /// The work offered, as a share of what the cluster does when jobs land on nodes blindly
    #[arg(long, default_value_t = 0.8)]
    load: f64,
    /// Workloads to average over, each with its own apps
    #[arg(long, default_value_t = 10, value_parser = value_parser!(u64).range(1..=1000))]
    workloads: u64,
    /// Of the first workload
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

impl Args {
    pub fn run(self, format: Format) -> Result<()> {
        let Self { jobs, load, workloads, seed } = self;
        ensure!((0.01..=1.2).contains(&load), "--load must be from 0.01 to 1.2");
        let rows = cluster::compare(Settings { jobs: jobs as usize, load, workloads, first_seed: seed });
        let cells = |row: &Row| {
            let ratio = format!("{:.2}", row.mean_turnaround_s / rows[0].mean_turnaround_s);
            let [turnaround, wait, longest] = [row.mean_turnaround_s, row.mean_wait_s, row.max_wait_s].map(span);
            [row.placement.to_string(), row.allocation.to_string(), turnaround, ratio, wait, longest]
        };
        let header = ["PLACEMENT", "ALLOCATION", "MEAN TURNAROUND", "OF FIFO", "MEAN WAIT", "LONGEST WAIT"];
        format.print(&rows, |rows| table(&header, rows.iter().map(cells)))
    }
}

/// Time the search for a mapping of a generated program onto racks of unlike nodes
#[derive(clap::Args)]
pub struct MappingArgs {
    /// Of the program
    #[arg(long, default_value_t = 256, value_parser = value_parser!(u32).range(1..=4096))]
    processes: u32,
    /// Each takes four processes
    #[arg(long, default_value_t = 1000, value_parser = value_parser!(u32).range(1..=10_000))]
    nodes: u32,
    /// Each process talks to every other, and not only to its four neighbours on a grid
    #[arg(long)]
    all_to_all: bool,
    /// Of the nodes and of the search
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

impl MappingArgs {
    pub fn run(self, format: Format) -> Result<()> {
        let trial = cluster::try_mapping(self.processes as usize, self.nodes as usize, self.all_to_all, self.seed);
        format.print(&trial.context("the nodes are too few for the processes")?, |MappingTrial { random_s, chosen_s, search_s }| {
            format!("Predicted time: {chosen_s:.1} s, against {random_s:.1} s for a random mapping. The search took {search_s:.2} s.")
        })
    }
}
