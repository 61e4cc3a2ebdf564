//! The site broker: it takes offers from a meta-broker, runs them through the site's scheduler, and reports back.

mod check;
mod cluster;
pub mod config;
mod engine;
mod files;
mod ground;
mod listener;
pub mod scheduler;
mod store;

/// The engine without files, HTTP or PostgreSQL, for the fault simulation.
#[doc(hidden)]
pub mod parts {
    pub use crate::engine::{Caretaker, Engine, Signs, SpoolFiles, Surroundings};
    pub use crate::store::{Changes, Closed, Opened, Records, Recovered};
}

use anyhow::{Context, Result};
use gridmoot_platform::database::Database;
use gridmoot_platform::service::{CancellationToken, Service};
use gridmoot_platform::state_dir::StateDir;
use tokio::sync::oneshot;

pub use self::check::{Finding, check};
pub use self::cluster::ClusterConfig;
pub use self::config::{Config, VoConfig};
use self::engine::{Engine, Surroundings};
pub use self::files::{FilesConfig, LocationConfig};
use self::ground::Ground;
pub use self::scheduler::SchedulerKind;
use self::store::Store;

/// The engine has a connection of its own. These are for node agents' calls, and are opened when needed.
const POOL_SIZE: usize = 4;

/// Starts a site broker. It returns once the meta-broker has the site's summary, or has proved out of reach.
pub async fn start(config: Config) -> Result<Service> {
    let stop = CancellationToken::new();
    let abandoned = stop.clone().drop_guard();
    let (ready, is_ready) = oneshot::channel();
    // A thread of its own, because the engine works on a shared file system that may be slow.
    let thread = tokio::task::spawn_blocking({
        let stop = stop.clone();
        move || tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(run(config, ready, stop))
    });
    if is_ready.await.is_err() {
        thread.await??;
        anyhow::bail!("the site broker stopped before it was ready");
    }
    abandoned.disarm();
    Ok(Service::spawn(stop, async { thread.await? }))
}

async fn run(config: Config, ready: oneshot::Sender<()>, stop: CancellationToken) -> Result<()> {
    let name = config.name.clone().context("the site has no name: give --name, or set `name`")?;
    config.meta_access()?;
    let state = StateDir::open(config.state_folder()?).await?;
    let kind = scheduler::choose(&config).await?;
    let ground = Ground::prepare(&config, kind, state.path())?;
    anyhow::ensure!(ground.is_exclusive(), "another site broker works in {}", ground.folder().display());
    let database = Database::open(&config.database, state.path(), gridmoot_migrations::SITE, POOL_SIZE).await?;
    tracing::info!(site = %name, scheduler = %kind, work_folder = %ground.folder().display(), "site broker starting");

    let serve = async {
        let (scheduler, _nodes) = match &config.cluster {
            Some(settings) => {
                let (scheduler, listener) = cluster::start(settings, &config, state.path(), database.clone()).await?;
                (scheduler, Some(listener))
            }
            None => (scheduler::build(kind, &config, &ground)?, None),
        };
        let store = Store::new(database.clone(), config.history);
        let surroundings = Surroundings::new(&config, store, &ground, scheduler)?;
        let engine = Engine::recover(name, &config, surroundings, ready).await?;
        let _listener = config.listen.map(|address| listener::serve(address, engine.health())).transpose()?;
        engine.run().await
    };
    // The engine may stop at any step, as it would if it were killed.
    let outcome = stop.run_until_cancelled(serve).await.unwrap_or(Ok(()));
    ground.remove_if_unused();
    database.close().await;
    outcome
}
