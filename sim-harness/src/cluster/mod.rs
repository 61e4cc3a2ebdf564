//! One cluster of unlike nodes on virtual time, round the production scheduler.

mod engine;
mod mapping;
mod workload;

use gridmoot_policy::cluster::Placement;
use serde::Serialize;
use strum::{Display, VariantArray};

pub use self::mapping::{MappingTrial, try_mapping};
use self::workload::Workload;

/// The size of a comparison.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// In each workload.
    pub jobs: usize,
    /// The work offered, as a share of what the cluster does when jobs land on nodes blindly.
    pub load: f64,
    /// One workload is made from each seed from `first_seed` on.
    pub workloads: u64,
    pub first_seed: u64,
}

/// How many CPUs a parallel job has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, Serialize)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Allocation {
    /// What it asked for, from start to end.
    Rigid,
    /// From one on each node to what it asked for, following its reports.
    Dynamic,
}

/// How one policy did, as means over the workloads.
#[derive(Clone, Debug, Serialize)]
pub struct Row {
    pub placement: Placement,
    pub allocation: Allocation,
    pub mean_turnaround_s: f64,
    pub mean_wait_s: f64,
    pub max_wait_s: f64,
    /// For each workload.
    pub turnarounds_s: Vec<f64>,
}

/// Every placement policy with rigid jobs, then the default one with malleable jobs.
pub fn compare(settings: Settings) -> Vec<Row> {
    let seeds = (0..settings.workloads).map(|index| settings.first_seed.wrapping_add(index));
    let workloads: Vec<Workload> = seeds.map(|seed| Workload::generate(settings.jobs, settings.load, seed)).collect();
    let rigid = Placement::VARIANTS.iter().map(|&placement| (placement, Allocation::Rigid));
    let row = |(placement, allocation)| {
        let outcomes: Vec<_> = workloads.iter().map(|workload| engine::run(workload, placement, allocation)).collect();
        let mean = |value: fn(&engine::Outcome) -> f64| outcomes.iter().map(value).sum::<f64>() / outcomes.len() as f64;
        Row {
            placement,
            allocation,
            mean_turnaround_s: mean(|outcome| outcome.mean_turnaround_s),
            mean_wait_s: mean(|outcome| outcome.mean_wait_s),
            max_wait_s: mean(|outcome| outcome.max_wait_s),
            turnarounds_s: outcomes.iter().map(|outcome| outcome.mean_turnaround_s).collect(),
        }
    };
    rigid.chain([(Placement::default(), Allocation::Dynamic)]).map(row).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn history_halves_fifo_and_beats_the_table_rules_and_dynamic_beats_rigid() {
        let rows = compare(Settings { jobs: 1000, load: 0.8, workloads: 2, first_seed: 1 });
        let turnarounds: Vec<f64> = rows.iter().map(|row| row.mean_turnaround_s).collect();
        let [fifo, min_completion, min_min, history, dynamic] = turnarounds[..] else { panic!("{rows:?}") };
        assert!(history < fifo / 2.0 && history < min_completion && history < min_min, "{turnarounds:?}");
        assert!(dynamic < history, "{turnarounds:?}");
    }
}
