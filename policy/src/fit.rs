//! Whether a job fits a node, and whether a cluster could ever run it.

use gridmoot_api::spec::{Requirements, Resources};
use gridmoot_api::summary::{Hardware, Nodes, Openings, Room};

use crate::Job;

/// What rules a job out, in the order of checking: a later lack is a nearer miss.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lack {
    Vo,
    Route,
    Site,
    Capability,
    Arch,
    Os,
    Mhz,
    Features,
    Cpus,
    Memory,
    Disk,
    Gpus,
    Nodes,
    Walltime,
    Quota,
}

/// Whether an idle node of this make could be one of the job's nodes.
#[inline]
pub fn suits(hardware: &Hardware, job: &Job) -> Result<(), Lack> {
    job.requires.as_ref().map_or(Ok(()), |requires| meets(hardware, requires))?;
    let (asked, size) = (&job.resources, &hardware.size);
    need(asked.cpus <= size.cpus, Lack::Cpus)?;
    need(size.memory_mb == 0 || asked.memory_mb <= size.memory_mb, Lack::Memory)?;
    need(size.disk_mb == 0 || asked.disk_mb <= size.disk_mb, Lack::Disk)?;
    need(asked.gpus <= size.gpus, Lack::Gpus)
}

/// Whether a node is of the make that a job requires, whatever its size.
#[inline]
pub fn meets(hardware: &Hardware, requires: &Requirements) -> Result<(), Lack> {
    let same = |asked: &Option<String>, has: &str| asked.as_ref().is_none_or(|it| it.eq_ignore_ascii_case(has));
    let has_feature = |asked: &String| hardware.features.iter().any(|it| it.eq_ignore_ascii_case(asked));
    need(same(&requires.arch, &hardware.arch), Lack::Arch)?;
    need(same(&requires.os, &hardware.os), Lack::Os)?;
    need(requires.min_mhz.is_none_or(|mhz| mhz <= hardware.mhz), Lack::Mhz)?;
    need(requires.features.iter().all(has_feature), Lack::Features)
}

#[inline]
fn need(met: bool, lack: Lack) -> Result<(), Lack> {
    if met { Ok(()) } else { Err(lack) }
}

/// How many of the job's nodes fit in `room`, on a machine of this make.
#[inline]
pub fn slots(hardware: &Hardware, room: &Room, asked: &Resources) -> u64 {
    let times = |size: u64, free: u64, each: u64| if size == 0 || each == 0 { u64::MAX } else { free / each };
    let most = if hardware.packs { room.cpus / asked.cpus.max(1) } else { u32::from(asked.cpus <= room.cpus) };
    u64::from(most)
        .min(times(hardware.size.memory_mb, room.memory_mb, asked.memory_mb))
        .min(times(hardware.size.disk_mb, room.disk_mb, asked.disk_mb))
        .min(times(1, room.gpus.into(), asked.gpus.into()))
}

/// What is free on each of `nodes`.
pub fn free_room(hardware: &Hardware, nodes: &Nodes) -> Room {
    let (size, used) = (&hardware.size, &nodes.used);
    if !nodes.up {
        return Room::default();
    }
    Room {
        cpus: size.cpus.saturating_sub(used.cpus),
        memory_mb: size.memory_mb.saturating_sub(used.memory_mb),
        disk_mb: size.disk_mb.saturating_sub(used.disk_mb),
        gpus: size.gpus.saturating_sub(used.gpus),
    }
}

/// Whether the cluster could run the job if it were idle.
#[inline]
pub fn could_run(cluster: &Openings, job: &Job) -> Result<(), Lack> {
    if cluster.vos.as_ref().is_some_and(|vos| !vos.contains(&job.vo)) {
        return Err(Lack::Vo);
    }
    if capacity_in_nodes(cluster, job)? < job.resources.nodes.into() {
        return Err(Lack::Nodes);
    }
    if cluster.max_walltime_s.is_some_and(|limit| limit < job.resources.walltime_s) {
        return Err(Lack::Walltime);
    }
    Ok(())
}

/// How many nodes like the job's the idle cluster has room for, or the nearest miss if it has none.
#[inline]
pub fn capacity_in_nodes(cluster: &Openings, job: &Job) -> Result<u64, Lack> {
    let (mut nodes, mut nearest) = (0u64, None);
    for class in &cluster.classes {
        match suits(&class.hardware, job) {
            Ok(()) => {
                let each = slots(&class.hardware, &class.hardware.size, &job.resources);
                nodes = nodes.saturating_add(u64::from(class.nodes) * each);
            }
            Err(lack) => nearest = nearest.max(Some(lack)),
        }
    }
    nearest.filter(|_| nodes == 0).map_or(Ok(nodes), Err)
}

/// All of the cluster's CPUs.
pub fn total_cpus(cluster: &Openings) -> u64 {
    let each = cluster.classes.iter().map(|class| u64::from(class.nodes) * u64::from(class.hardware.size.cpus));
    each.fold(0, u64::saturating_add)
}

/// The speed of the slowest nodes that the job may get there.
pub fn speed(cluster: &Openings, job: &Job) -> f64 {
    let suited = cluster.classes.iter().filter(|class| suits(&class.hardware, job).is_ok());
    suited.map(|class| f64::from(class.hardware.speed)).reduce(f64::min).unwrap_or(1.0).clamp(0.01, 100.0)
}
