//! An open job, and its attempt if a site has one.

use gridmoot_api::explain::Placement;
use gridmoot_api::id::AttemptId;
use gridmoot_api::{Seconds, Time};

use crate::Job;
use crate::prediction::Arrival;
use crate::selection::Expected;

pub struct Entry {
    pub job: Job,
    pub user: usize,
    pub arrival: Option<Arrival>,
    /// Its latest prediction, with the number of its owner's runs that had ended by then.
    pub predicted: Option<(u64, Seconds)>,
    pub attempts: u32,
    pub retries_used: u32,
    /// How often it has been called back for being overdue.
    pub overdue: u8,
    pub cancelling: bool,
    pub setbacks: Option<Box<Setbacks>>,
    pub whereabouts: Whereabouts,
}

pub enum Whereabouts {
    /// Between the pool and a site, within one step of the core.
    Loose,
    Bucket(usize),
    Site(Box<Attempt>),
}

/// Where a job has had no luck.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Setbacks {
    /// These sites cannot run it, whatever their summaries say.
    pub unfit: Vec<usize>,
    /// Its last attempt failed or stalled here, so any other site comes first.
    pub last: Option<usize>,
}

pub struct Attempt {
    pub site: usize,
    pub cluster: usize,
    pub placement: Placement,
    pub expected: Expected,
    pub offered: Time,
    /// When the site says that it will start.
    pub promised: Time,
    pub started: Option<Time>,
    /// Its run time, as its site projects it from the job's own reports.
    pub projected: Option<Seconds>,
    /// When the core looks at it again.
    pub check_at: Option<Time>,
    /// It is counted against its site's summary.
    pub claimed: bool,
    pub withdrawing: bool,
    /// The site and cluster whose opening is held for it while it is withdrawn.
    pub moving_to: Option<(usize, usize)>,
    /// It counts against the window of a site that is not proven.
    pub trial: bool,
}

impl Entry {
    pub fn attempt_id(&self) -> AttemptId {
        AttemptId { job: self.job.id, number: self.attempts }
    }

    pub fn attempt(&self) -> Option<&Attempt> {
        if let Whereabouts::Site(attempt) = &self.whereabouts { Some(attempt) } else { None }
    }

    pub fn attempt_mut(&mut self) -> Option<&mut Attempt> {
        if let Whereabouts::Site(attempt) = &mut self.whereabouts { Some(attempt) } else { None }
    }
}

/// The job's rank in its workflow, as an integer in the same order.
pub fn rank(job: &Job) -> i64 {
    job.steer.as_ref().map_or(0, |steer| sortable(steer.rank))
}

/// An integer that sorts as `number` does.
pub fn sortable(number: f64) -> i64 {
    let bits = number.to_bits() as i64;
    if bits < 0 { bits ^ i64::MAX } else { bits }
}
