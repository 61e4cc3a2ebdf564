//! A meta-broker's process: the real engine, its handle and its links to peers, over a modelled store.

mod records;
mod store;

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join, join_all};
use gridmoot_api::name::SiteName;
use gridmoot_meta::parts::calls::{Explain, Rejection, Request};
use gridmoot_meta::parts::{Host, Peers, Relay};
use gridmoot_meta::{Config, PeerConfig};
use gridmoot_platform::database::DatabaseError;
use tokio::sync::{mpsc, oneshot};

use self::records::Session;
pub use self::store::{Row, Store};
use crate::checks::Guarantee;
use crate::network::Wire;
use crate::plan::Machine;
use crate::process::{Process, WRITE};
use crate::world::{Condition, State, World, vo};

type Handler = Box<dyn FnOnce(Server) -> BoxFuture<'static, ()> + Send>;

pub struct Federation {
    pub condition: Condition,
    pub store: Store,
    /// The store before its last commit, if its disk lies.
    synced: Option<Store>,
    /// When each site was last answered.
    pub heard: BTreeMap<SiteName, Duration>,
    door: Option<mpsc::UnboundedSender<Handler>>,
}

/// What a request's handler works with.
#[derive(Clone)]
pub struct Server {
    pub process: Process,
    pub host: Arc<Host>,
}

impl Federation {
    pub fn new(state: &mut State, place: usize) -> Self {
        let store = Store::new(state, place);
        Self { condition: Condition::default(), store, synced: None, heard: BTreeMap::new(), door: None }
    }

    /// The handler is dropped if the meta-broker is down, or dies.
    pub fn send<F: Future<Output = ()> + Send + 'static>(&self, handler: impl FnOnce(Server) -> F + Send + 'static) {
        if let Some(door) = &self.door {
            door.send(Box::new(|server| handler(server).boxed())).ok();
        }
    }

    pub fn lose_unsynced_commit(&mut self) {
        if let Some(synced) = self.synced.take() {
            self.store = synced;
        }
    }
}

/// A user's request, whose answer may be lost with the process.
pub async fn ask<R>(world: &World, federation: usize, request: R) -> Result<R::Answer, Rejection>
where
    R: Request<Answer: Send> + Send + 'static,
{
    let (reply, answer) = oneshot::channel();
    world.lock().federations[federation].send(async move |Server { process, host }| {
        let answer = host.engine.call(request).await;
        process.call(WRITE, |_| ()).await;
        reply.send(answer).ok();
    });
    answer.await.unwrap_or(Err(Rejection::Interrupted))
}

/// Compares what the engine says of each job with the store.
pub fn audit(state: &State, federation: usize) {
    let jobs = Vec::from_iter(state.federations[federation].store.jobs.keys().copied());
    state.federations[federation].send(async move |Server { process, host }| {
        let (process, host) = (&process, &host);
        let compare = jobs.into_iter().map(|job| async move {
            if let Ok(explanation) = host.engine.call(Explain(job)).await {
                process.step(0.0, |state| state.check_memory(federation, job, explanation.map(|it| it.standing)));
            }
        });
        join_all(compare).await;
    });
}

/// Runs the meta-broker, and starts it again whenever it dies.
pub async fn keep_running(world: World, federation: usize) {
    let hosts = world.plan.peerings.iter().filter(|(peer, _)| *peer == federation).map(|&(_, host)| host);
    let (machine, host) = (Machine::Meta(federation), hosts.into_iter().next());
    let peer = |host| {
        let (url, site) = ("http://localhost".parse().unwrap(), machine.name());
        (Machine::Meta(host).name(), PeerConfig { url, site, token_file: "".into(), ca_file: None, vos: [vo()].into() })
    };
    let policy = world.plan.federations[federation].clone();
    let config = Config { policy, peers: host.map(peer).into_iter().collect(), ..Config::default() };
    loop {
        let process = Process::start(&world, machine).await;
        let wire = |_: &_| Ok(Box::new(Wire { process: process.clone(), federation: host.unwrap() }) as _);
        let peers = Peers::reached_by(&config.peers, wire).unwrap();
        let host = Host::new(config.clone(), Arc::new(Relay::new().0), peers, Arc::new(process.clone()));
        let server = Server { process, host: Arc::new(host) };
        server.process.run(join(server.take_terms(federation), server.serve(federation))).await;
    }
}

impl Server {
    async fn take_terms(&self, federation: usize) {
        let (world, session) = (&self.process.world, Session { process: self.process.clone(), federation });
        loop {
            let Err(error) = self.host.clone().decide(Box::new(session.clone()), Arc::new(session.clone())).await;
            world.lock().note(self.process.machine, format_args!("its term ends: {error:#}"));
            if error.chain().any(|cause| cause.is::<tokio::task::JoinError>())
                || matches!(error.downcast_ref(), Some(DatabaseError::Query(_)))
            {
                world.lock().violate(Guarantee::NoBrokerFails, format!("{error:#}"));
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }

    /// Polls the handlers in order of arrival, because tokio wakes the waiters of a `watch` channel in random order.
    async fn serve(&self, federation: usize) {
        let ((door, mut arrivals), mut handlers) = (mpsc::unbounded_channel::<Handler>(), Vec::new());
        self.process.world.lock().federations[federation].door = Some(door);
        poll_fn(|context| {
            while let Poll::Ready(Some(handler)) = arrivals.poll_recv(context) {
                handlers.push(handler(self.clone()));
            }
            handlers.retain_mut(|handler| handler.poll_unpin(context).is_pending());
            Poll::Pending
        })
        .await
    }
}
