//! The broker's part in moving files: those that take the site's token or the operator's S3 keys, which no job may
//! hold. It touches the spool only with the rights of the job's account.

mod cache;
mod config;
mod deliver;
mod fetch;

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use gridmoot_api::client::Client;
use gridmoot_api::ending::{Ending, Usage};
use gridmoot_api::files::transfer::{TransferError, Transferred, retry};
use gridmoot_api::id::AttemptId;
use gridmoot_api::name::VoName;
use gridmoot_api::spec::JobSpec;
use gridmoot_api::spec::capability::{Capabilities, Location};
use gridmoot_api::sync::Offer;
use gridmoot_node::image::Images;
use gridmoot_node::spool::Workplace;
use gridmoot_node::staging::{self, Permits};
use object_store::ObjectStore;
use tokio::runtime::Runtime;
use tokio::sync::{Mutex, Semaphore, mpsc};
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use self::cache::Cache;
pub(crate) use self::config::usable_images;
pub use self::config::{FilesConfig, LocationConfig};
use crate::config::{Config, MetaAccess};

/// Each way, for each VO, so that one VO's large files hold up no other's.
const TRANSFERS_AT_ONCE: usize = 4;
/// The meta-broker is tried for as long as the attempt is open: its downtime fails no job.
const FOR_EVER: u32 = u32::MAX;

/// A transfer under way. Dropping it stops it.
pub type Transfer = AbortOnDropHandle<()>;

/// An attempt's ending and usage, once its results are where they belong.
pub type Delivered = (AttemptId, Ending, Usage);

/// Runs transfers on threads of its own, so that no checksum holds up the engine.
pub struct Courier {
    runtime: Option<Runtime>,
    depots: BTreeMap<VoName, Arc<Depot>>,
    capabilities: Arc<Capabilities>,
    images: Option<Images>,
    delivered: (mpsc::UnboundedSender<Delivered>, mpsc::UnboundedReceiver<Delivered>),
}

/// All that it takes to move one VO's files.
struct Depot {
    vo: VoName,
    workplace: Arc<Workplace>,
    meta: Arc<MetaAccess>,
    client: Mutex<Option<Client>>,
    buckets: Vec<(Location, Arc<dyn ObjectStore>)>,
    cache: Cache,
    fetching: Semaphore,
    delivering: Semaphore,
}

impl Courier {
    pub fn new(config: &Config, images: Option<Images>, workplaces: &BTreeMap<VoName, Arc<Workplace>>) -> Result<Self> {
        let (meta, buckets) = (Arc::new(config.meta_access()?), config.files.open_buckets()?);
        let mut depots = BTreeMap::new();
        for (vo, workplace) in workplaces {
            let depot = Depot {
                vo: vo.clone(),
                workplace: workplace.clone(),
                meta: meta.clone(),
                client: Mutex::default(),
                buckets: buckets.clone(),
                cache: Cache::open(workplace.clone(), config.files.cache.as_u64()).context("cannot make the cache")?,
                fetching: Semaphore::new(TRANSFERS_AT_ONCE),
                delivering: Semaphore::new(TRANSFERS_AT_ONCE),
            };
            depots.insert(vo.clone(), Arc::new(depot));
        }
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        let runtime = runtime.worker_threads(2).thread_name("gm-files").enable_all().build()?;
        for depot in depots.values().cloned() {
            runtime.spawn(async move { depot.cache.keep_trimmed().await });
        }
        let capabilities = Arc::new(config.files.capabilities(images.as_ref()));
        Ok(Self { runtime: Some(runtime), depots, capabilities, images, delivered: mpsc::unbounded_channel() })
    }

    pub fn capabilities(&self) -> &Arc<Capabilities> {
        &self.capabilities
    }

    /// Says why the site cannot serve the job, if it cannot.
    pub fn check(&self, Offer { vo, spec, .. }: &Offer) -> Result<(), String> {
        self.capabilities.lacks(vo, &spec.needs()).map_or(Ok(()), |need| Err(format!("it does not let {vo} {need}")))
    }

    pub fn permits(&self, vo: &VoName, spec: &JobSpec) -> Permits {
        let has_files = !(spec.inputs.is_empty() && spec.outputs.is_empty());
        let roots = |to_write: bool| {
            let open = self.capabilities.locations.iter().filter(|open| has_files && open.url.scheme() == "file");
            open.filter(|open| open.allows(vo, &open.url, to_write)).flat_map(|open| open.url.to_file_path()).collect()
        };
        Permits { readable: roots(false), writable: roots(true), images: spec.images().next().and(self.images.clone()) }
    }

    /// Starts to fill the attempt's inbox, if it has one that is not yet full. Its runner waits for that.
    pub fn fetch(&self, offer: &Arc<Offer>) -> std::io::Result<Option<Transfer>> {
        let Some(depot) = self.depots.get(&offer.vo).filter(|_| staging::has_inbox(&offer.spec)) else {
            return Ok(None);
        };
        let (depot, offer) = (depot.clone(), offer.clone());
        let is_wanted = depot.open_inbox(offer.attempt)?;
        Ok(is_wanted.then(|| self.spawn(async move { depot.fill_inbox(&offer).await })).flatten())
    }

    /// Starts to empty the attempt's outbox, if it has one. [`Courier::delivered`] then tells how it really ended.
    pub fn deliver(&self, offer: &Offer, ending: &Ending, mut usage: Usage) -> Option<Transfer> {
        let depot = self.depots.get(&offer.vo).filter(|_| staging::has_outbox(&offer.spec))?.clone();
        let (attempt, mut ending, done) = (offer.attempt, ending.clone(), self.delivered.0.clone());
        self.spawn(async move {
            if let Err(error) = depot.empty_outbox(attempt, &mut usage).await
                && ending.exit_code() == Some(0)
            {
                ending = Ending::StagingFailed { message: error.cause.replace(char::is_control, " ") };
            }
            done.send((attempt, ending, usage)).ok();
        })
    }

    pub async fn delivered(&mut self) -> Option<Delivered> {
        self.delivered.1.recv().await
    }

    fn spawn(&self, transfer: impl Future<Output = ()> + Send + 'static) -> Option<Transfer> {
        Some(AbortOnDropHandle::new(self.runtime.as_ref()?.spawn(transfer)))
    }
}

/// One that serves no VO, and so moves nothing.
impl Default for Courier {
    fn default() -> Self {
        let (depots, capabilities, delivered) = (BTreeMap::new(), Arc::default(), mpsc::unbounded_channel());
        Self { runtime: None, depots, capabilities, images: None, delivered }
    }
}

impl Drop for Courier {
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

impl Depot {
    fn as_job<T>(&self, work: impl FnOnce() -> T) -> T {
        self.workplace.account.with_file_access(work)
    }

    /// Calls the meta-broker until it answers. The token is read afresh after each failure, as it may have been rotated.
    async fn call_meta<T, Call: Future<Output = Transferred<T>>>(
        &self,
        call: impl Fn(Client) -> Call,
    ) -> Transferred<T> {
        let once = || async {
            let kept = self.client.lock().await.clone();
            let client = kept.map_or_else(|| self.meta.client(), Ok).map_err(TransferError::transient)?;
            let outcome = call(client.clone()).await;
            *self.client.lock().await = outcome.is_ok().then_some(client);
            outcome
                .map_err(|error| TransferError { is_transient: error.is_transient || error.is_unauthorized, ..error })
        };
        retry(FOR_EVER, once).await
    }

    /// The only way to an S3 bucket: it gives none for a URL that the operator has not opened to the VO.
    fn object(&self, url: &Url, to_write: bool) -> Transferred<(&Arc<dyn ObjectStore>, object_store::path::Path)> {
        let open = self.buckets.iter().find(|(location, _)| location.allows(&self.vo, url, to_write));
        let (_, store) = open.ok_or_else(|| TransferError::lasting("the site has not opened this URL for that"))?;
        Ok((store, object_store::path::Path::from_url_path(url.path()).map_err(TransferError::lasting)?))
    }
}
