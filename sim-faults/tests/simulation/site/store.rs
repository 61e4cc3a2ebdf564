//! A site's tables in memory, and what its one statement does to them.

use std::collections::BTreeMap;

use anyhow::Result;
use async_trait::async_trait;
use gridmoot_api::id::AttemptId;
use gridmoot_api::name::SiteName;
use gridmoot_api::sync::Event;
use gridmoot_broker::parts::{Changes, Closed, Opened, Records, Recovered};
use uuid::Uuid;

use super::Access;
use crate::checks::Guarantee;
use crate::process::{READ, WRITE};

#[derive(Default)]
pub struct Store {
    pub id: Uuid,
    pub attempts: BTreeMap<AttemptId, Opened>,
    /// A row for each commit, by its last number.
    outbox: BTreeMap<u64, Vec<Event>>,
    history: Vec<Closed>,
}

impl Store {
    pub fn new(id: Uuid) -> Self {
        Self { id, ..Self::default() }
    }

    pub fn knows(&self, attempt: AttemptId) -> bool {
        self.attempts.contains_key(&attempt) || self.history.iter().any(|closed| closed.attempt == attempt)
    }

    pub fn last_event(&self) -> u64 {
        self.outbox.keys().last().copied().unwrap_or(0)
    }

    /// Whether the events are those of the last commit, tried again, or carry on from them.
    fn is_continued_by(&self, events: &[Event]) -> bool {
        events.first().is_none_or(|first| first.number == self.last_event() + 1)
            || self.outbox.values().last().is_some_and(|last| last == events)
    }

    fn apply(&mut self, Changes { opened, closed, events }: &Changes, acknowledged: u64) {
        for change in opened {
            let row = self.attempts.entry(change.attempt).or_insert_with(|| change.clone());
            (row.cluster, row.started_at) = (change.cluster.clone(), change.started_at);
        }
        closed.iter().for_each(|closed| _ = self.attempts.remove(&closed.attempt));
        self.outbox.retain(|&last, _| last >= acknowledged);
        if let Some(last) = events.last().filter(|last| !self.outbox.contains_key(&last.number)) {
            self.outbox.insert(last.number, events.clone());
            self.history.extend(closed.iter().cloned());
        }
    }
}

#[async_trait]
impl Records for Access {
    async fn recover(&mut self, _name: &SiteName, _history_rows: usize) -> Result<Recovered> {
        let read = self.process.query(READ, |state| {
            let Store { id, attempts, outbox, history } = &state.sites[self.site].store;
            let (open, events) = (attempts.values().cloned().collect(), outbox.values().flatten().cloned().collect());
            Recovered { store: *id, open, events, history: history.clone() }
        });
        Ok(read.await?)
    }

    async fn commit(&mut self, changes: &Changes, acknowledged: u64) -> Result<()> {
        let write = self.process.query(WRITE, |state| {
            if !state.sites[self.site].store.is_continued_by(&changes.events) {
                state.violate(Guarantee::SoundProtocol, format!("numbers are skipped or reused: {:?}", changes.events));
            }
            for Event { number, attempt, report, .. } in &changes.events {
                state.note(self.process.machine, format_args!("commits event {number}: {attempt} {report:?}"));
            }
            state.sites[self.site].store.apply(changes, acknowledged);
        });
        Ok(write.await?)
    }

    async fn prune_history(&mut self) -> Result<()> {
        Ok(())
    }
}
