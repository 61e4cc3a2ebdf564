//! Keeps the picture of the batch system true to what the broker knows of its own attempts.

use std::mem;

use gridmoot_api::Time;
use gridmoot_api::id::AttemptId;
use gridmoot_api::summary::Cluster;

use super::{Attempt, Partition, SiteCore, Stage};
use crate::Job;

/// How many closed attempts are remembered. A snapshot that shows an older one counts it as local work.
const MAX_CLOSED: usize = 4096;

impl SiteCore {
    /// Takes in a snapshot, and corrects it where it lags behind the broker.
    pub(super) fn lay_over(&mut self, clusters: Vec<Cluster>) {
        self.snapshots += 1;
        self.replace_clusters(clusters);
        let Some(partitions) = &mut self.partitions else { return };
        let (mut over, mut up_to_date) = (Vec::new(), 0);
        for (place, partition) in partitions.iter().enumerate() {
            let running = partition.cluster.running.iter().filter_map(|job| Some((job.attempt?, true)));
            let queued = partition.cluster.queued.iter().filter_map(|job| Some((job.attempt?, false)));
            for (id, runs) in running.chain(queued) {
                let Some(attempt) = self.attempts.get_mut(&id) else {
                    over.push((place, id));
                    continue;
                };
                attempt.on_nodes = runs;
                if (runs || !matches!(attempt.stage, Stage::Started { .. })) && attempt.seen != self.snapshots {
                    attempt.seen = self.snapshots;
                    up_to_date += 1;
                }
            }
        }
        self.closed.retain(|(closed, job)| {
            let shown = over.iter().find(|(_, id)| id == closed);
            shown.inspect(|&&(place, id)| partitions[place].remove(id, job, false)).is_some()
        });
        if up_to_date < self.attempts.len() {
            let lagging = self.attempts.iter_mut().filter(|(_, attempt)| attempt.seen != self.snapshots);
            let mut lagging: Vec<_> = lagging.filter(|(_, attempt)| attempt.stage != Stage::Held).collect();
            lagging.sort_unstable_by_key(|(id, _)| **id);
            lagging.into_iter().for_each(|(id, attempt)| show(partitions, *id, attempt));
        }
    }

    pub(super) fn restore(&mut self, id: AttemptId, job: Job, stage: Stage) {
        if self.attempts.contains_key(&id) {
            return;
        }
        *self.held_cpus.entry(job.vo.clone()).or_default() += u64::from(job.resources.total_cpus());
        self.strays |= stage == Stage::Held;
        let mut attempt = Attempt { job, stage, partition: None, on_nodes: false, seen: 0, projection: None };
        if let Some(partitions) = &mut self.partitions {
            link(partitions, &mut attempt);
            if let Some(place) = attempt.partition {
                partitions[place].remove(id, &attempt.job, false);
            }
            show(partitions, id, &mut attempt);
        }
        self.attempts.insert(id, attempt);
    }

    pub(super) fn start(&mut self, id: AttemptId, at: Time) {
        let Some(attempt) = self.attempts.get_mut(&id) else { return };
        let Stage::Submitted { cluster } = &attempt.stage else { return };
        attempt.stage = Stage::Started { cluster: cluster.clone(), at };
        if let Some(partition) = attempt.partition.and_then(|place| self.partitions.as_mut()?.get_mut(place)) {
            partition.submitted -= 1;
            partition.start(id, &attempt.job, at, mem::replace(&mut attempt.on_nodes, true));
        }
    }

    /// Forgets an attempt, and returns where it was.
    pub(super) fn close(&mut self, id: AttemptId) -> Option<(Stage, Option<usize>)> {
        let Attempt { job, stage, partition: place, on_nodes, .. } = self.attempts.remove(&id)?;
        if let Some(held) = self.held_cpus.get_mut(&job.vo) {
            *held -= u64::from(job.resources.total_cpus());
        }
        if let Some(partition) = place.and_then(|place| self.partitions.as_mut()?.get_mut(place)) {
            if stage == Stage::Held {
                partition.held.remove(&id);
            } else {
                partition.submitted -= usize::from(matches!(stage, Stage::Submitted { .. }));
                partition.remove(id, &job, on_nodes);
            }
        }
        if self.closed.len() == MAX_CLOSED {
            self.closed.pop_front();
        }
        self.closed.push_back((id, job));
        Some((stage, place))
    }

    fn replace_clusters(&mut self, clusters: Vec<Cluster>) {
        let same = |known: &&mut Vec<Partition>| {
            known.iter().map(|partition| &partition.cluster.name).eq(clusters.iter().map(|cluster| &cluster.name))
        };
        if let Some(partitions) = self.partitions.as_mut().filter(same) {
            partitions.iter_mut().zip(clusters).for_each(|(partition, cluster)| partition.replace(cluster));
            return;
        }
        let fresh = clusters.into_iter().map(|cluster| Partition::new(cluster, self.settings.backfilling));
        let partitions = self.partitions.insert(fresh.collect());
        self.attempts.values_mut().for_each(|attempt| link(partitions, attempt));
        self.strays = true;
    }
}

/// Finds the cluster that an attempt was submitted to.
fn link(partitions: &mut [Partition], attempt: &mut Attempt) {
    attempt.partition = match &attempt.stage {
        Stage::Held => None,
        Stage::Submitted { cluster } | Stage::Started { cluster, .. } => {
            partitions.iter().position(|partition| partition.cluster.name == *cluster)
        }
    };
    if let (Stage::Submitted { .. }, Some(place)) = (&attempt.stage, attempt.partition) {
        partitions[place].submitted += 1;
    }
}

/// Adds an attempt that the snapshot lacks, or shows as queued though it has started.
fn show(partitions: &mut [Partition], id: AttemptId, attempt: &mut Attempt) {
    let Some(partition) = attempt.partition.map(|place| &mut partitions[place]) else { return };
    match attempt.stage {
        Stage::Held => {}
        Stage::Submitted { .. } => partition.enqueue(id, &attempt.job, attempt.on_nodes),
        Stage::Started { at, .. } => {
            partition.start(id, &attempt.job, at, false);
            attempt.on_nodes = true;
        }
    }
}
