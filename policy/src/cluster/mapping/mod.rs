//! Which node each process of a parallel program should run on, after CBES (Katramatos and Chapin).
//! A mapping's time is that of its slowest process: its computing, plus the latencies of its messages. Where the
//! profile has the order of the messages, a replay gives the time, and those sums only guide the search.

mod anneal;
mod network;
mod replay;
#[cfg(test)]
mod tests;

use gridmoot_api::cluster::profile::Profile;

pub use self::network::{Link, Network, calibration_rounds};
use self::replay::Replay;
use super::NodeIndex;

/// A node as it is at this moment. These few numbers are all that a refresh has to fetch.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Host {
    pub speed: f64,
    /// The share of a CPU that a new process would get.
    pub cpu_available: f64,
    /// Bytes a second that already pass through its network interface.
    pub traffic: f64,
    /// Processes that it can take.
    pub slots: u32,
}

impl Host {
    pub fn idle(speed: f64, slots: u32) -> Self {
        Self { speed, cpu_available: 1.0, traffic: 0.0, slots }
    }

    /// The work that a new process would do in a second.
    fn rate(&self) -> f64 {
        self.speed * self.cpu_available
    }

    #[inline]
    fn traffic_between(hosts: &[Self], a: NodeIndex, b: NodeIndex) -> f64 {
        if a == b { 0.0 } else { hosts[a].traffic.max(hosts[b].traffic) }
    }
}

/// The messages between one process and another, both ways.
#[derive(Clone, Copy)]
struct Edge {
    peer: usize,
    messages: f64,
    bytes: f64,
}

struct Process {
    /// Seconds of computing at speed 1.
    work: f64,
    /// The time that it was blocked, over its summed latencies: below 1 where messages overlap.
    blocking: f64,
    edges: Vec<Edge>,
}

/// One program on one cluster. A mapping is the node of each process, by rank.
pub struct Model<'a> {
    network: &'a Network,
    hosts: &'a [Host],
    processes: Vec<Process>,
    replay: Option<Replay>,
}

impl<'a> Model<'a> {
    /// `profile` must be valid. `profiled_on` is the mapping of its run, if that is known; without it, the run counts
    /// as made on nodes of mean speed, by processes that wait for every message in full.
    pub fn new(network: &'a Network, hosts: &'a [Host], profile: &Profile, profiled_on: Option<&[NodeIndex]>) -> Self {
        let mean_speed = hosts.iter().map(|host| host.speed).sum::<f64>() / hosts.len() as f64;
        let mut edges = vec![std::collections::BTreeMap::new(); profile.processes.len()];
        for flow in profile.messages.iter().filter(|flow| flow.from != flow.to) {
            for (rank, peer) in [(flow.from, flow.to), (flow.to, flow.from)] {
                let edge = edges[rank].entry(peer).or_insert(Edge { peer, messages: 0.0, bytes: 0.0 });
                edge.messages += flow.count as f64;
                edge.bytes += flow.bytes as f64;
            }
        }
        let edges: Vec<Vec<Edge>> = edges.into_iter().map(|edges| edges.into_values().collect()).collect();
        let latencies = |rank: usize| {
            let link = |nodes: &[NodeIndex], edge: &Edge| network.link(nodes[rank], nodes[edge.peer]);
            profiled_on.map_or(0.0, |nodes| {
                edges[rank].iter().map(|edge| link(nodes, edge).time(edge.messages, edge.bytes, 0.0)).sum()
            })
        };
        let latencies: Vec<f64> = (0..edges.len()).map(latencies).collect();
        let blocking = |rank: usize| {
            let measured = profile.processes[rank].blocked_s.filter(|_| latencies[rank] > 0.0);
            measured.map_or(1.0, |blocked| blocked / latencies[rank])
        };
        // The others were also blocked by waiting for the busiest process, which says nothing of their own messages.
        let most_blocking =
            (0..edges.len()).max_by(|&a, &b| latencies[a].total_cmp(&latencies[b])).map_or(1.0, blocking);
        let process = |(rank, edges): (usize, Vec<Edge>)| {
            let speed = profiled_on.map_or(mean_speed, |nodes| hosts[nodes[rank]].speed);
            Process {
                work: profile.processes[rank].compute_s * speed,
                blocking: blocking(rank).min(most_blocking),
                edges,
            }
        };
        let processes: Vec<Process> = edges.into_iter().enumerate().map(process).collect();

        let mut replay = Replay::new(profile, &processes.iter().map(|process| process.work).collect::<Vec<_>>());
        let elapsed = profile.processes.iter().filter_map(|times| Some(times.compute_s + times.blocked_s?));
        // A run on one node says nothing of the network.
        let spread_on = profiled_on.filter(|nodes| nodes.iter().any(|&node| node != nodes[0]));
        if let (Some(replay), Some(nodes), Some(elapsed_s)) = (&mut replay, spread_on, elapsed.reduce(f64::max)) {
            replay.anchor(network, hosts, nodes, elapsed_s);
        }
        Self { network, hosts, processes, replay }
    }

    /// The program's run time in seconds.
    pub fn predict(&self, mapping: &[NodeIndex]) -> f64 {
        let ranks = 0..self.processes.len();
        let Some(replay) = &self.replay else {
            return ranks.map(|rank| self.process_time(rank, mapping)).fold(0.0, f64::max);
        };
        // A process that passes no message has no steps.
        let computing = ranks.map(|rank| self.processes[rank].work / self.hosts[mapping[rank]].rate());
        computing.fold(replay.time(self.network, self.hosts, mapping), f64::max)
    }

    fn process_time(&self, rank: usize, mapping: &[NodeIndex]) -> f64 {
        let (process, node) = (&self.processes[rank], mapping[rank]);
        let waits: f64 = process.edges.iter().map(|edge| self.edge_time(edge, node, mapping[edge.peer])).sum();
        process.work / self.hosts[node].rate() + process.blocking * waits
    }

    #[inline]
    fn edge_time(&self, edge: &Edge, a: NodeIndex, b: NodeIndex) -> f64 {
        self.network.link(a, b).time(edge.messages, edge.bytes, Host::traffic_between(self.hosts, a, b))
    }
}
