//! A meta-broker's tables in memory, and what the statements of a commit do to them.

use std::collections::BTreeMap;

use gridmoot_api::Timestamp;
use gridmoot_api::ending::Ending;
use gridmoot_api::id::{AttemptId, FederationId, JobId};
use gridmoot_api::job::Job;
use gridmoot_api::name::SiteName;
use gridmoot_api::sync::{Event, LogChunk};
use gridmoot_api::workflow::{WorkflowHead, WorkflowId};
use gridmoot_meta::parts::{Attempt, Batch, Ended, Guest, JobChange, Layout, Position};
use uuid::Uuid;

use crate::checks::Guarantee;
use crate::plan::Machine;
use crate::world::State;

#[derive(Clone, Default)]
pub struct Store {
    pub id: FederationId,
    pub sites: BTreeMap<SiteName, SiteRow>,
    pub jobs: BTreeMap<JobId, Row>,
    pub attempts: BTreeMap<AttemptId, Attempt>,
    /// Only standard output is modelled.
    pub logs: BTreeMap<AttemptId, Vec<u8>>,
    pub workflows: BTreeMap<WorkflowId, (WorkflowHead, Layout, Option<Uuid>)>,
    pub positions: BTreeMap<SiteName, Position>,
    pub guests: BTreeMap<(SiteName, AttemptId), Guest>,
    pub letters: BTreeMap<(SiteName, u64), (Event, Option<AttemptId>)>,
}

#[derive(Clone, Default)]
pub struct SiteRow {
    pub id: Uuid,
    pub stores: Vec<Uuid>,
    pub acknowledged: u64,
    pub last_seen_at: Option<Timestamp>,
    pub summary: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Row {
    pub job: Job,
    pub key: Option<Uuid>,
    pub retries_used: u32,
    pub ending: Option<Ending>,
}

impl Store {
    pub fn new(state: &mut State, federation: usize) -> Self {
        let (plan, id) = (state.plan.clone(), FederationId(state.new_id()));
        let register = |member: Machine| (member.name(), SiteRow { id: state.new_id(), ..SiteRow::default() });
        Self { id, sites: plan.members(federation).map(register).collect(), ..Self::default() }
    }

    /// An error is a row that PostgreSQL would refuse.
    fn apply(&mut self, batch: &Batch) -> Result<Vec<Ended>, String> {
        for new in &batch.new_jobs {
            let has_twin = new.key.is_some() && self.jobs.values().any(|row| row.key == new.key);
            let row = Row { job: (**new).clone().into(), key: new.key, retries_used: 0, ending: None };
            if self.jobs.insert(new.id, row).is_some() || has_twin {
                return Err(format!("the job {} is inserted twice", new.id));
            }
        }
        let ended = batch.jobs.iter().filter_map(|(id, change)| self.jobs.get_mut(id)?.update(change)).collect();
        for new in &batch.new_workflows {
            if self.workflows.insert(new.head.id, (new.head.clone(), new.layout.clone(), new.key)).is_some() {
                return Err(format!("the workflow {} is inserted twice", new.head.id));
            }
        }
        for (id, change) in &batch.workflows {
            let (head, ..) = self.workflows.get_mut(id).ok_or("no such workflow")?;
            (head.state, head.counts) = (change.state, serde_json::from_str(&change.counts).unwrap());
            (head.cancel_requested, head.ended_at) = (change.cancel_requested, change.ended_at);
        }
        self.attempts.extend(batch.attempts.clone());
        for (name, change) in &batch.sites {
            let row = self.sites.get_mut(name).ok_or("no such site")?;
            (row.stores, row.acknowledged) = (change.stores.clone(), change.acknowledged);
            (row.last_seen_at, row.summary) = (change.last_seen_at, change.summary.clone().or(row.summary.take()));
        }
        self.positions.extend(batch.peering.positions.clone());
        for (key, guest) in &batch.peering.guests {
            self.guests.entry(key.clone()).or_insert_with(|| guest.clone()).closed_at = guest.closed_at;
        }
        for (peer, letter) in &batch.peering.letters {
            let row = (letter.event.clone(), letter.after_logs_of);
            if self.letters.insert((peer.clone(), letter.event.number), row).is_some() {
                return Err(format!("{letter:?} is inserted twice"));
            }
        }
        Ok(ended)
    }
}

impl Row {
    fn update(&mut self, change: &JobChange) -> Option<Ended> {
        let job = Some(&mut self.job).filter(|job| job.ended_at.is_none())?;
        if let Some(state) = change.state {
            (job.state, job.site, job.started_at) = (state, change.site.clone(), change.started_at);
        }
        job.attempts = change.attempts.unwrap_or(job.attempts);
        job.cancel_requested = change.cancel_requested.unwrap_or(job.cancel_requested);
        job.elements = change.elements.as_ref().map(|json| serde_json::from_str(json).unwrap()).or(job.elements);
        job.usage = change.usage.as_ref().map(|json| serde_json::from_str(json).unwrap());
        job.ended_at = change.ended_at;
        self.retries_used = change.retries_used.unwrap_or(self.retries_used);
        self.ending = change.ending.as_ref().map(|json| serde_json::from_str(json).unwrap());
        job.ended_at.map(|_| Ended { vo: job.vo.clone(), state: job.state })
    }

    pub fn latest_attempt(&self) -> AttemptId {
        AttemptId { job: self.job.id, number: self.job.attempts }
    }
}

impl State {
    pub(super) fn commit(&mut self, federation: usize, batch: &Batch) -> Vec<Ended> {
        self.check_batch(federation, batch);
        let place = &mut self.federations[federation];
        place.synced = self.plan.has_lying_disk.then(|| place.store.clone());
        place.store.apply(batch).unwrap_or_else(|refusal| {
            self.violate(Guarantee::NoBrokerFails, refusal);
            Vec::new()
        })
    }

    pub fn append_logs(&mut self, federation: usize, site: &SiteName, chunks: &[LogChunk]) {
        for LogChunk { attempt, offset, bytes, .. } in chunks {
            let store = &mut self.federations[federation].store;
            if store.attempts.get(attempt).is_some_and(|row| row.site == *site && row.closed_at.is_none()) {
                let log = store.logs.entry(*attempt).or_default();
                match log.len().checked_sub(*offset as usize) {
                    Some(known) => log.extend(bytes.iter().skip(known)),
                    None => self.violate(Guarantee::SoundProtocol, format!("the log of {attempt} has a gap")),
                }
            }
        }
    }
}
