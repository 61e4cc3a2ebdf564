//! How the rest of the process reaches the engine, wherever it runs.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc::error::TrySendError;
use tokio::sync::{Notify, mpsc, oneshot, watch};
use tokio::time::timeout;

use super::calls::{Answer, Call, Rejection, Request};
use crate::failover::relay::Relay;
use crate::store::lease::Term;

/// Calls that may wait for the engine. More are refused as overload.
pub const QUEUE: usize = 16_384;
/// Long enough to span a takeover.
const PATIENCE: Duration = Duration::from_secs(15);
/// A call that keeps making the engine fail is not sent for ever.
const TRIES: u32 = 3;

pub type Reply = oneshot::Sender<Result<Answer, Rejection>>;

/// A call on its way to the engine.
pub struct Envelope {
    pub call: Call,
    /// An earlier try may have been committed without being answered.
    pub may_repeat: bool,
    pub reply: Reply,
}

/// Where the engine runs.
#[derive(Clone)]
pub enum Route {
    None,
    Local(mpsc::Sender<Envelope>),
    Relayed(Term),
}

pub struct EngineHandle {
    route: watch::Sender<Route>,
    relay: Arc<Relay>,
    /// Has the engine read sites and VOs again.
    pub registry_changed: Notify,
}

impl EngineHandle {
    pub fn new(relay: Arc<Relay>) -> Self {
        Self { route: watch::Sender::new(Route::None), relay, registry_changed: Notify::new() }
    }

    pub fn route(&self) -> Route {
        self.route.borrow().clone()
    }

    pub fn reroute(&self, new: Route) {
        self.route.send_if_modified(|route| {
            let same = matches!((&*route, &new), (Route::Relayed(old), Route::Relayed(new)) if old == new);
            *route = new;
            !same
        });
    }

    /// Resolves once some process decides.
    pub async fn ready(&self) {
        self.route.subscribe().wait_for(Route::is_open).await.ok();
    }

    /// The answer comes once the call's effects are committed. If the engine restarts or moves, the call is sent again.
    pub async fn call<R: Request>(&self, request: R) -> Result<R::Answer, Rejection> {
        let call = request.into_call();
        let tries = async {
            for earlier in 0..TRIES {
                match self.try_once(call.clone(), earlier > 0).await {
                    Err(Rejection::Interrupted) => continue,
                    answer => return R::answer(answer?),
                }
            }
            Err(Rejection::Interrupted)
        };
        timeout(PATIENCE + call.hold(), tries).await.unwrap_or(Err(Rejection::Interrupted))
    }

    /// The standby does the retrying, so nothing is known of earlier tries.
    pub async fn call_for_standby(&self, call: Call) -> Result<Answer, Rejection> {
        match timeout(PATIENCE, self.ready()).await.map(|()| self.route()) {
            Ok(Route::Local(engine)) => call_local(&engine, call, true).await,
            _ => Err(Rejection::Interrupted),
        }
    }

    async fn try_once(&self, call: Call, may_repeat: bool) -> Result<Answer, Rejection> {
        let mut routes = self.route.subscribe();
        let route = routes.wait_for(Route::is_open).await.map_or(Route::None, |route| route.clone());
        match route {
            Route::Local(engine) => call_local(&engine, call, may_repeat).await,
            Route::Relayed(term) => tokio::select! {
                answer = self.relay.call(term.process, call) => answer,
                _ = routes.changed() => Err(Rejection::Interrupted),
            },
            Route::None => Err(Rejection::Interrupted),
        }
    }
}

impl Route {
    pub fn is_open(&self) -> bool {
        match self {
            Self::None => false,
            Self::Local(engine) => !engine.is_closed(),
            Self::Relayed(_) => true,
        }
    }
}

async fn call_local(engine: &mpsc::Sender<Envelope>, call: Call, may_repeat: bool) -> Result<Answer, Rejection> {
    let (reply, answer) = oneshot::channel();
    if let Err(TrySendError::Full(_)) = engine.try_send(Envelope { call, may_repeat, reply }) {
        return Err(Rejection::Overloaded);
    }
    answer.await.unwrap_or(Err(Rejection::Interrupted))
}
