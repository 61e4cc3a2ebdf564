//! The machines of a scenario's sites: as listed, from a `.machines` file, or drawn by lot.

use std::sync::Arc;

use gridmoot_api::summary::{Hardware, Room};
use gridmoot_policy::{Job, fit};
use rand::RngExt;
use rand::seq::IndexedRandom;
use rand_pcg::Pcg64Mcg;

use crate::scenario::{Cluster, Generate, ScenarioError, Site};
use crate::trace::machines;

/// Vendor, architecture, CPUs per node, and the feature that some of them have. Repeats make a kind commoner.
const PROCESSORS: [(&str, &str, [u32; 2], &str); 6] = [
    ("intel", "x86_64", [4, 8], "avx512"),
    ("intel", "x86_64", [8, 16], "avx512"),
    ("amd", "x86_64", [8, 16], "avx512"),
    ("amd", "x86_64", [4, 8], "avx512"),
    ("ampere", "aarch64", [8, 16], "sve"),
    ("ibm", "ppc64le", [4, 8], "vsx"),
];
const SYSTEMS: [&str; 4] = ["almalinux", "almalinux", "debian", "sles"];

/// A cluster of like nodes.
#[derive(Clone, Debug)]
pub struct Machine {
    pub hardware: Arc<Hardware>,
    pub nodes: u32,
    pub max_walltime_s: Option<u32>,
}

impl Machine {
    /// A trace tells how many CPUs a job had, not on which nodes, so a job's parts may share them.
    pub fn new(cluster: Cluster) -> Self {
        let Cluster { nodes, cpus, memory_mb, disk_mb, gpus, arch, os, vendor, mhz, speed, features, max_walltime_s } =
            cluster;
        let size = Room { cpus, memory_mb, disk_mb, gpus };
        Self {
            hardware: Arc::new(Hardware { arch, os, vendor, mhz, speed, features, size, packs: true }),
            nodes,
            max_walltime_s,
        }
    }

    /// Plain CPUs.
    pub fn pool(cpus: u32) -> Self {
        Self::new(Cluster { cpus, ..Cluster::default() })
    }

    pub fn cpus(&self) -> u32 {
        self.nodes.saturating_mul(self.hardware.size.cpus)
    }

    pub fn could_run(&self, job: &Job) -> bool {
        let slots = || u64::from(self.nodes) * fit::slots(&self.hardware, &self.hardware.size, &job.resources);
        fit::suits(&self.hardware, job).is_ok()
            && slots() >= job.resources.nodes.into()
            && self.max_walltime_s.is_none_or(|limit| job.resources.walltime_s <= limit)
    }
}

/// The machines that a site states.
pub fn stated(site: &Site) -> Result<Vec<Machine>, ScenarioError> {
    let listed = site.machines.as_deref().map(machines::read).transpose()?.unwrap_or_default();
    let listed = listed.into_iter().map(|machine| Cluster {
        nodes: machine.nodes,
        cpus: machine.cpus_per_node,
        memory_mb: machine.memory_mb_per_node,
        os: machine.os.unwrap_or_default(),
        vendor: machine.processor.unwrap_or_default(),
        mhz: machine.mhz.unwrap_or(0),
        speed: machine.speed as f32,
        features: machine.features,
        ..Cluster::default()
    });
    let clusters = listed.chain(site.clusters.iter().cloned()).map(Machine::new);
    Ok(site.cpus.map(|cpus| Machine::pool(cpus.get())).into_iter().chain(clusters).filter(|it| it.cpus() > 0).collect())
}

/// The sites of a `[generate]` table.
pub fn draw_sites(generate: &Generate, lot: &mut Pcg64Mcg) -> Vec<Site> {
    let clusters: Vec<Cluster> =
        (0..generate.clusters.get()).map(|_| draw_cluster(generate.nodes.get(), lot)).collect();
    let site = |(index, clusters): (usize, &[Cluster])| {
        let named = Site::named(format!("generated-{}", index + 1).parse().ok()?);
        let load = Some(generate.load * lot.random_range(0.75..1.25));
        Some(Site { clusters: clusters.to_vec(), load, scheduler: generate.scheduler, ..named })
    };
    clusters.chunks(generate.clusters_per_site.get() as usize).enumerate().filter_map(site).collect()
}

fn draw_cluster(nodes: u32, lot: &mut Pcg64Mcg) -> Cluster {
    let (vendor, arch, sizes, feature) = pick(&PROCESSORS, lot);
    let (cpus, mhz) = (pick(&sizes, lot), pick(&[2000, 2400, 2800, 3200], lot));
    Cluster {
        nodes: lot.random_range(nodes.div_ceil(2)..=nodes + nodes / 2),
        cpus,
        memory_mb: u64::from(cpus) * pick(&[1024, 2048, 4096, 8192], lot),
        disk_mb: u64::from(cpus) * pick(&[10_000, 40_000, 160_000], lot),
        gpus: pick(&[0, 0, 0, 4], lot),
        arch: arch.into(),
        os: pick(&SYSTEMS, lot).into(),
        vendor: vendor.into(),
        mhz,
        speed: mhz as f32 / 2000.0,
        features: lot.random_bool(0.5).then(|| feature.into()).into_iter().collect(),
        max_walltime_s: None,
    }
}

fn pick<T: Copy, const N: usize>(among: &[T; N], lot: &mut Pcg64Mcg) -> T {
    among.choose(lot).copied().unwrap_or(among[0])
}
