//! Lays seeded requirements over jobs whose trace has none.

use std::sync::Arc;

use gridmoot_api::spec::Requirements;
use gridmoot_policy::Job;
use gridmoot_policy::prediction::Label;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::hardware::Machine;
use crate::scenario::RequirementShares;

/// Gives the job needs that one of `machines` meets. A user's jobs of one width get the same.
pub fn lay_over(job: &mut Job, shares: &RequirementShares, machines: &[&Machine], seed: u64) {
    if *shares == RequirementShares::default() {
        return;
    }
    let mut lot = Pcg64Mcg::seed_from_u64(Label::of((seed, &job.user, job.resources.nodes)).0);
    let able: Vec<_> = machines.iter().filter(|machine| machine.could_run(job)).collect();
    let Ok(model) = able.choose_weighted(&mut lot, |machine| u64::from(machine.cpus())) else { return };
    let (make, size) = (&model.hardware, model.hardware.size);
    let mut stated = |share: f64, value: &String| (lot.random_bool(share) && !value.is_empty()).then(|| value.clone());
    let requires = Requirements {
        needs: Vec::new(),
        arch: stated(shares.arch, &make.arch),
        os: stated(shares.os, &make.os),
        features: make.features.first().and_then(|feature| stated(shares.features, feature)).into_iter().collect(),
        min_mhz: (lot.random_bool(shares.mhz) && make.mhz > 0).then_some(make.mhz),
        sites: Vec::new(),
    };
    job.requires = (requires != Requirements::default()).then(|| Arc::new(requires));

    let mut resources = job.resources;
    let mut part_of = |share: f64, size_mb: u64| {
        let per_cpu = size_mb as f64 / f64::from(size.cpus) * lot.random_range(0.5..=1.0);
        if lot.random_bool(share) { per_cpu as u64 * u64::from(resources.cpus) } else { 0 }
    };
    let (memory_mb, disk_mb) = (part_of(shares.memory, size.memory_mb), part_of(shares.disk, size.disk_mb));
    resources.disk_mb = disk_mb;
    if resources.memory_mb == 0 {
        resources.memory_mb = memory_mb;
    }
    if lot.random_bool(shares.gpus) && resources.gpus == 0 && resources.nodes <= model.nodes.saturating_mul(size.gpus) {
        resources.gpus = 1;
    }
    job.resources = resources;
}
