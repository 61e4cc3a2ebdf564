//! A generated mapping problem, large enough to time the search on: a grid of processes on racks of unlike nodes.

use std::time::Instant;

use gridmoot_api::cluster::profile::{Flow, MAX_STEPS, ProcessTimes, Profile, Step};
use gridmoot_policy::cluster::mapping::{Host, Link, Model, Network, calibration_rounds};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;
use serde::Serialize;

const NODES_PER_RACK: usize = 40;
const RACKS_PER_ROOM: usize = 5;
const SLOTS: u32 = 4;
const RANDOM_MAPPINGS: u64 = 100;

/// Predicted run times, and how long the search took.
#[derive(Clone, Debug, Serialize)]
pub struct MappingTrial {
    pub random_s: f64,
    pub chosen_s: f64,
    pub search_s: f64,
}

/// Each process talks to its four neighbours on a square grid, or with `all_to_all` to every other. The profile has
/// as many steps as one may.
/// `None` if the nodes are too few.
pub fn try_mapping(processes: usize, nodes: usize, all_to_all: bool, seed: u64) -> Option<MappingTrial> {
    let mut rng = Pcg64Mcg::seed_from_u64(seed);
    let mut network = Network::unmeasured(nodes);
    for (a, b) in calibration_rounds(nodes).flatten() {
        let together = |group| a / group == b / group;
        let latency_s = match (together(NODES_PER_RACK), together(NODES_PER_RACK * RACKS_PER_ROOM)) {
            (true, _) => 30e-6,
            (_, true) => 60e-6,
            _ => 200e-6,
        };
        network.set(a, b, Link { latency_s: latency_s * rng.random_range(0.9..1.1), seconds_per_byte: 1e-9 });
    }
    let host = |_| Host {
        cpu_available: rng.random_range(0.7..1.3f64).min(1.0),
        ..Host::idle(rng.random_range(1.0..2.0), SLOTS)
    };
    let hosts: Vec<Host> = (0..nodes).map(host).collect();

    let side = processes.isqrt();
    let peers = |from: usize| match all_to_all {
        true => (from + 1..processes).collect(),
        false => vec![(from + 1) % processes, (from + side) % processes],
    };
    let count = if all_to_all { 400_000 / processes as u64 } else { 100_000 };
    let flows = |from| peers(from).into_iter().map(move |to| Flow { from, to, count, bytes: count * 1_000 });
    let messages: Vec<Flow> = (0..processes).flat_map(flows).collect();
    let send = |flow: &Flow| Step { rank: flow.from, compute_s: 1e-4, peer: flow.to, sent: Some(1_000) };
    let receive = |flow: &Flow| Step { rank: flow.to, compute_s: 0.0, peer: flow.from, sent: None };
    let round = messages.iter().map(send).chain(messages.iter().map(receive));
    let profile = Profile {
        processes: vec![ProcessTimes { compute_s: 20.0, ..Default::default() }; processes],
        steps: round.cycle().take(MAX_STEPS).collect(),
        messages,
    };

    let began = Instant::now();
    let model = Model::new(&network, &hosts, &profile, None);
    let chosen = model.search(None, seed)?;
    let search_s = began.elapsed().as_secs_f64();
    let random = (0..RANDOM_MAPPINGS).flat_map(|seed| model.random_mapping(None, seed));
    let random_s = random.map(|mapping| model.predict(&mapping)).sum::<f64>() / RANDOM_MAPPINGS as f64;
    Some(MappingTrial { random_s, chosen_s: model.predict(&chosen), search_s })
}
