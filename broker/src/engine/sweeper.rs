//! Removes the files of closed attempts on a thread of its own, since a job may leave millions.

use std::collections::BTreeMap;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use gridmoot_api::id::AttemptId;
use gridmoot_api::name::VoName;
use gridmoot_node::spool::Workplace;

/// Each sweep lists the spool, so attempts gather for this long.
const GATHER: Duration = Duration::from_millis(50);

/// Dropping it waits for the work in hand.
pub struct Sweeper {
    work: Option<mpsc::Sender<Vec<(VoName, AttemptId)>>>,
    thread: Option<std::thread::JoinHandle<()>>,
}

impl Sweeper {
    pub fn new(workplaces: BTreeMap<VoName, Arc<Workplace>>) -> Self {
        let (work, inbox) = mpsc::channel::<Vec<(VoName, AttemptId)>>();
        let thread = std::thread::spawn(move || {
            while let Ok(mut batch) = inbox.recv() {
                std::thread::sleep(GATHER);
                batch.extend(inbox.try_iter().flatten());
                for (vo, workplace) in &workplaces {
                    let attempts: Vec<_> = batch.iter().filter(|(owner, _)| owner == vo).map(|&(_, id)| id).collect();
                    if let Err(error) = workplace.clean(&attempts) {
                        tracing::warn!(%error, "cannot clean up in {}", workplace.spool.root().display());
                    }
                }
            }
        });
        Self { work: Some(work), thread: Some(thread) }
    }

    pub fn sweep(&self, attempts: Vec<(VoName, AttemptId)>) {
        if let Some(work) = self.work.as_ref().filter(|_| !attempts.is_empty()) {
            work.send(attempts).ok();
        }
    }
}

impl Drop for Sweeper {
    fn drop(&mut self) {
        self.work = None;
        self.thread.take().map(std::thread::JoinHandle::join);
    }
}
