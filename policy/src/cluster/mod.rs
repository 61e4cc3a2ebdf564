//! Decisions inside one cluster of unlike machines: which nodes a job gets, how many CPUs a malleable job keeps,
//! and which node each process of a parallel program should run on.

pub mod balance;
mod history;
mod malleable;
pub mod mapping;
mod placement;
mod plan;
mod scheduler;
#[cfg(test)]
mod tests;
mod waiting;

use std::sync::Arc;

use gridmoot_api::spec::Requirements;
use gridmoot_api::summary::Hardware;
use gridmoot_api::{Seconds, Time};

pub use self::history::Run;
pub use self::malleable::projected_end;
pub use self::placement::Placement;
pub use self::scheduler::{Decision, Running, Scheduler};
use crate::prediction::Label;
use crate::timeline::Amount;

/// A node's place in its scheduler's list.
pub type NodeIndex = usize;

/// One machine.
#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    /// Nodes of one class run any job equally fast.
    pub class: Label,
    /// From its benchmark. It stands in for history until an app has run on the class.
    pub speed: f64,
    pub capacity: Amount,
    /// What jobs' requirements are held against.
    pub make: Arc<Hardware>,
    /// False while it takes no new jobs.
    pub open: bool,
}

impl Node {
    /// An open node of which only the size and speed are known.
    pub fn new(class: Label, speed: f64, capacity: Amount) -> Self {
        Self { class, speed, capacity, make: Arc::default(), open: true }
    }

    /// Whether the node could ever hold its share of the job.
    pub fn suits(&self, job: &Job) -> bool {
        job.each.fits_in(self.capacity) && crate::fit::meets(&self.make, &job.requires).is_ok()
    }
}

/// All that placement may know of a job.
#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    /// Jobs with one label inform each other's run times.
    pub app: Label,
    /// The least that it needs on each of its nodes.
    pub each: Amount,
    pub nodes: u32,
    /// The most CPUs that it can use on each node. The job is malleable if this is more than it needs.
    pub max_cpus: u32,
    pub submitted: Time,
    pub walltime: Seconds,
    /// Its likely run time, for as long as the cluster has no history of its app.
    pub predicted: Seconds,
    pub requires: Requirements,
}

impl Job {
    /// A job with a fixed number of CPUs on each node, and no other need.
    pub fn rigid(app: Label, nodes: u32, cpus: u32, submitted: Time, walltime: Seconds) -> Self {
        let each = Amount::cpus(cpus.into());
        Self {
            app,
            each,
            nodes,
            max_cpus: cpus,
            submitted,
            walltime,
            predicted: walltime,
            requires: Requirements::default(),
        }
    }

    pub fn min_cpus(&self) -> u32 {
        self.each.cpus as u32
    }

    pub fn is_malleable(&self) -> bool {
        self.max_cpus > self.min_cpus()
    }

    /// Its share of a node when it has `cpus` there.
    fn with_cpus(&self, cpus: u32) -> Amount {
        Amount { cpus: cpus.into(), ..self.each }
    }
}
