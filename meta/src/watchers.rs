//! Wakes the requests that wait for a job to end or to print.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use gridmoot_api::id::JobId;
use rustc_hash::FxHashMap;
use tokio::sync::watch;

/// Only the engine wakes waiters, so in a standby process they look this often instead.
const POLL: Duration = Duration::from_millis(250);
/// Beside the engine they look only to notice that their token has ended.
const GLANCE: Duration = Duration::from_secs(5);

#[derive(Clone, Default)]
pub struct Watchers {
    jobs: Arc<Mutex<FxHashMap<JobId, watch::Sender<()>>>>,
    is_beside_engine: Arc<AtomicBool>,
}

/// Take it before reading the job, so that no change falls between the reading and the waiting.
pub struct Watch {
    watchers: Watchers,
    job: JobId,
    changes: watch::Receiver<()>,
}

impl Watchers {
    pub fn watch(&self, job: JobId) -> Watch {
        let changes = self.lock().entry(job).or_default().subscribe();
        Watch { watchers: self.clone(), job, changes }
    }

    /// Call once the changes are committed.
    pub fn wake(&self, jobs: impl IntoIterator<Item = JobId>) {
        let watched = self.lock();
        if !watched.is_empty() {
            jobs.into_iter().filter_map(|job| watched.get(&job)).for_each(|watchers| watchers.send_replace(()));
        }
    }

    pub fn set_beside_engine(&self, is_beside: bool) {
        self.is_beside_engine.store(is_beside, Ordering::Relaxed);
        self.lock().values().for_each(|watchers| watchers.send_replace(()));
    }

    fn lock(&self) -> MutexGuard<'_, FxHashMap<JobId, watch::Sender<()>>> {
        self.jobs.lock().expect("no holder panics")
    }
}

impl Watch {
    /// Resolves when the job may have changed.
    pub async fn changed(&mut self) {
        let longest = if self.watchers.is_beside_engine.load(Ordering::Relaxed) { GLANCE } else { POLL };
        tokio::time::timeout(longest, self.changes.changed()).await.ok();
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let mut watched = self.watchers.lock();
        // Leaving under the lock keeps two watchers that go together from each counting the other.
        self.changes = watch::channel(()).1;
        if watched.get(&self.job).is_some_and(watch::Sender::is_closed) {
            watched.remove(&self.job);
        }
    }
}
