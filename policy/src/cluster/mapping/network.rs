//! The latency of a message between any two nodes, and the order in which to measure it.

use crate::cluster::NodeIndex;

/// Shared memory between two processes of one node.
const WITHIN_A_NODE: Link = Link { latency_s: 1e-6, seconds_per_byte: 2e-10 };
/// A pair that was never measured is taken to be this slow, so that a search avoids it.
const UNMEASURED: Link = Link { latency_s: 1.0, seconds_per_byte: 1e-6 };
/// Other traffic is taken to leave a message at least this share of a link.
const LEAST_SHARE: f64 = 0.1;

/// The one-way time of a message between two idle nodes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Link {
    pub latency_s: f32,
    pub seconds_per_byte: f32,
}

impl Link {
    /// From the round trips of an empty message and of one that carries `bytes` one way.
    pub fn from_round_trips(empty_s: f64, loaded_s: f64, bytes: usize) -> Self {
        Self {
            latency_s: (empty_s / 2.0) as f32,
            seconds_per_byte: ((loaded_s - empty_s).max(0.0) / bytes as f64) as f32,
        }
    }

    /// The summed latencies of `messages` that hold `bytes` in all, beside `traffic` bytes a second of other use.
    #[inline]
    pub(super) fn time(self, messages: f64, bytes: f64, traffic: f64) -> f64 {
        let per_byte = f64::from(self.seconds_per_byte);
        messages * f64::from(self.latency_s) + bytes * per_byte / (1.0 - traffic * per_byte).max(LEAST_SHARE)
    }
}

/// Every pair's link.
#[derive(Clone, Debug)]
pub struct Network {
    nodes: usize,
    links: Vec<Link>,
}

impl Network {
    pub fn unmeasured(nodes: usize) -> Self {
        let link = |index| if index / nodes == index % nodes { WITHIN_A_NODE } else { UNMEASURED };
        Self { nodes, links: (0..nodes * nodes).map(link).collect() }
    }

    /// Makes room for nodes that have joined since.
    pub fn grow(&mut self, nodes: usize) {
        if nodes > self.nodes {
            let old = std::mem::replace(self, Self::unmeasured(nodes));
            for (row, links) in old.links.chunks(old.nodes.max(1)).enumerate() {
                self.links[row * nodes..][..old.nodes].copy_from_slice(links);
            }
        }
    }

    pub fn is_measured(&self, a: NodeIndex, b: NodeIndex) -> bool {
        self.link(a, b) != UNMEASURED
    }

    pub fn set(&mut self, a: NodeIndex, b: NodeIndex, link: Link) {
        self.links[a * self.nodes + b] = link;
        self.links[b * self.nodes + a] = link;
    }

    #[inline]
    pub fn link(&self, a: NodeIndex, b: NodeIndex) -> Link {
        self.links[a * self.nodes + b]
    }

    /// The `count` of `among` with the least latency to `node`.
    pub(super) fn nearest(&self, node: NodeIndex, among: &[NodeIndex], count: usize) -> Vec<NodeIndex> {
        let by_latency = |a: &usize, b: &usize| self.link(node, *a).latency_s.total_cmp(&self.link(node, *b).latency_s);
        let mut others = among.to_vec();
        if count < others.len() {
            others.select_nth_unstable_by(count, by_latency);
            others.truncate(count);
        }
        others.sort_by(by_latency);
        others
    }
}

/// A round-robin tournament: every pair meets once, and no node is in two pairs of a round.
pub fn calibration_rounds(nodes: usize) -> impl Iterator<Item = Vec<(NodeIndex, NodeIndex)>> {
    let turning = nodes.next_multiple_of(2).saturating_sub(1);
    (0..turning).map(move |round| {
        let across = (1..=turning / 2).map(|step| ((round + step) % turning, (round + turning - step) % turning));
        across.chain([(round, turning)]).filter(|&(_, b)| b < nodes).collect()
    })
}
