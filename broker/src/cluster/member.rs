//! One node, as the broker knows it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use gridmoot_api::cluster::{Machine, NodeLoad, NodeState, Seat};
use gridmoot_api::id::AttemptId;
use gridmoot_api::name::NodeName;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;
use tokio::time::Instant;
use uuid::Uuid;

use super::tasks::Pending;

/// A node that has not called for this long gets no new jobs.
pub const SILENT_AFTER: Duration = Duration::from_secs(15);

/// What outlasts a restart of the broker.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NodeRecord {
    pub name: NodeName,
    /// The identity of its agent's folder.
    pub store: Option<Uuid>,
    pub machine: Option<Machine>,
    /// The operator's reason.
    pub drained: Option<String>,
}

impl NodeRecord {
    pub fn new(name: NodeName) -> Self {
        Self { name, store: None, machine: None, drained: None }
    }
}

pub struct Member {
    pub record: NodeRecord,
    /// As of the last review.
    pub state: NodeState,
    /// Its last heartbeat, or else this broker's start.
    pub heard: Instant,
    /// From its last heartbeat to this broker.
    pub load: Option<NodeLoad>,
    pub trouble: Option<String>,
    pub jobs: BTreeSet<AttemptId>,
    pub tasks: Vec<Pending>,
    /// Ends its held heartbeat, or the next one.
    pub news: Arc<Notify>,
}

impl Member {
    pub fn new(record: NodeRecord) -> Self {
        let (load, trouble, jobs, tasks, news) = Default::default();
        Self { record, state: NodeState::New, heard: Instant::now(), load, trouble, jobs, tasks, news }
    }

    pub fn is_calling(&self) -> bool {
        self.load.is_some() && self.heard.elapsed() < SILENT_AFTER
    }

    pub fn present_state(&self, lost_after: Duration) -> NodeState {
        match &self.record {
            NodeRecord { machine: None, .. } => NodeState::New,
            _ if self.heard.elapsed() >= lost_after => NodeState::Lost,
            _ if !self.is_calling() => NodeState::Silent,
            NodeRecord { drained: Some(_), .. } => NodeState::Drained,
            _ if self.trouble.is_some() => NodeState::Unfit,
            _ => NodeState::Up,
        }
    }

    pub fn seat(&self) -> Option<Seat> {
        Some(Seat { node: self.record.name.clone(), address: self.record.machine.as_ref()?.address })
    }
}
