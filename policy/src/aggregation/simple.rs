//! `simple`, after Rodero: statistics by processor vendor, by operating system and for storage.

use std::sync::Arc;

use gridmoot_api::Time;
use gridmoot_api::summary::{
    Aggregate, Band, ClassOpenings, Cluster, Detail, Hardware, Nodes, Openings, ProcessorRecord, Room, Spread, Step,
    SystemRecord,
};

use super::{Aggregator, Plan};
use crate::fit;

pub struct Simple;

impl Aggregator for Simple {
    fn detail(&self, _now: Time, clusters: &mut dyn Iterator<Item = (&Cluster, &Plan)>) -> Detail {
        Detail::Aggregate(aggregate(clusters, |_| None))
    }
}

/// Sums the nodes up, keeping apart those whose load `band_of` tells apart.
pub fn aggregate(
    clusters: &mut dyn Iterator<Item = (&Cluster, &Plan)>,
    band_of: impl Fn(f64) -> Option<Band>,
) -> Aggregate {
    let mut sum = Aggregate { max_walltime_s: Some(0), ..Aggregate::default() };
    let mut disks = Vec::new();
    for (cluster, _) in clusters {
        sum.max_walltime_s = sum.max_walltime_s.zip(cluster.max_walltime_s).map(|(one, other)| one.max(other));
        for class in &cluster.classes {
            sum.packs |= class.hardware.packs;
            for nodes in class.nodes.iter().filter(|nodes| nodes.count > 0) {
                let (size, free) = (class.hardware.size, fit::free_room(&class.hardware, nodes));
                let band = |size: u64, free: u64| band_of((size - free) as f64 / size.max(1) as f64);
                let pair = (
                    add_processors(&mut sum, &class.hardware, nodes, band(size.cpus.into(), free.cpus.into())),
                    add_systems(&mut sum, &class.hardware, nodes, band(size.memory_mb, free.memory_mb)),
                );
                place_of(&mut sum.pairs, |known| *known == pair, || pair);
                let band = band(size.disk_mb, free.disk_mb);
                let place = place_of(&mut disks, |(known, _)| *known == band, || (band, Spread::default()));
                disks[place].1.add(size.disk_mb as f64, nodes.count);
            }
        }
    }
    Aggregate { disk_mb: disks.into_iter().map(|(_, spread)| spread).collect(), ..sum }
}

fn add_processors(sum: &mut Aggregate, make: &Hardware, nodes: &Nodes, band: Option<Band>) -> u32 {
    let place = place_of(
        &mut sum.processors,
        |record| record.band == band && record.vendor == make.vendor && record.arch == make.arch,
        || ProcessorRecord { vendor: make.vendor.clone(), arch: make.arch.clone(), band, ..Default::default() },
    );
    let record = &mut sum.processors[place];
    record.mhz.add(make.mhz.into(), nodes.count);
    record.speed.add(make.speed.into(), nodes.count);
    record.cpus.add(make.size.cpus.into(), nodes.count);
    record.free_cpus.add(fit::free_room(make, nodes).cpus.into(), nodes.count);
    record.gpus.add(make.size.gpus.into(), nodes.count);
    for feature in &make.features {
        place_of(&mut record.features, |known| known == feature, || feature.clone());
    }
    place as u32
}

fn add_systems(sum: &mut Aggregate, make: &Hardware, nodes: &Nodes, band: Option<Band>) -> u32 {
    let place = place_of(
        &mut sum.systems,
        |record| record.band == band && record.os == make.os,
        || SystemRecord { os: make.os.clone(), band, ..Default::default() },
    );
    let record = &mut sum.systems[place];
    record.memory_mb.add(make.size.memory_mb as f64, nodes.count);
    record.free_memory_mb.add(fit::free_room(make, nodes).memory_mb as f64, nodes.count);
    place as u32
}

fn place_of<T>(list: &mut Vec<T>, is_it: impl Fn(&T) -> bool, make: impl FnOnce() -> T) -> usize {
    list.iter().position(is_it).unwrap_or_else(|| {
        list.push(make());
        list.len() - 1
    })
}

/// The site as one cluster, with a class for each pair of records that has the best of both.
pub fn read(aggregate: &Aggregate) -> Openings {
    // A size of 0 is unknown, so it could be anything.
    let largest = |spread: &Spread| if spread.min == 0.0 { 0 } else { spread.max as u64 };
    let disks = || aggregate.disk_mb.iter().map(largest);
    let disk_mb = if disks().any(|size| size == 0) { 0 } else { disks().max().unwrap_or(0) };
    let class = |&(processor, system): &(u32, u32)| {
        let (cpu, os) = (aggregate.processors.get(processor as usize)?, aggregate.systems.get(system as usize)?);
        let size =
            Room { cpus: cpu.cpus.max as u32, memory_mb: largest(&os.memory_mb), disk_mb, gpus: cpu.gpus.max as u32 };
        let hardware = Hardware {
            arch: cpu.arch.clone(),
            os: os.os.clone(),
            vendor: cpu.vendor.clone(),
            mhz: cpu.mhz.max as u32,
            speed: (cpu.speed.sum / f64::from(cpu.speed.count.max(1))) as f32,
            features: cpu.features.clone(),
            size,
            packs: aggregate.packs,
        };
        let nodes = cpu.cpus.count.min(os.memory_mb.count);
        Some(ClassOpenings {
            hardware: Arc::new(hardware),
            nodes,
            free_cpus: cpu.free_cpus.sum.min(cpu.free_cpus.max * f64::from(nodes)) as u64,
            idle_nodes: 0,
            partial_nodes: nodes,
            partial_room: Room { cpus: cpu.free_cpus.max as u32, memory_mb: os.free_memory_mb.max as u64, ..size },
        })
    };
    let free: f64 = aggregate.processors.iter().map(|record| record.free_cpus.sum).sum();
    Openings {
        classes: aggregate.pairs.iter().filter_map(class).collect(),
        max_walltime_s: aggregate.max_walltime_s,
        steps: vec![Step { cpus: free as u32, walltime_s: None }],
        ..Openings::default()
    }
}
