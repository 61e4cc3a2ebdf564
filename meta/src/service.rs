//! Starts a meta-broker process's parts, and stops them in order.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use gridmoot_api::admin::Role;
use gridmoot_platform::database::Database;
use gridmoot_platform::outside::SystemClock;
use gridmoot_platform::service::{CancellationToken, Service};
use gridmoot_platform::state_dir::StateDir;
use gridmoot_platform::{config, http};
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use crate::app::App;
use crate::auth::{Issuers, secret};
use crate::engine::Host;
use crate::failover::relay::Relay;
use crate::files::{self, Storage};
use crate::peering::Peers;
use crate::{Config, dashboard, failover, routes, store};

/// In the state folder. A start that finds no such file makes a new admin token.
pub const ADMIN_TOKEN_FILE: &str = "admin.token";

const POOL_SIZE: usize = 8;
const READY_WITHIN: Duration = Duration::from_secs(300);

/// Returns once jobs can be submitted, with the address in use.
pub async fn start(config: Config) -> Result<(Url, Service)> {
    ensure!(!config.dir.as_os_str().is_empty(), "no state folder is set: give --dir, or `dir` in the configuration");
    config.listen.tls()?;
    let peers = Peers::new(&config.peers)?;
    let dir = StateDir::open(&config.dir).await?;
    let database = Database::open(&config.database, dir.path(), gridmoot_migrations::META, POOL_SIZE).await?;
    let started = start_on(database.clone(), dir, config, peers).await;
    if started.is_err() {
        database.close().await;
    }
    started
}

async fn start_on(database: Database, dir: StateDir, config: Config, peers: Peers) -> Result<(Url, Service)> {
    admit_admin(&database, &dir.path().join(ADMIN_TOKEN_FILE)).await?;
    let issuers = Issuers::new(&config.issuers)?;
    let (relay, outgoing) = Relay::new();
    let relay = Arc::new(relay);
    let host = Arc::new(Host::new(config.clone(), relay.clone(), peers, Arc::new(SystemClock)));
    let app = Arc::new(App {
        files: Storage::open(&config.files, dir.path())?,
        config,
        database,
        engine: host.engine.clone(),
        relay,
        tokens: Default::default(),
        issuers,
        watchers: host.watchers.clone(),
        host,
        stopping: CancellationToken::new(),
    });
    let served = app.clone();
    let (url, server) = http::serve(&app.config.listen, move |config| {
        routes::mount(config, served.clone());
        dashboard::mount(config);
    })?;
    let background = AbortOnDropHandle::new(tokio::spawn(failover::run(app.clone(), outgoing)));
    let expiry = AbortOnDropHandle::new(tokio::spawn(files::retention::run(app.clone())));
    if let Err(late) = tokio::time::timeout(READY_WITHIN, app.engine.ready()).await {
        server.stop().await?;
        return Err(late).context("scheduling did not begin; the log has the cause");
    }
    tracing::info!("the meta-broker is listening on {url}");

    let service = Service::spawn(app.stopping.clone(), async move {
        // Requests under way still need the engine, so the server stops first.
        let served = server.run_until(app.stopping.cancelled()).await;
        drop(expiry);
        background.abort();
        background.await.ok();
        app.database.close().await;
        drop(dir);
        served
    });
    Ok((url, service))
}

/// The file is written before its hash is stored, so a crash between the two loses nothing.
async fn admit_admin(database: &Database, file: &Path) -> Result<()> {
    if !file.try_exists()? {
        config::write_secret(file, &format!("{}\n", secret::generate()))?;
        tracing::info!("an admin token is in {}", file.display());
    }
    let hash = secret::hash(&config::read_secret(file)?);
    store::tokens::insert(&mut *database.get().await?, &hash, &Role::Admin, None).await?;
    Ok(())
}
