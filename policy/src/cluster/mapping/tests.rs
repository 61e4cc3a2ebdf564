//! Prediction against worked examples, and the search against trying everything.

use std::collections::BTreeSet;

use gridmoot_api::cluster::profile::{Flow, ProcessTimes, Step};
use rand::{RngExt, SeedableRng};

use super::*;

fn network(nodes: usize, mut latency_s: impl FnMut(usize, usize) -> f32) -> Network {
    let mut network = Network::unmeasured(nodes);
    for (a, b) in calibration_rounds(nodes).flatten() {
        network.set(a, b, Link { latency_s: latency_s(a, b), seconds_per_byte: 1e-6 });
    }
    network
}

fn ring(processes: usize, compute_s: f64, blocked_s: Option<f64>) -> Profile {
    let flow = |from| Flow { from, to: (from + 1) % processes, count: 100, bytes: 0 };
    let processes = vec![ProcessTimes { node: None, compute_s, blocked_s }; processes];
    Profile { messages: (0..processes.len()).map(flow).collect(), processes, steps: Vec::new() }
}

/// The same messages as [`ring`]. They go round one after another, or all at once.
fn recorded_ring(size: usize, blocked_s: Option<f64>, at_once: bool) -> Profile {
    let send = |rank| Step { rank, compute_s: 0.0, peer: (rank + 1) % size, sent: Some(0) };
    let receive = |peer| Step { rank: (peer + 1) % size, compute_s: 0.0, peer, sent: None };
    let round: Vec<Step> = match at_once {
        true => (0..size).map(send).chain((0..size).map(receive)).collect(),
        false => (0..size).flat_map(|rank| [send(rank), receive(rank)]).collect(),
    };
    Profile { steps: round.repeat(10), ..ring(size, 0.0, blocked_s) }
}

fn assert_near(found: f64, expected: f64) {
    assert!((found / expected - 1.0).abs() < 1e-4, "{found}, not {expected}");
}

#[test]
fn calibration_meets_each_pair_once_and_no_node_twice_in_a_round() {
    for nodes in 0..12 {
        let mut pairs = Vec::new();
        for round in calibration_rounds(nodes) {
            assert_eq!(round.iter().flat_map(|&(a, b)| [a, b]).collect::<BTreeSet<_>>().len(), round.len() * 2);
            pairs.extend(round.iter().map(|&(a, b)| (a.min(b), a.max(b))));
        }
        pairs.sort_unstable();
        assert_eq!(pairs, (0..nodes).flat_map(|a| (a + 1..nodes).map(move |b| (a, b))).collect::<Vec<_>>());
    }
}

#[test]
fn a_prediction_scales_computing_by_speed_and_load_and_waiting_by_latency() {
    let network = network(3, |a, b| if a + b == 1 { 0.01 } else { 0.03 });
    let hosts = [Host::idle(2.0, 1), Host::idle(2.0, 1), Host { cpu_available: 0.5, ..Host::idle(1.0, 1) }];
    let model = Model::new(&network, &hosts, &ring(2, 5.0, Some(1.0)), Some(&[0, 1]));
    assert!((model.predict(&[0, 1]) - 6.0).abs() < 1e-6);
    assert!((model.predict(&[0, 2]) - (5.0 * 2.0 / 0.5 + 3.0)).abs() < 1e-6);
}

#[test]
fn traffic_on_either_node_slows_large_messages() {
    let (network, mut profile) = (network(3, |_, _| 0.0), ring(2, 0.0, None));
    profile.messages[0].bytes = 1_000_000;
    let hosts = [Host::idle(1.0, 1), Host::idle(1.0, 1), Host { traffic: 500_000.0, ..Host::idle(1.0, 1) }];
    let model = Model::new(&network, &hosts, &profile, None);
    assert!((model.predict(&[0, 2]) / model.predict(&[0, 1]) - 2.0).abs() < 1e-6);
}

#[test]
fn a_replay_tells_messages_that_overlap_from_those_that_wait_for_each_other() {
    let (network, hosts) = (network(4, |_, _| 0.01), [Host::idle(1.0, 1); 4]);
    let time = |at_once| Model::new(&network, &hosts, &recorded_ring(4, None, at_once), None).predict(&[0, 1, 2, 3]);
    assert_near(time(true), 1.0);
    assert_near(time(false), 4.0);
}

#[test]
fn a_replay_is_anchored_to_a_profiled_run_that_crossed_the_network() {
    let (network, hosts) = (network(3, |a, b| (a + b) as f32 * 0.01), [Host::idle(1.0, 2); 3]);
    let time =
        |on: &[usize]| Model::new(&network, &hosts, &recorded_ring(2, Some(3.0), false), Some(on)).predict(&[0, 2]);
    assert_near(time(&[0, 1]), 6.0);
    assert_near(time(&[1, 1]), 4.0);
}

#[test]
fn a_replay_passes_slow_computing_on_and_queues_the_bytes_of_one_process() {
    let (network, hosts) = (network(3, |_, _| 0.0), [1.0, 1.0, 0.5].map(|speed| Host::idle(speed, 1)));
    let step = |rank, compute_s, peer, sent| Step { rank, compute_s, peer, sent };
    let steps = vec![step(0, 1.0, 1, Some(1_000_000)), step(0, 0.0, 2, Some(1_000_000)), step(2, 0.0, 0, None)];
    let mut profile = Profile { messages: Vec::new(), steps, ..ring(3, 0.0, None) };
    profile.processes[0].compute_s = 1.0;
    let model = Model::new(&network, &hosts, &profile, Some(&[0, 1, 2]));
    assert_near(model.predict(&[0, 1, 2]), 3.0);
    assert_near(model.predict(&[2, 1, 0]), 4.0);
}

#[test]
fn the_search_finds_the_best_of_all_mappings_of_a_small_problem() {
    for (seed, profile) in (0..10).zip([ring(5, 1.0, None), recorded_ring(5, None, false)].iter().cycle()) {
        let mut rng = rand_pcg::Pcg64Mcg::seed_from_u64(seed);
        let network = network(8, |_, _| rng.random_range(0.001..0.02));
        let hosts: Vec<Host> = (0..8).map(|_| Host::idle(rng.random_range(1.0..2.0), 1)).collect();
        let model = Model::new(&network, &hosts, profile, None);
        let all = (0..8usize.pow(5)).map(|code| [0, 1, 2, 3, 4].map(|rank| code >> (3 * rank) & 7));
        let allowed = all.filter(|mapping| mapping.iter().collect::<BTreeSet<_>>().len() == 5);
        let best = allowed.map(|mapping| model.predict(&mapping)).fold(f64::INFINITY, f64::min);
        assert!(model.predict(&model.search(None, seed).unwrap()) <= best * 1.02, "seed {seed}");
    }
}

#[test]
fn a_search_keeps_to_the_slots_and_to_whole_nodes() {
    let network = network(6, |a, b| (a + b) as f32 * 0.001);
    let hosts = [1, 3, 0, 2, 4, 2].map(|slots| Host::idle(1.0, slots));
    let model = Model::new(&network, &hosts, &ring(6, 1.0, None), None);
    let counts =
        |mapping: Vec<usize>| [0, 1, 2, 3, 4, 5].map(|node| mapping.iter().filter(|&&it| it == node).count() as u32);
    assert!(counts(model.search(None, 1).unwrap()).iter().zip(&hosts).all(|(&count, host)| count <= host.slots));
    assert_eq!(counts(model.search(Some(2), 1).unwrap()), [0, 2, 0, 2, 2, 0]);
    assert_eq!(model.search(Some(6), 1), None);
}
