//! How many of an array's elements, or of a workflow's tasks, are in each state.

use std::fmt;
use std::ops::{Index, IndexMut};

use serde::{Deserialize, Serialize};
use strum::VariantArray;
use utoipa::ToSchema;

use crate::job::JobState;

/// Jobs by state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Tally {
    pub waiting: u32,
    pub pending: u32,
    pub queued: u32,
    pub running: u32,
    pub succeeded: u32,
    pub failed: u32,
    pub cancelled: u32,
}

impl Tally {
    pub fn total(&self) -> u32 {
        self.waiting + self.released() + self.ended()
    }

    /// Those in the pool or at a site.
    pub fn released(&self) -> u32 {
        self.pending + self.queued + self.running
    }

    pub fn ended(&self) -> u32 {
        self.succeeded + self.failed + self.cancelled
    }

    /// Records that one job has changed its state.
    pub fn shift(&mut self, from: JobState, to: JobState) {
        self[from] -= 1;
        self[to] += 1;
    }

    /// The state of the whole. It is not final until every part's is.
    pub fn state(&self, cancel_requested: bool) -> JobState {
        if self.ended() < self.total() {
            if self.running + self.succeeded + self.failed > 0 { JobState::Running } else { JobState::Pending }
        } else if self.succeeded == self.total() {
            JobState::Succeeded
        } else if self.failed > 0 && !cancel_requested {
            JobState::Failed
        } else {
            JobState::Cancelled
        }
    }
}

macro_rules! count_of {
    ($state:expr, $($tally:tt)+) => {
        match $state {
            JobState::Waiting => $($tally)+.waiting,
            JobState::Pending => $($tally)+.pending,
            JobState::Queued => $($tally)+.queued,
            JobState::Running => $($tally)+.running,
            JobState::Succeeded => $($tally)+.succeeded,
            JobState::Failed => $($tally)+.failed,
            JobState::Cancelled => $($tally)+.cancelled,
        }
    };
}

impl Index<JobState> for Tally {
    type Output = u32;

    fn index(&self, state: JobState) -> &u32 {
        count_of!(state, &self)
    }
}

impl IndexMut<JobState> for Tally {
    fn index_mut(&mut self, state: JobState) -> &mut u32 {
        count_of!(state, &mut self)
    }
}

/// As in `2 running, 7 succeeded`.
impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let present = JobState::VARIANTS.iter().filter(|&&state| self[state] > 0);
        f.pad(&present.map(|&state| format!("{} {state}", self[state])).collect::<Vec<_>>().join(", "))
    }
}

impl FromIterator<JobState> for Tally {
    fn from_iter<I: IntoIterator<Item = JobState>>(states: I) -> Self {
        let mut tally = Self::default();
        states.into_iter().for_each(|state| tally[state] += 1);
        tally
    }
}
