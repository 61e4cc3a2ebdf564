//! All that the engine reaches outside itself. The fault simulation puts models behind the same traits.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use gridmoot_api::client::{Client, ClientError};
use gridmoot_api::id::AttemptId;
use gridmoot_api::job::LogStream;
use gridmoot_api::name::VoName;
use gridmoot_api::sync::{SyncRequest, SyncResponse};
use gridmoot_node::spool::{ExitRecord, Headway, Part, Spool, Ticket, TicketState, Workplace};
use gridmoot_platform::outside::{Clock, SystemClock, Upstream};
use url::Url;
use uuid::Uuid;

use super::sweeper::Sweeper;
use super::watch::{Signs, Watcher};
use crate::config::{Config, MetaAccess};
use crate::files::Courier;
use crate::ground::Ground;
use crate::scheduler::LocalScheduler;
use crate::store::{Records, Store};

pub struct Surroundings {
    pub clock: Arc<dyn Clock>,
    pub store: Box<dyn Records>,
    pub meta: Arc<dyn Upstream>,
    pub meta_url: Url,
    pub scheduler: Arc<dyn LocalScheduler>,
    pub workplaces: BTreeMap<VoName, Arc<dyn SpoolFiles>>,
    pub caretaker: Box<dyn Caretaker>,
    pub courier: Courier,
    /// How long after a job has left the scheduler its exit record may still appear.
    pub file_lag: Duration,
}

impl Surroundings {
    pub(crate) fn new(
        config: &Config,
        store: Store,
        ground: &Ground,
        scheduler: Arc<dyn LocalScheduler>,
    ) -> Result<Self> {
        let workplaces = ground.workplaces.iter().map(|(vo, place)| (vo.clone(), Arc::new(place.clone()) as _));
        let access = config.meta_access()?;
        let client = access.client()?;
        Ok(Self {
            clock: Arc::new(SystemClock),
            store: Box::new(store),
            meta_url: client.url().clone(),
            meta: Arc::new(MetaLink { access, client: Mutex::new(client) }),
            workplaces: workplaces.collect(),
            caretaker: Box::new((Watcher::new(), Sweeper::new(ground.workplaces.clone()))),
            courier: Courier::new(config, ground.images.clone(), &ground.workplaces)?,
            file_lag: ground.file_lag(scheduler.pace().file_lag),
            scheduler,
        })
    }
}

/// A client that reads its token again after the meta-broker has turned it away.
struct MetaLink {
    access: MetaAccess,
    client: Mutex<Client>,
}

#[async_trait]
impl Upstream for MetaLink {
    async fn sync(&self, request: &SyncRequest) -> Result<SyncResponse, ClientError> {
        let client = self.client.lock().expect("no holder panics").clone();
        let outcome = client.sync(request).await;
        if outcome.as_ref().is_err_and(|error| !error.is_transient())
            && let Ok(renewed) = self.access.client()
        {
            *self.client.lock().expect("no holder panics") = renewed;
        }
        outcome
    }
}

/// Looks after the spools while the engine does other things.
#[async_trait]
pub trait Caretaker: Send + Sync {
    /// Safe to repeat.
    fn watch(&self, spool: &Spool);
    /// The next changes in the watched spools. Some may never be told.
    async fn signs(&self) -> Signs;
    /// Removes, in good time, all that the attempts have left.
    fn sweep(&self, attempts: Vec<(VoName, AttemptId)>);
}

#[async_trait]
impl Caretaker for (Watcher, Sweeper) {
    fn watch(&self, spool: &Spool) {
        self.0.watch(spool)
    }

    async fn signs(&self) -> Signs {
        self.0.signs().await
    }

    fn sweep(&self, attempts: Vec<(VoName, AttemptId)>) {
        self.1.sweep(attempts)
    }
}

macro_rules! spool_files {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {
        /// One VO's spool. [`Workplace`] says what each method does.
        pub trait SpoolFiles: Send + Sync {
            /// What the scheduler is told of it.
            fn place(&self) -> &Arc<Workplace>;
            $(fn $name(&self, $($argument: $type),*) -> $result;)*
        }

        impl SpoolFiles for Arc<Workplace> {
            fn place(&self) -> &Arc<Workplace> {
                self
            }

            $(fn $name(&self, $($argument: $type),*) -> $result {
                Workplace::$name(self, $($argument),*)
            })*
        }
    };
}

spool_files! {
    fn prepare() -> io::Result<()>;
    fn issue(attempt: AttemptId, ticket: &Ticket) -> io::Result<()>;
    fn withdraw(attempt: AttemptId) -> io::Result<bool>;
    fn request_cancel(attempt: AttemptId) -> io::Result<()>;
    fn ticket_state(attempt: AttemptId) -> io::Result<TicketState>;
    fn headway(attempt: AttemptId) -> Option<Headway>;
    fn exit_record(attempt: AttemptId, seal: Uuid) -> Option<ExitRecord>;
    fn log(attempt: AttemptId, stream: LogStream, offset: u64, most: u64) -> Vec<u8>;
    fn notes(attempt: AttemptId) -> Option<String>;
    fn list() -> io::Result<Vec<(AttemptId, Part)>>;
    fn list_job_folders() -> io::Result<Vec<AttemptId>>;
    fn clean(attempts: &[AttemptId]) -> io::Result<()>;
}
