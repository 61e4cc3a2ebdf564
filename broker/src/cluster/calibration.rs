//! Measures the latency between every two nodes, disjoint pairs at the same time.

use futures_util::future::join_all;
use gridmoot_api::cluster::{Calibration, MeasuredLink};
use gridmoot_api::name::{NodeName, UserName};
use gridmoot_node::agent::protocol::{Answer, Task};
use gridmoot_platform::http::HttpError;
use gridmoot_policy::cluster::NodeIndex;
use gridmoot_policy::cluster::mapping::{Link, calibration_rounds};
use uuid::Uuid;

use super::Cluster;
use super::changes::listed;
use super::state::State;
use super::tasks::{ROUND_TRIP, cause_of};

impl Cluster {
    /// With names, only the pairs that include one of them are measured.
    pub(super) async fn calibrate(&self, operator: UserName, names: Vec<NodeName>) -> Result<Calibration, HttpError> {
        let (nodes, wanted) = {
            let state = self.state();
            let calling = state.names.values().copied().filter(|&node| state.members[node].is_calling());
            (calling.collect::<Vec<_>>(), state.select(&names)?.into_iter().collect::<std::collections::HashSet<_>>())
        };
        self.audit(operator, format!("calibrate {}", listed(&names))).await?;
        let mut calibration = Calibration::default();
        for round in calibration_rounds(nodes.len()) {
            let pairs = round.into_iter().map(|(a, b)| [nodes[a.min(b)], nodes[a.max(b)]]);
            let pairs = pairs.filter(|pair| pair.iter().any(|node| wanted.contains(node)));
            let mut links = Vec::new();
            for outcome in join_all(pairs.map(|pair| self.measure(pair))).await {
                outcome.map_or_else(|failure| calibration.failures.push(failure), |link| links.push(link));
            }
            self.store.save_links(&links).await?;
            self.state().set_links(&links);
            calibration.links.extend(links);
        }
        Ok(calibration)
    }

    async fn measure(&self, [a, b]: [NodeIndex; 2]) -> Result<MeasuredLink, String> {
        let nodes = [a, b].map(|node| self.state().members[node].record.name.clone());
        let failure = |answer| format!("{} to {}: {}", nodes[0], nodes[1], cause_of(answer));
        let key = Uuid::new_v4();
        let port = match self.ask(b, Task::Listen { key }, ROUND_TRIP).await {
            Answer::Listening(address) => address.port(),
            other => return Err(failure(other)),
        };
        let seat = self.state().members[b].seat().ok_or_else(|| format!("{} was removed", nodes[1]))?;
        match self.ask(a, Task::Probe { address: (seat.address, port).into(), key }, 3 * ROUND_TRIP).await {
            Answer::Link { latency_s, seconds_per_byte }
                if [latency_s, seconds_per_byte].iter().all(|time| (0.0..60.0).contains(time)) =>
            {
                Ok(MeasuredLink { nodes, latency_s, seconds_per_byte })
            }
            other => Err(failure(other)),
        }
    }
}

impl State {
    pub fn set_links(&mut self, links: &[MeasuredLink]) {
        for &MeasuredLink { ref nodes, latency_s, seconds_per_byte } in links {
            if let [Some(&a), Some(&b)] = nodes.each_ref().map(|name| self.names.get(name)) {
                self.network.grow(self.members.len());
                self.network.set(a, b, Link { latency_s, seconds_per_byte });
            }
        }
    }
}
