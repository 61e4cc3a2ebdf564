//! `full`: a record for every node and every job. The other algorithms are measured against it.

use std::sync::Arc;

use gridmoot_api::summary::{Cluster, Detail, NodeClass, Nodes, Openings, Queued, Reservation, Running};
use gridmoot_api::{Seconds, Time};

use super::openings::openings_of;
use super::{Aggregator, Plan};

/// Times in a summary are cut to this many seconds either way, so that sums of them cannot overflow.
const FAR: Seconds = 1 << 40;

pub struct Full;

impl Aggregator for Full {
    fn detail(&self, now: Time, clusters: &mut dyn Iterator<Item = (&Cluster, &Plan)>) -> Detail {
        let one_by_one = |class: &NodeClass| {
            let each = class.nodes.iter().flat_map(|nodes| (0..nodes.count).map(|_| Nodes { count: 1, ..*nodes }));
            each.map(|node| NodeClass { hardware: class.hardware.clone(), nodes: vec![node] }).collect::<Vec<_>>()
        };
        let publish = |cluster: &Cluster| shifted(cluster, cluster.classes.iter().flat_map(one_by_one).collect(), -now);
        Detail::Full(clusters.map(|(cluster, _)| publish(cluster)).collect())
    }
}

pub fn read(now: Time, published: &Cluster) -> (Openings, Option<Plan>) {
    let mut classes: Vec<NodeClass> = Vec::new();
    for class in &published.classes {
        let like =
            |last: &&mut NodeClass| Arc::ptr_eq(&last.hardware, &class.hardware) || last.hardware == class.hardware;
        match classes.last_mut().filter(like) {
            Some(last) => last.nodes.extend(&class.nodes),
            None => classes.push(class.clone()),
        }
    }
    let cluster = shifted(published, classes, now);
    let plan = Plan::new(now, &cluster);
    (openings_of(&cluster, &plan), Some(plan))
}

/// The cluster on another clock, since two brokers' clocks may differ.
fn shifted(cluster: &Cluster, classes: Vec<NodeClass>, by: Seconds) -> Cluster {
    let shift = |time: Time| time.clamp(-FAR, FAR) + by;
    let running = |job: &Running| Running { attempt: None, cpus: job.cpus, ends_by: shift(job.ends_by) };
    let queued = |job: &Queued| Queued {
        attempt: None,
        cpus: job.cpus,
        walltime_s: job.walltime_s.clamp(1, FAR),
        expected_start: job.expected_start.map(shift),
    };
    let reserved = |held: &Reservation| Reservation { cpus: held.cpus, start: shift(held.start), end: shift(held.end) };
    Cluster {
        name: cluster.name.clone(),
        max_walltime_s: cluster.max_walltime_s,
        margin_s: cluster.margin_s,
        vos: cluster.vos.clone(),
        classes,
        running: cluster.running.iter().map(running).collect(),
        queued: cluster.queued.iter().map(queued).collect(),
        reservations: cluster.reservations.iter().map(reserved).collect(),
    }
}
