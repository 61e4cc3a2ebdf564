//! Lets several processes share one database. All of them serve the API; one at a time runs the engine, and the
//! others pass their calls to it. A lone process takes the same path, and simply always wins.

mod news;
pub mod relay;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;
use uuid::Uuid;

use crate::app::App;
use crate::engine::Route;
use crate::store::lease::{self, Term};
use crate::store::{Connection, Stored};
use crate::{dashboard, retention};

const BEAT: Duration = Duration::from_millis(500);
/// How long a decider may go without a beat before another process takes over.
const PATIENCE: Duration = Duration::from_secs(3);
/// How often a standby tries to take over.
const POLL: Duration = Duration::from_millis(200);
const QUERY_TIMEOUT: Duration = Duration::from_secs(20);

/// Everything that a process does besides answering requests.
pub async fn run(app: Arc<App>, outgoing: relay::Outgoing) -> Infallible {
    tokio::select! {
        never = take_turns(&app) => never,
        never = news::listen(&app) => never,
        never = relay::send_mail(&app, outgoing) => never,
        never = relay::collect_mail(&app) => never,
    }
}

/// Whatever ends a term, a failed commit included, the next starts from what PostgreSQL holds.
async fn take_turns(app: &Arc<App>) -> Infallible {
    loop {
        let Err(error) = serve_term(app).await;
        app.engine.reroute(Route::None);
        app.host.metrics.withdraw();
        app.watchers.set_beside_engine(false);
        tracing::warn!("scheduling is interrupted: {error:#}");
        sleep(POLL).await;
    }
}

async fn serve_term(app: &Arc<App>) -> Result<Infallible> {
    let term = Term { id: Uuid::new_v4(), process: app.relay.process };
    let (mut session, mut beats) = (app.database.dedicated().await?, app.database.dedicated().await?);
    stand_by(app, &mut session, term).await?;
    // In a task of its own, the engine can neither hold up the beat nor take the process down if it panics.
    let engine = AbortOnDropHandle::new(tokio::spawn(
        app.host.clone().decide(Box::new(session), Arc::new(app.database.clone())),
    ));
    tokio::select! {
        ended = engine => ended.context("the engine failed")?,
        ended = beat(&mut beats, term) => ended,
        never = retention::run(app) => match never {},
        never = dashboard::sampler::run(app) => match never {},
    }
}

/// Returns once `session` holds the lock.
async fn stand_by(app: &App, session: &mut Connection, term: Term) -> Result<()> {
    while !promptly(lease::acquire(session, term)).await? {
        if promptly(lease::depose_silent(session, PATIENCE)).await? {
            tracing::warn!("the deciding process has stopped answering; taking over");
        }
        let decider = promptly(lease::current(session)).await?.filter(|current| current.process != term.process);
        app.engine.reroute(decider.map_or(Route::None, Route::Relayed));
        sleep(POLL).await;
    }
    app.engine.reroute(Route::None);
    Ok(())
}

async fn beat(db: &mut Connection, term: Term) -> Result<Infallible> {
    while promptly(lease::beat(db, term)).await? {
        sleep(BEAT).await;
    }
    Err(anyhow!("this process no longer holds the decider's lock"))
}

/// Across a cut network a query would hang for many minutes, while the process went on calling itself ready.
async fn promptly<T>(query: impl Future<Output = Stored<T>>) -> Result<T> {
    Ok(timeout(QUERY_TIMEOUT, query).await.context("PostgreSQL is not answering")??)
}
