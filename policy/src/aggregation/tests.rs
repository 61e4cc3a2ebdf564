//! What every summary must get right, whatever it leaves out.

use std::sync::Arc;

use gridmoot_api::spec::{Requirements, Resources};
use gridmoot_api::summary::{Hardware, NodeClass, Nodes, Queued, Room, Running};
use proptest::prelude::*;
use proptest::{collection, option, sample};

use super::*;
use crate::meta::tests::{job, machine};
use crate::{Job, fit};

fn word(among: [&'static str; 2]) -> impl Strategy<Value = String> {
    sample::select(among.to_vec()).prop_map(String::from)
}

fn class() -> impl Strategy<Value = NodeClass> {
    let size = (1..9u32, 0..4u64, 0..4u64, 0..3u32).prop_map(|(cpus, memory_mb, disk_mb, gpus)| Room {
        cpus,
        memory_mb,
        disk_mb,
        gpus,
    });
    let words = (
        word(["x86", "arm"]),
        word(["debian", "sles"]),
        word(["amd", "intel"]),
        collection::vec(word(["avx", "ib"]), 0..3),
    );
    let nodes = collection::vec((1..4u32, any::<bool>(), 0..9u32, 0..4u64), 1..4);
    (words, 1..4u32, size, any::<bool>(), nodes).prop_map(|((arch, os, vendor, features), mhz, size, packs, nodes)| {
        let group = |(count, up, cpus, megabytes)| Nodes {
            count,
            up,
            used: Room { cpus, memory_mb: megabytes, disk_mb: megabytes, gpus: 0 },
        };
        let hardware = Arc::new(Hardware { arch, os, vendor, mhz, speed: 1.0, features, size, packs });
        NodeClass { hardware, nodes: nodes.into_iter().map(group).collect() }
    })
}

fn cluster() -> impl Strategy<Value = Cluster> {
    (collection::vec(class(), 1..4), option::of(1..4u32)).prop_map(|(classes, max_walltime_s)| Cluster {
        classes,
        max_walltime_s,
        ..Cluster::default()
    })
}

fn any_job() -> impl Strategy<Value = Job> {
    let resources = (1..5u32, 1..4u32, 0..5u64, 0..5u64, 0..2u32, 1..12u32).prop_map(
        |(cpus, walltime_s, memory_mb, disk_mb, gpus, nodes)| Resources {
            cpus,
            walltime_s,
            memory_mb,
            disk_mb,
            gpus,
            nodes,
            ..Resources::default()
        },
    );
    let features = collection::vec(word(["avx", "ib"]), 0..2);
    let requires =
        (option::of(word(["x86", "arm"])), option::of(word(["debian", "sles"])), option::of(1..3u32), features)
            .prop_map(|(arch, os, min_mhz, features)| {
                Arc::new(Requirements { arch, os, min_mhz, features, ..Requirements::default() })
            });
    (resources, option::of(requires)).prop_map(|(resources, requires)| Job {
        resources,
        requires,
        ..job(1, "a/ada", 1)
    })
}

/// As the meta-broker gets it.
fn published(aggregation: Aggregation, clusters: &[Cluster]) -> String {
    let plans: Vec<Plan> = clusters.iter().map(|cluster| Plan::new(0, cluster)).collect();
    serde_json::to_string(&aggregation.build([0.3, 0.6]).detail(0, &mut clusters.iter().zip(&plans))).unwrap()
}

proptest! {
    #![proptest_config(crate::backfill::tests::seeded(400))]

    #[test]
    fn no_summary_hides_a_site_that_can_run_the_job(
        clusters in collection::vec(cluster(), 1..4),
        jobs in collection::vec(any_job(), 10),
    ) {
        for &aggregation in <Aggregation as VariantArray>::VARIANTS {
            let seen = read(0, &serde_json::from_str(&published(aggregation, &clusters)).unwrap());
            for job in &jobs {
                let can = clusters.iter().any(|cluster| fit::could_run(&shape_of(cluster), job).is_ok());
                let seems = seen.iter().any(|(cluster, _)| fit::could_run(cluster, job).is_ok());
                let is_exact = matches!(aggregation, Aggregation::Full | Aggregation::Openings);
                prop_assert!(seems == can || (seems && !is_exact), "{aggregation}: {job:?}");
            }
        }
    }
}

#[test]
fn openings_do_not_grow_with_nodes_or_jobs() {
    let size = |aggregation, nodes: u32| {
        let mut cluster = machine(16, 0, 0);
        let node = |index: u32| Nodes { count: 1, up: true, used: Room { cpus: index % 17, ..Room::default() } };
        cluster.classes[0].nodes = (0..nodes).map(node).collect();
        cluster.running =
            (0..nodes).map(|index| Running { attempt: None, cpus: index % 17, ends_by: index.into() }).collect();
        cluster.queued =
            vec![Queued { attempt: None, cpus: 12 * nodes, walltime_s: 60, expected_start: None }; nodes as usize];
        published(aggregation, &[cluster]).len()
    };
    assert!(size(Aggregation::Openings, 10_000) < size(Aggregation::Openings, 100) + 60);
    assert!(size(Aggregation::Full, 1000) > 100 * size(Aggregation::Openings, 1000));
}
