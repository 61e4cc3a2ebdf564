//! Maps profiled programs onto the nodes as they are now: for an operator who asks, and for jobs as they start.

use std::collections::{BTreeMap, HashSet};

use actix_web::http::StatusCode;
use gridmoot_api::cluster::profile::Profile;
use gridmoot_api::cluster::{MapRequest, Mapping, NodeState};
use gridmoot_api::name::NodeName;
use gridmoot_api::problem::FieldError;
use gridmoot_api::spec::Resources;
use gridmoot_platform::http::HttpError;
use gridmoot_policy::cluster::NodeIndex;
use gridmoot_policy::cluster::mapping::{Host, Model, Network};

use super::member::Member;
use super::state::State;

/// The random mappings that a chosen one is compared with.
const RANDOM_MAPPINGS: u64 = 20;

/// What mapping needs of the cluster's state.
pub struct Lab<'a> {
    pub members: &'a [Member],
    pub names: &'a BTreeMap<NodeName, NodeIndex>,
    pub network: &'a mut Network,
}

impl Lab<'_> {
    /// The node of each rank of a starting job. `None` unless the profile is of a run of its size, and enough of the
    /// `ready` nodes are calibrated.
    pub fn seats_for(mut self, profile: &Profile, size: Resources, ready: &[NodeIndex]) -> Option<Vec<NodeIndex>> {
        if profile.processes.len() != size.total_cpus() as usize {
            return None;
        }
        let hosts = self.hosts(ready.iter().map(|&node| (node, size.cpus)));
        let profiled_on = self.profiled_on(profile).ok().flatten();
        let seats = Model::new(self.network, &hosts, profile, profiled_on.as_deref()).search(Some(size.cpus), 0)?;
        self.require_calibrated(&seats).ok().map(|()| seats)
    }

    /// Every node, with slots on those that are named.
    fn hosts(&mut self, slots: impl Iterator<Item = (NodeIndex, u32)>) -> Vec<Host> {
        self.network.grow(self.members.len());
        let host = |member: &Member| {
            let idle =
                Host::idle(member.record.machine.as_ref().map_or(1.0, |machine| machine.hardware.speed.into()), 0);
            member.load.map_or(idle, |load| Host {
                cpu_available: load.cpu_available,
                traffic: load.network_bytes_per_s.max(0.0),
                ..idle
            })
        };
        let mut hosts: Vec<Host> = self.members.iter().map(host).collect();
        slots.for_each(|(node, slots)| hosts[node].slots = slots);
        hosts
    }

    fn profiled_on(&self, profile: &Profile) -> Result<Option<Vec<NodeIndex>>, HttpError> {
        let names: Option<Vec<NodeName>> = profile.processes.iter().map(|process| process.node.clone()).collect();
        names.map(|names| self.calibrated(&names)).transpose()
    }

    fn calibrated(&self, names: &[NodeName]) -> Result<Vec<NodeIndex>, HttpError> {
        let index = |name| {
            self.names.get(name).copied().ok_or_else(|| HttpError::not_found(format!("there is no node {name}")))
        };
        let nodes = names.iter().map(index).collect::<Result<Vec<_>, _>>()?;
        self.require_calibrated(&nodes).map(|()| nodes)
    }

    fn require_calibrated(&self, mapping: &[NodeIndex]) -> Result<(), HttpError> {
        let nodes = distinct(mapping);
        let mut pairs = nodes.iter().flat_map(|&a| nodes.iter().map(move |&b| [a, b]));
        let Some(pair) = pairs.find(|&[a, b]| !self.network.is_measured(a, b)) else { return Ok(()) };
        let [a, b] = pair.map(|node| &self.members[node].record.name);
        let detail = format!("the latency between {a} and {b} is unknown: run `gridmoot cluster calibrate`");
        Err(HttpError::new(StatusCode::CONFLICT, detail))
    }
}

impl State {
    pub fn map(&mut self, request: MapRequest) -> Result<Mapping, HttpError> {
        let MapRequest { profile, mapping, nodes, per_node, seed } = request;
        profile.validate().map_err(|error| FieldError::new("profile", error))?;
        let processes = profile.processes.len();
        if !mapping.is_empty() && mapping.len() != processes {
            return Err(
                FieldError::new("mapping", format!("names {} nodes for {processes} processes", mapping.len())).into()
            );
        }
        if per_node.is_some_and(|each| each == 0 || processes % each as usize != 0) {
            return Err(FieldError::new("per_node", format!("must divide the {processes} processes")).into());
        }
        let scheduler = &self.head.scheduler;
        let free = |node: NodeIndex| {
            let held: u32 = self.members[node].jobs.iter().map(|job| scheduler.running()[job].held).sum();
            (node, (scheduler.nodes()[node].capacity.cpus as u32).saturating_sub(held))
        };
        let up = self.select(&nodes)?.into_iter().filter(|&node| self.members[node].state == NodeState::Up);
        let mut lab = Lab { members: &self.members, names: &self.names, network: &mut self.network };
        let hosts = lab.hosts(up.map(free));
        let model = Model::new(lab.network, &hosts, &profile, lab.profiled_on(&profile)?.as_deref());

        let too_few =
            || HttpError::new(StatusCode::CONFLICT, format!("too few CPUs are free for {processes} processes"));
        let (ranks, random_s) = if mapping.is_empty() {
            let ranks = model.search(per_node, seed).ok_or_else(too_few)?;
            lab.require_calibrated(&ranks)?;
            let random = (0..RANDOM_MAPPINGS).flat_map(|seed| model.random_mapping(per_node, seed));
            let times: Vec<f64> =
                random.filter(|it| lab.require_calibrated(it).is_ok()).map(|it| model.predict(&it)).collect();
            (ranks, (!times.is_empty()).then(|| times.iter().sum::<f64>() / times.len() as f64))
        } else {
            (lab.calibrated(&mapping)?, None)
        };
        let seats = ranks.iter().filter_map(|&node| lab.members[node].seat());
        Ok(Mapping { predicted_s: model.predict(&ranks), ranks: seats.collect(), random_s })
    }
}

/// Each node once, in the order of its first rank.
pub fn distinct(seats: &[NodeIndex]) -> Vec<NodeIndex> {
    let mut seen = HashSet::new();
    seats.iter().copied().filter(|&node| seen.insert(node)).collect()
}
