//! One node's part of the built-in scheduler: it gives each attempt that it is sent to a runner, and says when the
//! attempt has left the node. It decides nothing, and its runners outlive it.

mod process;
mod survivors;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use gridmoot_api::id::AttemptId;
use nix::unistd::Pid;
use tokio::sync::mpsc;
use tokio::time::Instant;

use self::process::RunnerProcess;
use crate::spool::Workplace;

/// How long a runner waits for another job. The last of each workplace stays.
const IDLE_FOR: Duration = Duration::from_secs(10);

/// An attempt has left the node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Departure {
    pub attempt: AttemptId,
    /// Its runner saw it through. Otherwise there may be no exit record.
    pub orderly: bool,
}

/// Runs attempts on this machine.
#[derive(Clone)]
pub struct Executor {
    state: Arc<Mutex<State>>,
    departures: mpsc::UnboundedSender<Departure>,
}

#[derive(Default)]
struct State {
    /// By spool, the longest idle first.
    idle: HashMap<PathBuf, Vec<(Instant, RunnerProcess)>>,
    busy: HashMap<AttemptId, Pid>,
}

impl Executor {
    /// Each attempt that is started or adopted comes back on `departures`, whether it ran or not.
    pub fn new(departures: mpsc::UnboundedSender<Departure>) -> Self {
        let state = Arc::new(Mutex::new(State::default()));
        let watched = Arc::downgrade(&state);
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(IDLE_FOR).await;
                let Some(state) = watched.upgrade() else { return };
                for runners in lock(&state).idle.values_mut() {
                    let stale = runners.partition_point(|(since, _)| since.elapsed() > IDLE_FOR);
                    runners.drain(..stale.min(runners.len().saturating_sub(1)));
                }
            }
        });
        Self { state, departures }
    }

    pub fn start(&self, attempt: AttemptId, workplace: Arc<Workplace>) {
        let mut runner = match self.idle_runner(&workplace).map_or_else(|| RunnerProcess::spawn(&workplace), Ok) {
            Ok(runner) => runner,
            Err(error) => {
                tracing::error!(%attempt, %error, "cannot start a runner");
                return self.depart(attempt, false);
            }
        };
        lock(&self.state).busy.insert(attempt, runner.pid);
        let executor = self.clone();
        tokio::spawn(async move {
            let orderly = runner.run(attempt).await.is_ok();
            if orderly {
                let mut state = lock(&executor.state);
                state.idle.entry(workplace.spool.root().into()).or_default().push((Instant::now(), runner));
            } else {
                survivors::end_orphans(runner.pid, attempt, &workplace);
            }
            executor.depart(attempt, orderly);
        });
    }

    /// Takes over the runners that an earlier executor left in `workplace`, and returns their attempts.
    pub async fn adopt(&self, workplace: &Arc<Workplace>) -> Vec<AttemptId> {
        let mut adopted = Vec::new();
        for survivor in survivors::find(workplace).await {
            let attempt = survivor.attempt;
            lock(&self.state).busy.insert(attempt, survivor.pid());
            adopted.push(attempt);
            let (executor, workplace) = (self.clone(), workplace.clone());
            tokio::spawn(async move {
                survivor.ended().await;
                survivors::end_orphans(survivor.pid(), attempt, &workplace);
                executor.depart(attempt, false);
            });
        }
        adopted
    }

    /// The runner that has the attempt, while one does.
    pub(crate) fn runner(&self, attempt: AttemptId) -> Option<Pid> {
        lock(&self.state).busy.get(&attempt).copied()
    }

    /// Kills an attempt's processes and its runner, which then writes no exit record. This is the last resort.
    pub fn kill(&self, attempt: AttemptId) {
        if let Some(&runner) = lock(&self.state).busy.get(&attempt) {
            process::kill_tree(runner);
        }
    }

    fn idle_runner(&self, workplace: &Workplace) -> Option<RunnerProcess> {
        let mut state = lock(&self.state);
        let runners = state.idle.get_mut(workplace.spool.root())?;
        std::iter::from_fn(|| runners.pop()).find_map(|(_, mut runner)| runner.is_alive().then_some(runner))
    }

    fn depart(&self, attempt: AttemptId, orderly: bool) {
        lock(&self.state).busy.remove(&attempt);
        // Nobody listens during a shutdown.
        let _ = self.departures.send(Departure { attempt, orderly });
    }
}

fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}
