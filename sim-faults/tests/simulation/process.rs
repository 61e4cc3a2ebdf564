//! One life of a broker. Every call that it makes to the outside is a step, before or after which it may die.
//!
//! A dead process is dropped when it next waits. Until then its calls do nothing, so it dies exactly at the step.

use std::future::{pending, poll_fn};
use std::pin::pin;
use std::task::ready;

use gridmoot_api::Timestamp;
use gridmoot_platform::database::DatabaseError;
use gridmoot_platform::outside::Clock;
use tokio::time::{Duration, Instant, sleep};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use crate::plan::{Fault, Machine, Outage};
use crate::world::{State, World};

/// Reads are so many that they would otherwise take most of the crashes.
pub const READ: f64 = 0.1;
pub const WRITE: f64 = 1.0;

#[derive(Clone)]
pub struct Process {
    pub world: World,
    pub machine: Machine,
    life: CancellationToken,
}

impl Process {
    /// Waits until the machine is up.
    pub async fn start(world: &World, machine: Machine) -> Self {
        world.pause(1..300).await;
        world.outlast(machine, Outage::Killed).await;
        let (life, mut state) = (CancellationToken::new(), world.lock());
        state.note(machine, format_args!("starts"));
        state.condition(machine).life = life.clone();
        Self { world: world.clone(), machine, life }
    }

    /// Does `work` until the process dies, but not while it is frozen.
    pub async fn run<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let (mut work, mut thaw) = (pin!(work), pin!(sleep(Duration::ZERO)));
        let unless_frozen = poll_fn(|context| {
            let frozen = self.world.lock().left_of(self.machine, Outage::Frozen);
            if let Some(left) = frozen {
                thaw.as_mut().reset(Instant::now() + left);
                ready!(thaw.as_mut().poll(context));
            }
            work.as_mut().poll(context)
        });
        let outcome = self.life.run_until_cancelled(unless_frozen).await;
        self.life.cancel();
        outcome
    }

    /// Does `act`, unless the process is dead. It may die just before or just after.
    pub fn step<T>(&self, weight: f64, act: impl FnOnce(&mut State) -> T) -> Option<T> {
        let state = &mut *self.world.lock();
        let outcome = self.survives(state, weight).then(|| act(state));
        outcome.filter(|_| self.survives(state, weight))
    }

    /// As [`Process::step`], for a caller that can wait. A dead one waits for ever.
    pub async fn call<T>(&self, weight: f64, act: impl FnOnce(&mut State) -> T) -> T {
        match self.step(weight, act) {
            Some(outcome) => outcome,
            None => pending().await,
        }
    }

    /// A statement on the machine's store. It may fail before it takes effect, or after.
    pub async fn query<T>(&self, weight: f64, act: impl FnOnce(&mut State) -> T) -> Result<T, DatabaseError> {
        self.world.pause(1..5).await;
        self.world.outlast(self.machine, Outage::StoreHangs).await;
        let rate = self.world.plan.rates.store * weight / 2.0;
        let attempt = |state: &mut State| {
            let is_taken = !state.is_out(self.machine, Outage::StoreDown) && !state.mishap(rate);
            let outcome = is_taken.then(|| act(state)).filter(|_| !state.mishap(rate));
            if outcome.is_none() {
                state.note(self.machine, format_args!("FAULT a query fails (it took effect: {is_taken})"));
            }
            outcome
        };
        self.call(weight, attempt).await.ok_or_else(|| DatabaseError::Unavailable("the connection is lost".into()))
    }

    fn survives(&self, state: &mut State, weight: f64) -> bool {
        if !self.life.is_cancelled() && state.mishap(self.world.plan.rates.crash * weight) {
            let lasting = state.ms(0..1_500);
            state.strike(self.machine, Fault::Out(Outage::Killed, lasting));
        }
        !self.life.is_cancelled()
    }
}

impl Clock for Process {
    fn now(&self) -> Timestamp {
        self.world.lock().time_at(self.machine)
    }

    fn new_id(&self) -> Uuid {
        self.world.lock().new_id()
    }
}
