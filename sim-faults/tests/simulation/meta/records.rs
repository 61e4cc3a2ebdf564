//! The engine's and the links' queries, on the modelled store.

use std::collections::BTreeMap;

use async_trait::async_trait;
use gridmoot_api::admin::Vo;
use gridmoot_api::id::{AttemptId, FederationId, JobId};
use gridmoot_api::job::{Job, JobState, LogStream};
use gridmoot_api::name::SiteName;
use gridmoot_api::workflow::{WorkflowHead, WorkflowId};
use gridmoot_meta::parts::{
    Attempt, Batch, Contact, Description, Ended, Guest, Letter, NewWorkflow, PeerPost, Position, Records, Registration,
    Tasks,
};
use gridmoot_platform::database::{DatabaseError, Json, Parsed};
use gridmoot_policy::meta::{MetaEvent, Progress};
use uuid::Uuid;

use super::{Row, Store};
use crate::process::{Process, READ, WRITE};
use crate::world::vo;

type Stored<T> = Result<T, DatabaseError>;

#[derive(Clone)]
pub struct Session {
    pub process: Process,
    pub federation: usize,
}

impl Session {
    async fn read<T>(&self, read: impl FnOnce(&Store) -> T) -> Stored<T> {
        self.process.query(READ, |state| read(&state.federations[self.federation].store)).await
    }

    async fn jobs<T>(&self, select: impl FnMut(&Row) -> Option<T>) -> Stored<Vec<T>> {
        self.read(|store| store.jobs.values().filter_map(select).collect()).await
    }
}

fn for_policy(job: &Job) -> gridmoot_policy::Job {
    gridmoot_policy::Job::new(job.id, job.vo.clone(), job.user.clone(), job.submitted_at.timestamp(), &job.spec)
}

#[async_trait]
impl Records for Session {
    async fn federation(&mut self) -> Stored<FederationId> {
        self.read(|store| store.id).await
    }

    async fn vos(&mut self) -> Stored<Vec<Vo>> {
        Ok(vec![Vo { name: vo(), created_at: Default::default(), share: Default::default() }])
    }

    async fn registrations(&mut self) -> Stored<Vec<Registration>> {
        let registration = |name: &SiteName, id| Registration { name: Parsed(name.clone()), id, draining: false };
        self.read(|store| store.sites.iter().map(|(name, row)| registration(name, row.id)).collect()).await
    }

    async fn contacts(&mut self) -> Stored<Vec<Contact>> {
        let sites = self.read(|store| store.sites.clone()).await?.into_iter();
        let contacts = sites.map(|(name, row)| Contact {
            name: Parsed(name),
            id: row.id,
            stores: row.stores,
            acknowledged: row.acknowledged as i64,
            last_seen_at: row.last_seen_at,
            summary: row.summary,
        });
        Ok(contacts.collect())
    }

    async fn positions(&mut self) -> Stored<BTreeMap<SiteName, Position>> {
        self.read(|store| store.positions.clone()).await
    }

    async fn open_guests(&mut self) -> Stored<Vec<Guest>> {
        self.read(|store| store.guests.values().filter(|guest| guest.closed_at.is_none()).cloned().collect()).await
    }

    async fn past_runs(&mut self, each: &mut (dyn FnMut(MetaEvent) + Send)) -> Stored<()> {
        let run = |Row { job, ending, .. }: &Row| {
            let (site, started, ended) = (job.site.clone()?, job.started_at?.timestamp(), job.ended_at?.timestamp());
            let (ending, usage) = (ending.clone()?, job.usage);
            Some((ended, MetaEvent::PastRun { job: for_policy(job), site, started, ended, ending, usage }))
        };
        let mut runs = self.jobs(run).await?;
        runs.sort_by_key(|(ended, _)| *ended);
        runs.into_iter().for_each(|(_, run)| each(run));
        Ok(())
    }

    async fn open_attempts(&mut self) -> Stored<Vec<Attempt>> {
        let is_at_site = |row: &&Row| matches!(row.job.state, JobState::Queued | JobState::Running);
        self.read(|store| {
            let latest = store.jobs.values().filter(is_at_site).map(Row::latest_attempt);
            latest.filter_map(|id| store.attempts.get(&id)).cloned().collect()
        })
        .await
    }

    async fn open_arrays(&mut self) -> Stored<Vec<(Job, Option<String>)>> {
        self.jobs(|Row { job, .. }| (job.elements.is_some() && job.ended_at.is_none()).then(|| (job.clone(), None)))
            .await
    }

    async fn open_workflows(&mut self) -> Stored<Vec<WorkflowHead>> {
        let is_open = |head: &WorkflowHead| head.ended_at.is_none();
        self.read(|store| store.workflows.values().map(|(head, ..)| head.clone()).filter(is_open).collect()).await
    }

    async fn tasks(&mut self, workflow: WorkflowId) -> Stored<Tasks> {
        self.read(|store| {
            let layout = store.workflows[&workflow].1.clone();
            let jobs = layout.jobs.iter().map(|&id| store.jobs[&JobId(id)].job.clone()).collect();
            let is_retried = |id: JobId| layout.jobs.contains(&id.0) && store.jobs[&id].retries_used > 0;
            let ran = store.attempts.values().filter(|row| row.started_at.is_some() && row.closed_at.is_some());
            let failed_at =
                ran.filter(|row| is_retried(row.id.job)).map(|row| (row.id.job.0, row.site.clone())).collect();
            Tasks { layout, jobs, failed_at }
        })
        .await
    }

    async fn open_jobs(&mut self, each: &mut (dyn FnMut(gridmoot_policy::Job, Progress) + Send)) -> Stored<()> {
        let open = |&Row { ref job, retries_used, .. }: &Row| {
            let progress =
                Progress { attempts: job.attempts, retries_used, cancel_requested: job.cancel_requested, open: None };
            let is_open = matches!(job.state, JobState::Pending | JobState::Queued | JobState::Running);
            is_open.then(|| (for_policy(job), progress))
        };
        let mut jobs = self.jobs(open).await?;
        // The query promises no order.
        rand::seq::SliceRandom::shuffle(&mut jobs[..], &mut self.process.world.lock().dice);
        jobs.into_iter().for_each(|(job, progress)| each(job, progress));
        Ok(())
    }

    /// The engine has just been rebuilt, so this is the moment to compare it with the store.
    async fn prepare(&mut self) -> Stored<()> {
        self.process.query(READ, |state| super::audit(state, self.federation)).await
    }

    async fn existing_jobs(&mut self, keys: &[Uuid], ids: &[Uuid]) -> Stored<Vec<(Option<Uuid>, Uuid)>> {
        let is_wanted = |row: &Row| row.key.is_some_and(|key| keys.contains(&key)) || ids.contains(&row.job.id.0);
        self.jobs(|row| is_wanted(row).then_some((row.key, row.job.id.0))).await
    }

    async fn existing_workflow(&mut self, new: &NewWorkflow) -> Stored<Option<(Uuid, i32)>> {
        self.read(|store| {
            let mut all = store.workflows.values();
            let same = all.find(|(head, _, key)| head.id == new.head.id || (key.is_some() && *key == new.key));
            same.map(|(head, layout, _)| (head.id.0, layout.round))
        })
        .await
    }

    async fn seen_guests(&mut self, peer: &SiteName, jobs: &[Uuid]) -> Stored<BTreeMap<AttemptId, Option<JobId>>> {
        let is_wanted = |guest: &&Guest| guest.peer == *peer && jobs.contains(&guest.origin.job.0);
        self.read(|store| store.guests.values().filter(is_wanted).map(|guest| (guest.origin, guest.job)).collect())
            .await
    }

    async fn descriptions(&mut self, jobs: &[Uuid], _bytes: i64) -> Stored<Vec<Description>> {
        let describe = |Job { id, vo, user, submitted_at, spec, .. }| Description {
            id: id.0,
            vo: Parsed(vo),
            user: Parsed(user),
            submitted_at,
            spec: Json(spec),
            traceparent: None,
        };
        self.jobs(|row| jobs.contains(&row.job.id.0).then(|| describe(row.job.clone()))).await
    }

    async fn commit(&mut self, batch: &Batch) -> Stored<Vec<Ended>> {
        let began = self.process.world.lock().elapsed();
        let ended = self.process.query(WRITE, |state| state.commit(self.federation, batch)).await;
        // An engine hears nobody while it waits for its store.
        let mut state = self.process.world.lock();
        let wait = began..state.elapsed();
        state.condition(self.process.machine).downtime.push(wait);
        ended
    }
}

#[async_trait]
impl PeerPost for Session {
    async fn letters(&self, peer: &SiteName, up_to: u64) -> Stored<Vec<Letter>> {
        let letter = |(event, after_logs_of)| Letter { event, after_logs_of };
        let range = (peer.clone(), 0)..=(peer.clone(), up_to);
        self.read(|store| store.letters.range(range).map(|(_, row)| letter(row.clone())).collect()).await
    }

    async fn forget_letters(&self, peer: &SiteName, up_to: u64) -> Stored<()> {
        let stays = |(to, number): &(SiteName, u64), _: &mut _| to != peer || *number > up_to;
        self.process.query(WRITE, |state| state.federations[self.federation].store.letters.retain(stays)).await
    }

    async fn read_log(&self, attempt: AttemptId, stream: LogStream, offset: &mut u64) -> Stored<Vec<u8>> {
        let log = self.read(|store| store.logs.get(&attempt).filter(|_| stream == LogStream::Stdout).cloned()).await?;
        let unread = Vec::from_iter(log.into_iter().flatten().skip(*offset as usize));
        *offset += unread.len() as u64;
        Ok(unread)
    }
}
