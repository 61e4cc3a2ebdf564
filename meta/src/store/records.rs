//! The store as the engine and the links to peers see it. The fault simulation has another behind the same traits.

use std::collections::BTreeMap;

use async_trait::async_trait;
use gridmoot_api::admin::Vo;
use gridmoot_api::id::{AttemptId, FederationId, JobId};
use gridmoot_api::job::{Job, LogStream};
use gridmoot_api::name::SiteName;
use gridmoot_api::workflow::{WorkflowHead, WorkflowId};
use gridmoot_platform::database::Database;
use gridmoot_policy::meta::{MetaEvent, Progress};
use rustc_hash::FxHashMap;
use uuid::Uuid;

use super::attempts::Attempt;
use super::batch::{self, Batch, Ended};
use super::jobs::{self, Description};
use super::peering::{self, Guest, Letter, Position};
use super::sites::{self, Contact, Registration};
use super::workflows::{self, Layout, NewWorkflow};
use super::{Connection, Stored, arrays, logs, restore, submissions, vos};

/// The session that holds the decider's lock. After any error it must be dropped.
#[async_trait]
pub trait Records: Send + Sync {
    async fn federation(&mut self) -> Stored<FederationId>;
    async fn vos(&mut self) -> Stored<Vec<Vo>>;
    /// In order of name.
    async fn registrations(&mut self) -> Stored<Vec<Registration>>;
    async fn contacts(&mut self) -> Stored<Vec<Contact>>;
    async fn positions(&mut self) -> Stored<BTreeMap<SiteName, Position>>;
    async fn open_guests(&mut self) -> Stored<Vec<Guest>>;
    async fn past_runs(&mut self, each: &mut (dyn FnMut(MetaEvent) + Send)) -> Stored<()>;
    async fn open_attempts(&mut self) -> Stored<Vec<Attempt>>;
    async fn open_arrays(&mut self) -> Stored<Vec<(Job, Option<String>)>>;
    async fn open_workflows(&mut self) -> Stored<Vec<WorkflowHead>>;
    async fn tasks(&mut self, workflow: WorkflowId) -> Stored<Tasks>;
    async fn open_jobs(&mut self, each: &mut (dyn FnMut(gridmoot_policy::Job, Progress) + Send)) -> Stored<()>;
    /// Comes once, before the first commit.
    async fn prepare(&mut self) -> Stored<()>;

    async fn existing_jobs(&mut self, keys: &[Uuid], ids: &[Uuid]) -> Stored<Vec<(Option<Uuid>, Uuid)>>;
    async fn existing_workflow(&mut self, new: &NewWorkflow) -> Stored<Option<(Uuid, i32)>>;
    async fn seen_guests(&mut self, peer: &SiteName, jobs: &[Uuid]) -> Stored<BTreeMap<AttemptId, Option<JobId>>>;
    async fn descriptions(&mut self, jobs: &[Uuid], bytes: i64) -> Stored<Vec<Description>>;
    /// All or nothing. After an error it may be either.
    async fn commit(&mut self, batch: &Batch) -> Stored<Vec<Ended>>;
}

/// A workflow's tasks as they are stored.
pub struct Tasks {
    pub layout: Layout,
    /// By position.
    pub jobs: Vec<Job>,
    /// Where the latest start of each job that is to be retried failed.
    pub failed_at: FxHashMap<Uuid, SiteName>,
}

/// What waits to be sent to peers.
#[async_trait]
pub trait PeerPost: Send + Sync {
    async fn letters(&self, peer: &SiteName, up_to: u64) -> Stored<Vec<Letter>>;
    async fn forget_letters(&self, peer: &SiteName, up_to: u64) -> Stored<()>;
    async fn read_log(&self, attempt: AttemptId, stream: LogStream, offset: &mut u64) -> Stored<Vec<u8>>;
}

#[async_trait]
impl Records for Connection {
    async fn federation(&mut self) -> Stored<FederationId> {
        restore::federation(self).await
    }

    async fn vos(&mut self) -> Stored<Vec<Vo>> {
        vos::list(self).await
    }

    async fn registrations(&mut self) -> Stored<Vec<Registration>> {
        sites::registrations(self).await
    }

    async fn contacts(&mut self) -> Stored<Vec<Contact>> {
        sites::contacts(self).await
    }

    async fn positions(&mut self) -> Stored<BTreeMap<SiteName, Position>> {
        peering::positions(self).await
    }

    async fn open_guests(&mut self) -> Stored<Vec<Guest>> {
        peering::open_guests(self).await
    }

    async fn past_runs(&mut self, each: &mut (dyn FnMut(MetaEvent) + Send)) -> Stored<()> {
        restore::past_runs(self, each).await
    }

    async fn open_attempts(&mut self) -> Stored<Vec<Attempt>> {
        restore::open_attempts(self).await
    }

    async fn open_arrays(&mut self) -> Stored<Vec<(Job, Option<String>)>> {
        arrays::open(self).await
    }

    async fn open_workflows(&mut self) -> Stored<Vec<WorkflowHead>> {
        workflows::open(self).await
    }

    async fn tasks(&mut self, workflow: WorkflowId) -> Stored<Tasks> {
        let layout = workflows::layout(self, workflow).await?;
        let failed_at = workflows::failed_at(self, &layout).await?;
        Ok(Tasks { jobs: workflows::jobs(self, &layout).await?, layout, failed_at })
    }

    async fn open_jobs(&mut self, each: &mut (dyn FnMut(gridmoot_policy::Job, Progress) + Send)) -> Stored<()> {
        restore::open_jobs(self, each).await
    }

    async fn prepare(&mut self) -> Stored<()> {
        batch::prepare_session(self).await
    }

    async fn existing_jobs(&mut self, keys: &[Uuid], ids: &[Uuid]) -> Stored<Vec<(Option<Uuid>, Uuid)>> {
        submissions::existing(self, keys, ids).await
    }

    async fn existing_workflow(&mut self, new: &NewWorkflow) -> Stored<Option<(Uuid, i32)>> {
        workflows::existing(self, new).await
    }

    async fn seen_guests(&mut self, peer: &SiteName, jobs: &[Uuid]) -> Stored<BTreeMap<AttemptId, Option<JobId>>> {
        peering::seen(self, peer, jobs).await
    }

    async fn descriptions(&mut self, jobs: &[Uuid], bytes: i64) -> Stored<Vec<Description>> {
        jobs::descriptions(self, jobs, bytes).await
    }

    async fn commit(&mut self, batch: &Batch) -> Stored<Vec<Ended>> {
        batch.commit(self).await
    }
}

#[async_trait]
impl PeerPost for Database {
    async fn letters(&self, peer: &SiteName, up_to: u64) -> Stored<Vec<Letter>> {
        peering::letters(&mut *self.get().await?, peer, up_to).await
    }

    async fn forget_letters(&self, peer: &SiteName, up_to: u64) -> Stored<()> {
        peering::forget_letters(&mut *self.get().await?, peer, up_to).await
    }

    async fn read_log(&self, attempt: AttemptId, stream: LogStream, offset: &mut u64) -> Stored<Vec<u8>> {
        logs::read(&mut *self.get().await?, attempt, stream, offset).await
    }
}
