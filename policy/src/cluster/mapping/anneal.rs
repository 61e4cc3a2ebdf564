//! The search for a quick mapping, by simulated annealing.

use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::Model;
use crate::cluster::NodeIndex;

/// Message latencies that a search may work out, which bounds its time.
const MOST_EFFORT: usize = 24_000_000;
/// A smaller problem gets this much for each pairing of a process with a node.
const EFFORT_PER_CHOICE: usize = 4_000;
/// The effort for whole predictions once it has cooled, and the most moves that it then tries for each such pairing.
const MOST_REFINING: usize = 8_000_000;
const REFINING_PER_CHOICE: usize = 100;
/// Steps of cooling.
const STAGES: usize = 50;
/// The temperature of the first and the last stage, as shares of one process's mean energy.
const TEMPERATURES: (f64, f64) = (0.5, 0.002);
/// A move towards a peer lands on one of this many nodes nearest to it.
const NEIGHBOURS: usize = 24;
/// Compact groups of nodes that are tried as the first mapping.
const FIRST_TRIES: usize = 16;

impl Model<'_> {
    /// The quickest mapping found, or `None` if the hosts have too few slots. With `per_node`, every node that is
    /// used gets exactly that many processes, which must divide their number.
    pub fn search(&self, per_node: Option<u32>, seed: u64) -> Option<Vec<NodeIndex>> {
        let usable = self.usable(per_node)?;
        let mut rng = Pcg64Mcg::seed_from_u64(seed);
        let compact = |&centre| self.fill(self.network.nearest(centre, &usable, self.processes.len()), per_node);
        let firsts = usable.sample(&mut rng, FIRST_TRIES).map(compact);
        let mut best = firsts.map(|mapping| (self.predict(&mapping), mapping)).min_by(|a, b| a.0.total_cmp(&b.0))?;

        let choices = self.processes.len() * usable.len();
        let effort = MOST_EFFORT.min(EFFORT_PER_CHOICE * choices);
        let mut walk = Walk::new(self, best.1.clone(), usable, per_node.is_some(), rng);
        for stage in 0..STAGES {
            let warmth = warmth(stage as f64 / (STAGES - 1) as f64);
            let mean_energy = walk.times.iter().map(|&time| energy(time)).sum::<f64>() / walk.times.len() as f64;
            while walk.effort < effort / STAGES * (stage + 1) {
                walk.step(mean_energy * warmth);
            }
            let time = self.predict(&walk.mapping);
            if time < best.0 {
                best = (time, walk.mapping.clone());
            }
        }
        let walk = Walk::new(self, best.1, walk.usable, walk.whole_nodes, walk.rng);
        Some(walk.refine((MOST_REFINING / self.prediction_effort()).min(REFINING_PER_CHOICE * choices)))
    }

    /// Fills nodes in a random order, as a scheduler that knows nothing of the network might.
    pub fn random_mapping(&self, per_node: Option<u32>, seed: u64) -> Option<Vec<NodeIndex>> {
        let mut nodes = self.usable(per_node)?;
        nodes.shuffle(&mut Pcg64Mcg::seed_from_u64(seed));
        Some(self.fill(nodes, per_node))
    }

    fn prediction_effort(&self) -> usize {
        let edges = || self.processes.iter().map(|process| process.edges.len()).sum();
        self.processes.len() + self.replay.as_ref().map_or_else(edges, |replay| replay.len())
    }

    fn usable(&self, per_node: Option<u32>) -> Option<Vec<NodeIndex>> {
        let nodes: Vec<_> =
            (0..self.hosts.len()).filter(|&node| self.hosts[node].slots >= per_node.unwrap_or(1)).collect();
        (self.fill(nodes.clone(), per_node).len() == self.processes.len()).then_some(nodes)
    }

    fn fill(&self, nodes: Vec<NodeIndex>, per_node: Option<u32>) -> Vec<NodeIndex> {
        let slots = |node: NodeIndex| std::iter::repeat_n(node, per_node.unwrap_or(self.hosts[node].slots) as usize);
        nodes.into_iter().flat_map(slots).take(self.processes.len()).collect()
    }
}

/// The slowest process alone decides the time, which gives a search no slope. A sum of high powers has one.
fn energy(time: f64) -> f64 {
    time.powi(6)
}

/// The temperature as a share, when this much of the cooling is done.
fn warmth(done: f64) -> f64 {
    TEMPERATURES.0 * (TEMPERATURES.1 / TEMPERATURES.0).powf(done)
}

/// A mapping that changes move by move, with each process's time kept up to date.
struct Walk<'a> {
    model: &'a Model<'a>,
    mapping: Vec<NodeIndex>,
    times: Vec<f64>,
    ranks_on: Vec<Vec<usize>>,
    usable: Vec<NodeIndex>,
    /// Worked out when first needed.
    neighbours: Vec<Vec<NodeIndex>>,
    whole_nodes: bool,
    rng: Pcg64Mcg,
    effort: usize,
    /// The move in hand: ranks, with the nodes they go to.
    moves: Vec<(usize, NodeIndex)>,
    /// The times that it has overwritten.
    undo: Vec<(usize, f64)>,
}

impl<'a> Walk<'a> {
    fn new(
        model: &'a Model,
        mapping: Vec<NodeIndex>,
        usable: Vec<NodeIndex>,
        whole_nodes: bool,
        rng: Pcg64Mcg,
    ) -> Self {
        let neighbours = vec![Vec::new(); model.hosts.len()];
        let mut ranks_on = neighbours.clone();
        mapping.iter().enumerate().for_each(|(rank, &node)| ranks_on[node].push(rank));
        let times = (0..mapping.len()).map(|rank| model.process_time(rank, &mapping)).collect();
        let (effort, moves, undo) = Default::default();
        Self { model, mapping, times, ranks_on, usable, neighbours, whole_nodes, rng, effort, moves, undo }
    }

    fn step(&mut self, temperature: f64) {
        // Drawing a move costs about as much as this many latencies.
        self.effort += 8;
        let rise = self.make_a_move();
        self.settle(rise, temperature);
    }

    /// Goes on by the predicted time itself, which costs far more for each move. Returns the best mapping seen.
    fn refine(mut self, moves: usize) -> Vec<NodeIndex> {
        let mut present = self.model.predict(&self.mapping);
        let mut best = (present, self.mapping.clone());
        for made in 0..moves {
            self.make_a_move();
            let time = if self.moves.is_empty() { present } else { self.model.predict(&self.mapping) };
            let temperature = present / (self.mapping.len() as f64).sqrt() * warmth(made as f64 / moves as f64);
            if self.settle(time - present, temperature) {
                present = time;
            }
            if time < best.0 {
                best = (time, self.mapping.clone());
            }
        }
        best.1
    }

    /// Returns the rise in energy.
    fn make_a_move(&mut self) -> f64 {
        self.propose();
        self.undo.clear();
        let mut rise = 0.0;
        for index in 0..self.moves.len() {
            let (rank, to) = self.moves[index];
            self.moves[index].1 = self.mapping[rank];
            rise += self.relocate(rank, to);
        }
        rise
    }

    /// Keeps the move in hand, or takes it back and returns false.
    fn settle(&mut self, rise: f64, temperature: f64) -> bool {
        let is_kept = rise <= 0.0 || self.rng.random::<f64>() < (-rise / temperature).exp();
        if is_kept {
            for &(rank, from) in &self.moves {
                self.ranks_on[from].retain(|&other| other != rank);
                self.ranks_on[self.mapping[rank]].push(rank);
            }
        } else {
            self.moves.iter().for_each(|&(rank, from)| self.mapping[rank] = from);
            self.undo.iter().rev().for_each(|&(rank, time)| self.times[rank] = time);
        }
        is_kept
    }

    /// Draws one of three moves: a process takes a free slot, two processes trade places, or two nodes trade all theirs.
    fn propose(&mut self) {
        self.moves.clear();
        let [a, b] = [(); 2].map(|()| self.rng.random_range(0..self.mapping.len()));
        let rank = if self.times[a] > self.times[b] { a } else { b };
        let (from, to) = (self.mapping[rank], self.destination(rank));
        if from == to {
            return;
        }
        let (here, there) = (&self.ranks_on[from], &self.ranks_on[to]);
        let slots = |node: NodeIndex| self.model.hosts[node].slots as usize;
        let all_fit = here.len() <= slots(to) && there.len() <= slots(from);
        if all_fit && (self.rng.random_ratio(1, 8) || (self.whole_nodes && there.is_empty())) {
            self.moves.extend(here.iter().map(|&rank| (rank, to)).chain(there.iter().map(|&rank| (rank, from))));
        } else {
            let seats = if self.whole_nodes { there.len() } else { slots(to) };
            self.moves.push((rank, to));
            self.moves.extend(there.get(self.rng.random_range(0..seats)).map(|&other| (other, from)));
        }
    }

    /// Mostly a node at or near one of the process's peers, and sometimes any node.
    fn destination(&mut self, rank: usize) -> NodeIndex {
        let peer = self.model.processes[rank].edges.choose(&mut self.rng).filter(|_| self.rng.random_ratio(3, 4));
        let Some(node) = peer.map(|edge| self.mapping[edge.peer]) else {
            return self.usable[self.rng.random_range(0..self.usable.len())];
        };
        if self.neighbours[node].is_empty() {
            self.neighbours[node] = self.model.network.nearest(node, &self.usable, NEIGHBOURS);
        }
        let near = &self.neighbours[node];
        if self.rng.random_ratio(1, 3) { node } else { near[self.rng.random_range(0..near.len())] }
    }

    /// Returns the rise in energy.
    fn relocate(&mut self, rank: usize, to: NodeIndex) -> f64 {
        let (model, from) = (self.model, std::mem::replace(&mut self.mapping[rank], to));
        let edges = &model.processes[rank].edges;
        self.effort += 3 * edges.len();
        let mut rise = self.set_time(rank, model.process_time(rank, &self.mapping));
        for edge in edges {
            let node = self.mapping[edge.peer];
            let longer = model.edge_time(edge, to, node) - model.edge_time(edge, from, node);
            rise += self.set_time(edge.peer, self.times[edge.peer] + model.processes[edge.peer].blocking * longer);
        }
        rise
    }

    fn set_time(&mut self, rank: usize, time: f64) -> f64 {
        let before = std::mem::replace(&mut self.times[rank], time);
        self.undo.push((rank, before));
        energy(time) - energy(before)
    }
}
