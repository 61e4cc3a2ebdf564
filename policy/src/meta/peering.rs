//! Shows a whole federation to a peer as one site.
//!
//! Each cluster carries the federations on the way to it, and each job those it has been through. A job is offered
//! only where the two do not meet and are short enough together, so no job loops and no cycle echoes its own CPUs.

use gridmoot_api::Time;
use gridmoot_api::name::VoName;
use gridmoot_api::summary::{Detail, Load, Openings, Record, Step, Summary};

use super::MetaCore;

impl MetaCore {
    /// The federation's sites as one summary, for a peer that may submit for `vos`.
    pub fn fold(&self, now: Time, vos: &[VoName]) -> Summary {
        let (mut load, mut record, mut clusters) = (Load::default(), [0.0; 2], Vec::<Openings>::new());
        for site in &self.sites {
            let Some(view) = &site.view else { continue };
            let granted = |vo: &&VoName| view.summary.vos.contains(vo);
            let mut direct = false;
            for cluster in &view.clusters {
                let mut shown = cluster.republished(now);
                let allowed = |vo: &&VoName| shown.vos.as_ref().is_none_or(|only| only.contains(vo));
                let open_to: Vec<VoName> = vos.iter().filter(granted).filter(allowed).cloned().collect();
                let in_reach =
                    !shown.via.contains(&self.reach.federation) && shown.via.len() + 2 <= self.reach.max_hops;
                if open_to.is_empty() || !in_reach {
                    continue;
                }
                direct |= shown.via.is_empty();
                shown.via.insert(0, self.reach.federation);
                shown.vos = (open_to.len() < vos.len()).then_some(open_to);
                if site.taking(now).is_none() {
                    (shown.steps, shown.waits) = (Vec::new(), Vec::new());
                }
                match clusters.iter_mut().find(|known| alike(known, &shown)) {
                    Some(known) => merge(known, shown),
                    None => clusters.push(shown),
                }
            }
            // A peer's totals may include our own CPUs, so only our own sites count.
            if direct && site.online {
                add(&mut load, &view.load);
                record[0] += view.summary.record.slowdown * view.load.cpus as f32;
                record[1] += view.summary.record.failure_rate * view.load.cpus as f32;
            }
        }
        let [slowdown, failure_rate] = record.map(|sum| sum / load.cpus.max(1) as f32);
        let record = Record { slowdown: slowdown.max(1.0), failure_rate };
        Summary {
            vos: vos.to_vec(),
            load,
            record,
            draining: false,
            allowances: Vec::new(),
            // Stored files stay in their federation, and a peer is granted no image or location.
            capabilities: Default::default(),
            detail: Detail::Openings(clusters),
        }
    }
}

fn add(sum: &mut Load, load: &Load) {
    *sum = Load {
        cpus: sum.cpus.saturating_add(load.cpus),
        busy_cpus: sum.busy_cpus.saturating_add(load.busy_cpus),
        queued_cpus: sum.queued_cpus.saturating_add(load.queued_cpus),
        running_jobs: sum.running_jobs.saturating_add(load.running_jobs),
        queued_jobs: sum.queued_jobs.saturating_add(load.queued_jobs),
    };
}

fn alike(one: &Openings, other: &Openings) -> bool {
    (one.max_walltime_s, &one.vos, &one.via) == (other.max_walltime_s, &other.vos, &other.via)
        && one.classes.iter().map(|class| &class.hardware).eq(other.classes.iter().map(|class| &class.hardware))
}

/// A job runs within one cluster, so two like clusters offer the better of each and not the sum.
fn merge(known: &mut Openings, other: Openings) {
    for (known, other) in known.classes.iter_mut().zip(other.classes) {
        let nodes = known.nodes.max(other.nodes);
        if other.free_cpus > known.free_cpus {
            *known = other;
        }
        known.nodes = nodes;
    }
    let length = |step: &Step| step.walltime_s.unwrap_or(u32::MAX);
    known.steps.extend(other.steps);
    known.steps.sort_by_key(|step| std::cmp::Reverse((step.cpus, length(step))));
    known.steps.dedup_by(|narrower, wider| length(narrower) <= length(wider));
    known.waits.extend(other.waits);
    known.waits.sort_by_key(|wait| (std::cmp::Reverse(wait.cpus), wait.wait_s));
    known.waits.dedup_by(|narrower, wider| narrower.wait_s >= wider.wait_s);
    known.waits.reverse();
}
