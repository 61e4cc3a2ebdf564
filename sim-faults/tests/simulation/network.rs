//! The network under sync calls. A message may be dropped, repeated, or delayed until later ones have overtaken it,
//! and a request outlives a caller that gives up or dies.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use gridmoot_api::client::ClientError;
use gridmoot_api::problem::Problem;
use gridmoot_api::sync::{Order, SyncRequest, SyncResponse};
use gridmoot_meta::parts::calls::{Exchange, Rejection};
use gridmoot_platform::outside::Upstream;
use rand::RngExt;
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use crate::checks::Guarantee;
use crate::meta::Server;
use crate::plan::{Machine, Outage};
use crate::process::{Process, READ, WRITE};
use crate::world::World;

/// The real client's.
const CALL_TIMEOUT: Duration = Duration::from_secs(90);

type Reply = oneshot::Sender<Result<SyncResponse, Rejection>>;

/// A site's or a peer's way to a federation.
pub struct Wire {
    pub process: Process,
    pub federation: usize,
}

#[derive(Clone)]
struct Call {
    world: World,
    from: Machine,
    federation: usize,
    request: Arc<SyncRequest>,
}

#[async_trait]
impl Upstream for Wire {
    async fn sync(&self, request: &SyncRequest) -> Result<SyncResponse, ClientError> {
        let Process { world, machine, .. } = &self.process;
        let (reply, answer) = oneshot::channel();
        let call = Call {
            world: world.clone(),
            from: *machine,
            federation: self.federation,
            request: Arc::new(request.clone()),
        };
        let weight = if request.events.is_empty() { READ } else { WRITE };
        let send = self.process.call(weight, |state| {
            if state.mishap(world.plan.rates.network / 2.0) {
                tokio::spawn(call.clone().deliver(state.ms(0..15_000), None));
            }
            tokio::spawn(call.deliver(Duration::ZERO, Some(reply)));
        });
        send.await;
        let answer = timeout(CALL_TIMEOUT, answer).await;
        self.process.call(weight, |_| ()).await;
        let (status, detail) = match answer {
            Ok(Ok(Ok(response))) => return Ok(response),
            Ok(Ok(Err(rejection @ (Rejection::Replaced(_) | Rejection::NoSuchSite(_))))) => {
                (409, rejection.to_string())
            }
            _ => (503, "no answer".into()),
        };
        Err(Problem { title: String::new(), status, detail, field: None }.into())
    }
}

impl Call {
    /// A repeat has no `reply`.
    async fn deliver(self, after: Duration, reply: Option<Reply>) {
        if !after.is_zero() {
            sleep(after).await;
        }
        if !self.cross().await {
            return self.lose(reply).await;
        }
        let (world, federation) = (self.world.clone(), self.federation);
        world.lock().federations[federation].send(move |server| self.serve(server, reply));
    }

    async fn serve(self, server: Server, mut reply: Option<Reply>) {
        let notices_hang_up = self.world.lock().dice.random_bool(0.8);
        let hung_up = async {
            match reply.as_mut().filter(|_| notices_hang_up) {
                Some(reply) => reply.closed().await,
                None => pending().await,
            }
        };
        let answer = tokio::select! {
            biased;
            answer = self.exchange(&server) => answer,
            () = hung_up => return,
        };
        tokio::spawn(async move {
            match self.cross().await {
                true => _ = reply.map(|reply| reply.send(answer)),
                false => self.lose(reply).await,
            }
        });
    }

    /// What the route `/v1/sync` does.
    async fn exchange(&self, Server { process, host }: &Server) -> Result<SyncResponse, Rejection> {
        let Self { request, federation, .. } = self;
        if !request.events.is_sorted_by(|one, next| one.number + 1 == next.number) {
            self.world.lock().violate(Guarantee::SoundProtocol, format!("events have a gap: {request:?}"));
        }
        if !request.logs.is_empty() {
            let append = process.query(WRITE, |state| state.append_logs(*federation, &request.site, &request.logs));
            append.await.map_err(|_| Rejection::Interrupted)?;
        }
        let response = host.engine.call(Exchange(request.clone())).await?;
        let weight = if response.orders.is_empty() { READ } else { WRITE };
        let answer = process.call(weight, |state| {
            let now = state.elapsed();
            state.federations[*federation].heard.insert(request.site.clone(), now);
            for order in &response.orders {
                match order {
                    Order::Offer(offer) => {
                        state.note(process.machine, format_args!("offers {} to {}", offer.attempt, request.site))
                    }
                    order => state.note(process.machine, format_args!("sends {order:?} to {}", request.site)),
                }
            }
            state.check_answer(*federation, request, &response);
        });
        answer.await;
        Ok(response)
    }

    /// Carries a message one way. False if it is lost.
    async fn cross(&self) -> bool {
        let rate = self.world.plan.rates.network / 2.0;
        let is_slow = self.world.lock().mishap(rate);
        self.world.pause(if is_slow { 20..4_000 } else { 1..20 }).await;
        let mut state = self.world.lock();
        let is_cut = [self.from, Machine::Meta(self.federation)].into_iter().any(|end| state.is_out(end, Outage::Cut));
        !is_cut && !state.mishap(rate)
    }

    /// Mostly the connection is reset. Sometimes the caller hears nothing at all.
    async fn lose(&self, mut reply: Option<Reply>) {
        self.world.lock().note(self.from, format_args!("FAULT a message is lost"));
        let is_silent = self.world.lock().mishap(0.02);
        match reply.as_mut().filter(|_| is_silent) {
            Some(reply) => reply.closed().await,
            None => self.world.pause(0..1_000).await,
        }
    }
}
