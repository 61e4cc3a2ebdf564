//! What the policies know of a job.

use std::collections::BTreeMap;
use std::sync::Arc;

use gridmoot_api::Time;
use gridmoot_api::id::{FederationId, JobId};
use gridmoot_api::name::{SiteName, UserName, VoName};
use gridmoot_api::spec::{JobSpec, Requirements, Resources};

use crate::prediction::Label;

/// A job without its command. It is small, because a million may wait.
#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    pub id: JobId,
    pub vo: VoName,
    pub user: UserName,
    pub submitted: Time,
    pub resources: Resources,
    pub requires: Option<Arc<Requirements>>,
    pub app: Option<Arc<str>>,
    pub params: Option<Arc<BTreeMap<String, f64>>>,
    pub retries: u32,
    pub priority: i32,
    /// Where its owner works. The `home` and `best-rank` strategies favour that site.
    pub home: Option<SiteName>,
    /// Set by a workflow's policy.
    pub steer: Option<Arc<Steer>>,
    /// For a job from a peer, the `route` in the terms of its offer.
    pub route: Option<Arc<[FederationId]>>,
}

/// A workflow's say in when and where one of its tasks runs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Steer {
    /// The job considers only these, as long as one of them is in good order and could run it.
    pub sites: Vec<SiteName>,
    pub placing: Placing,
    /// Among its owner's jobs of one priority, the highest rank goes first.
    pub rank: f64,
    /// When the job is to be retried, the core forgets it, so that the workflow can restore it after a pause.
    pub hands_back_retries: bool,
}

/// How one of a steer's sites is chosen.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Placing {
    /// By the meta-broker's selection.
    #[default]
    Ordinary,
    /// The first that has an opening. The job takes a queue place only at `queue_at`.
    Planned { queue_at: Option<SiteName> },
}

impl Job {
    /// Its VO and user, as predictors and queues know them.
    pub fn owner(&self) -> Label {
        Label::of((&self.vo, &self.user))
    }

    pub fn new(id: JobId, vo: VoName, user: UserName, submitted: Time, spec: &JobSpec) -> Self {
        let requires = Requirements { needs: spec.needs(), ..spec.requires.clone() };
        Self {
            id,
            vo,
            user,
            submitted,
            resources: spec.resources,
            requires: (requires != Requirements::default()).then(|| Arc::new(requires)),
            app: spec.app.as_deref().map(Arc::from),
            params: (!spec.params.is_empty()).then(|| Arc::new(spec.params.clone())),
            retries: spec.retries,
            priority: spec.priority,
            home: None,
            steer: None,
            route: None,
        }
    }
}
