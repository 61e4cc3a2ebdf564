//! `gridmoot cluster calibrate` and `gridmoot cluster map`.

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use gridmoot_api::cluster::{Calibration, MapRequest, Mapping, MeasuredLink, Seat};
use gridmoot_api::name::NodeName;

use super::site::Site;
use super::view::names;
use crate::output::{Format, inert, table};

/// The slowest links that are shown to people.
const SHOWN_LINKS: usize = 30;

pub async fn calibrate(site: &Site, nodes: &[NodeName], format: Format) -> Result<()> {
    let mut calibration: Calibration = site.post("calibrate", &nodes).await?;
    calibration.links.sort_by(|a, b| b.latency_s.total_cmp(&a.latency_s));
    let row = |link: &MeasuredLink| {
        [
            names(&link.nodes),
            format!("{:.3} ms", link.latency_s * 1e3),
            format!("{:.0} MB/s", 1e-6 / link.seconds_per_byte),
        ]
    };
    format.print(&calibration, |Calibration { links, .. }| {
        let slowest = table(&["NODES", "LATENCY", "BANDWIDTH"], links.iter().take(SHOWN_LINKS).map(row));
        format!("Pairs measured: {}. The slowest:\n\n{slowest}", links.len())
    })?;
    ensure!(
        calibration.failures.is_empty(),
        "some pairs were not measured: {}",
        inert(&calibration.failures.join("; "))
    );
    Ok(())
}

/// Find the quickest node for each process of a profiled program, or predict a given mapping
#[derive(clap::Args)]
pub struct Args {
    /// The program's profile, as JSON
    profile: PathBuf,
    /// Predict this mapping: the node of each rank
    #[arg(long, value_name = "NODES", value_delimiter = ',', conflicts_with_all = ["nodes", "per_node"])]
    on: Vec<NodeName>,
    /// Search among these nodes [default: all that are up]
    #[arg(long, value_delimiter = ',')]
    nodes: Vec<NodeName>,
    /// Put exactly this many processes on each node that is used [default: up to its free CPUs]
    #[arg(long, value_name = "N")]
    per_node: Option<u32>,
    /// Write the mapping for Open MPI's `--rankfile`
    #[arg(long, value_name = "FILE")]
    rankfile: Option<PathBuf>,
    /// Of the search
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

impl Args {
    pub async fn run(self, site: &Site, format: Format) -> Result<()> {
        let Self { on: mapping, nodes, per_node, seed, .. } = self;
        let request = MapRequest { profile: super::profile::read(&self.profile)?, mapping, nodes, per_node, seed };
        let mapping: Mapping = site.post("map", &request).await?;
        if let Some(file) = self.rankfile {
            std::fs::write(&file, rank_file(&mapping.ranks))
                .with_context(|| format!("cannot write {}", file.display()))?;
        }
        format.print(&mapping, |Mapping { ranks, predicted_s, random_s }| {
            let against =
                random_s.map(|random| format!(", against {random:.3} s for a random mapping")).unwrap_or_default();
            format!("{}\nPredicted time: {predicted_s:.3} s{against}", names(ranks.iter().map(|seat| &seat.node)))
        })
    }
}

fn rank_file(ranks: &[Seat]) -> String {
    let mut taken = HashMap::new();
    let line = |(rank, seat): (usize, &Seat)| {
        let slot = taken.entry(seat.address).and_modify(|slot| *slot += 1).or_insert(0);
        format!("rank {rank}={} slot={slot}\n", seat.address)
    };
    ranks.iter().enumerate().map(line).collect()
}
