//! Notices that a Slurm controller has come back from a crash without its newest jobs.
//!
//! It then gives their ids to new jobs, and drains any node on which such an id still runs. So the scheduler counts
//! as down until the controller has heard from its nodes and killed what it does not know.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::scheduler::SchedulerError;

/// By now the controller has saved a job.
const SAVED_AFTER: Duration = Duration::from_secs(10);
const RECOVERY: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Amnesia(Mutex<Memory>);

#[derive(Default)]
struct Memory {
    /// The newest job, until it is known to be saved.
    newest: Option<(u64, Instant)>,
    noticed: Option<Instant>,
}

impl Amnesia {
    pub fn submitted(&self, id: u64) -> Result<(), SchedulerError> {
        let mut memory = self.memory();
        let went_back = memory.newest.replace((id, Instant::now())).is_some_and(|(earlier, _)| id <= earlier);
        memory.verdict(went_back)
    }

    /// `ids` are those of all jobs, finished ones included.
    pub fn listed(&self, mut ids: impl Iterator<Item = u64>) -> Result<(), SchedulerError> {
        let mut memory = self.memory();
        let is_missing = memory.newest.is_some_and(|(newest, _)| ids.all(|id| id != newest));
        memory.newest.take_if(|(_, at)| is_missing || at.elapsed() > SAVED_AFTER);
        memory.verdict(is_missing)
    }

    fn memory(&self) -> MutexGuard<'_, Memory> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Memory {
    fn verdict(&mut self, has_forgotten: bool) -> Result<(), SchedulerError> {
        if has_forgotten {
            self.noticed = Some(Instant::now());
        }
        match self.noticed {
            Some(at) if at.elapsed() < RECOVERY => {
                Err(SchedulerError::Unclear("Slurm has lost its newest jobs".into()))
            }
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_job_or_an_id_that_goes_back_gives_it_away() {
        let after_job_7 = || {
            let amnesia = Amnesia::default();
            amnesia.submitted(7).unwrap();
            amnesia
        };
        assert!(after_job_7().listed([3, 7].into_iter()).is_ok() && after_job_7().submitted(9).is_ok());
        assert!(after_job_7().listed([3].into_iter()).is_err() && after_job_7().submitted(4).is_err());
    }
}
