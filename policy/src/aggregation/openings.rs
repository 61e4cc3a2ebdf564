//! `openings`: per cluster, what it can ever run, what would start now, and the wait for a few widths.

use gridmoot_api::summary::{ClassOpenings, Cluster, Detail, NodeClass, Openings, Room, Step, Wait};
use gridmoot_api::{Seconds, Time};

use super::{Aggregator, Plan};
use crate::fit;
use crate::timeline::{Amount, FOREVER};

/// A longer staircase loses its middle steps, which only hides openings.
const MAX_STEPS: usize = 6;
/// The widths whose wait is published, in sixteenths of the cluster.
const WIDTHS: [i64; 6] = [0, 1, 2, 4, 8, 16];
/// The walltime of the job whose wait is published.
const TYPICAL_WALLTIME: Seconds = 4 * 3600;

pub struct Staircase;

impl Aggregator for Staircase {
    fn detail(&self, _now: Time, clusters: &mut dyn Iterator<Item = (&Cluster, &Plan)>) -> Detail {
        Detail::Openings(clusters.map(|(cluster, plan)| openings_of(cluster, plan)).collect())
    }
}

pub fn openings_of(cluster: &Cluster, plan: &Plan) -> Openings {
    Openings { steps: steps(plan, cluster.margin_s.into()), waits: waits(plan), ..shape_of(cluster) }
}

/// The cluster's nodes and limits, without its queue.
pub fn shape_of(cluster: &Cluster) -> Openings {
    Openings {
        classes: cluster.classes.iter().map(class_openings).collect(),
        max_walltime_s: cluster.max_walltime_s,
        vos: cluster.vos.clone(),
        ..Openings::default()
    }
}

fn class_openings(class: &NodeClass) -> ClassOpenings {
    let mut sum = ClassOpenings {
        hardware: class.hardware.clone(),
        nodes: 0,
        free_cpus: 0,
        idle_nodes: 0,
        partial_nodes: 0,
        partial_room: Room::default(),
    };
    for nodes in class.nodes.iter().filter(|nodes| nodes.count > 0) {
        let (free, most) = (fit::free_room(&class.hardware, nodes), sum.partial_room);
        sum.nodes = sum.nodes.saturating_add(nodes.count);
        sum.free_cpus = sum.free_cpus.saturating_add(u64::from(nodes.count) * u64::from(free.cpus));
        if free == class.hardware.size {
            sum.idle_nodes = sum.idle_nodes.saturating_add(nodes.count);
        } else if free.cpus > 0 {
            sum.partial_nodes = sum.partial_nodes.saturating_add(nodes.count);
            sum.partial_room = Room {
                cpus: most.cpus.max(free.cpus),
                memory_mb: most.memory_mb.max(free.memory_mb),
                disk_mb: most.disk_mb.max(free.disk_mb),
                gpus: most.gpus.max(free.gpus),
            };
        }
    }
    sum
}

fn steps(plan: &Plan, margin: Seconds) -> Vec<Step> {
    let step = |opening: crate::timeline::Opening| Step {
        cpus: whole(opening.free.cpus),
        walltime_s: (opening.duration != FOREVER).then(|| whole(opening.duration - margin)),
    };
    let mut steps: Vec<Step> = plan.committed.openings().map(step).collect();
    if steps.len() > MAX_STEPS {
        steps.drain(MAX_STEPS - 1..steps.len() - 1);
    }
    steps
}

fn waits(plan: &Plan) -> Vec<Wait> {
    let forecast = plan.forecast();
    let mut waits: Vec<Wait> = Vec::with_capacity(WIDTHS.len());
    for cpus in WIDTHS.map(|sixteenths| (plan.cpus * sixteenths / 16).max(1)) {
        if waits.last().is_none_or(|narrower| i64::from(narrower.cpus) < cpus)
            && let Some(start) = forecast.earliest_fit(Amount::cpus(cpus), TYPICAL_WALLTIME)
        {
            waits.push(Wait { cpus: whole(cpus), wait_s: whole(start - forecast.now()) });
        }
    }
    waits
}

fn whole(amount: i64) -> u32 {
    amount.clamp(0, u32::MAX.into()) as u32
}
