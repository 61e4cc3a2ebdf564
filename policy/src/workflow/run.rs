//! One open workflow: where each task stands, and what follows when one ends.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use gridmoot_api::explain::Standing;
use gridmoot_api::job::JobState;
use gridmoot_api::name::SiteName;
use gridmoot_api::tally::Tally;
use gridmoot_api::workflow::Graph;
use gridmoot_api::{Seconds, Time};
use rustc_hash::FxHashMap;

use super::caches::Caches;
use super::outlook::{self, Outlook};
use super::policy::{self, Fit, Policy};
use super::{NewTask, NewWorkflow};
use crate::Job;
use crate::meta::Progress;
use crate::prediction::Label;

/// The pause before the first retry. It doubles with each, up to the longest.
const FIRST_BACK_OFF_S: Seconds = 2;
const LONGEST_BACK_OFF_S: Seconds = 300;
/// Levels are worked out afresh, from what has been learnt since, about this often in a workflow's life.
const RELEVELLINGS: usize = 16;

pub struct Run {
    pub policy: &'static dyn Policy,
    pub submitted: Time,
    pub graph: Graph,
    pub tasks: Vec<Task>,
    pub caches: Caches,
    pub tally: Tally,
    pub cancel_requested: bool,
    /// The tasks in [`Stage::Held`], first to go on top. A task that has left that stage may linger here.
    pub held: BinaryHeap<Precedence>,
    /// The tasks that the core has.
    pub active: BTreeSet<usize>,
    /// How many of those [can still be steered](Stage::is_unbound).
    pub unbound: usize,
    /// Tasks in [`Stage::BackingOff`], by when that ends.
    pub backing_off: BTreeSet<(Time, usize)>,
    /// The sites that plans have counted on since they last started a task, and since when.
    pub awaited: FxHashMap<SiteName, Time>,
    /// When a task last changed its stage.
    pub stirred: Time,
    /// When it was last planned, and when it next will be.
    pub planned: Time,
    pub wake: Option<Time>,
    arrivals: u64,
    ends_until_relevelling: usize,
}

/// The level in milliseconds, the order of arrival, and the task.
pub type Precedence = (u64, Reverse<u64>, usize);

pub struct Task {
    pub name: Box<str>,
    pub job: Job,
    pub kind: Label,
    pub stage: Stage,
    pub weight_s: f64,
    pub level_s: f64,
    /// When its latest attempt was expected to have its shared inputs.
    pub fetched: Time,
    pub attempts: u32,
    pub retries_used: u32,
    pub cancel_requested: bool,
    /// Where its latest try failed.
    pub failed_at: Option<SiteName>,
    /// That try was lost, through no fault of its command.
    pub was_lost: bool,
    unmet: usize,
    arrival: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Stage {
    Waiting,
    BackingOff,
    /// Ready, but not yet given to the core.
    Held,
    Pooled,
    /// `at_once` if it was offered for an opening.
    Queued {
        site: SiteName,
        at_once: bool,
    },
    Running {
        site: SiteName,
        since: Time,
    },
    /// An array, whose elements are scheduled as any array's are. The state is the array's.
    Sweeping(JobState),
    Ended(JobState, Time),
}

impl Stage {
    pub fn state(&self) -> JobState {
        match self {
            Self::Waiting => JobState::Waiting,
            Self::BackingOff | Self::Held | Self::Pooled => JobState::Pending,
            Self::Queued { .. } => JobState::Queued,
            Self::Running { .. } => JobState::Running,
            Self::Sweeping(state) | Self::Ended(state, _) => *state,
        }
    }

    /// A task that holds a place in a site's queue still moves to an opening elsewhere.
    pub fn is_unbound(&self) -> bool {
        matches!(self, Self::Pooled | Self::Queued { at_once: false, .. })
    }

    pub fn site(&self) -> Option<&SiteName> {
        if let Self::Queued { site, .. } | Self::Running { site, .. } = self { Some(site) } else { None }
    }

    pub fn is_active(&self) -> bool {
        matches!(self, Self::Pooled | Self::Queued { .. } | Self::Running { .. } | Self::Sweeping(_))
    }
}

impl Task {
    fn new(new: NewTask, unmet: usize) -> Self {
        Self {
            name: new.name.into(),
            kind: outlook::kind(&new.job),
            job: new.job,
            stage: new.ended.map_or(Stage::Waiting, |(state, at)| Stage::Ended(state, at)),
            weight_s: 0.0,
            level_s: 0.0,
            fetched: 0,
            attempts: 0,
            retries_used: 0,
            cancel_requested: false,
            failed_at: new.failed_at,
            was_lost: false,
            unmet,
            arrival: 0,
        }
    }

    pub fn cpus(&self) -> u64 {
        self.job.resources.total_cpus().into()
    }

    /// Until it would end at a site, going by how far it has come.
    pub fn time_left_s(&self, now: Time, fit: &Fit) -> f64 {
        match self.stage {
            Stage::Running { since, .. } => {
                let ran_s = (now - since) as f64;
                // The longer that a task has outlived its prediction, the longer it is likely to go on.
                ((self.fetched - since).max(0) as f64 + fit.time_s() - ran_s).max(ran_s / 8.0)
            }
            Stage::Queued { at_once: true, .. } => (self.fetched - now).max(0) as f64 + fit.time_s(),
            _ => fit.wait_s + fit.time_s(),
        }
    }

    pub fn progress(&self) -> Progress {
        Progress { attempts: self.attempts, retries_used: self.retries_used, ..Progress::default() }
    }
}

impl Run {
    pub fn new(new: NewWorkflow, caches: Caches) -> Self {
        let succeeded = |task: usize| matches!(new.tasks[task].ended, Some((JobState::Succeeded, _)));
        let unmet = |task| new.graph.parents(task).iter().filter(|&&parent| !succeeded(parent)).count();
        let unmet: Vec<usize> = (0..new.tasks.len()).map(unmet).collect();
        let tasks: Vec<Task> = new.tasks.into_iter().zip(unmet).map(|(task, unmet)| Task::new(task, unmet)).collect();
        let tally = tasks.iter().map(|task| task.stage.state()).collect();
        Self {
            policy: policy::named(new.policy),
            submitted: new.submitted,
            graph: new.graph,
            tasks,
            caches,
            tally,
            cancel_requested: new.cancel_requested,
            held: BinaryHeap::new(),
            active: BTreeSet::new(),
            backing_off: BTreeSet::new(),
            unbound: 0,
            awaited: FxHashMap::default(),
            stirred: new.submitted,
            planned: Time::MIN,
            wake: None,
            arrivals: 0,
            ends_until_relevelling: 0,
        }
    }

    pub fn enter(&mut self, task: usize, stage: Stage) {
        self.tally.shift(self.tasks[task].stage.state(), stage.state());
        self.unbound += usize::from(stage.is_unbound());
        self.unbound -= usize::from(self.tasks[task].stage.is_unbound());
        if stage.is_active() {
            self.active.insert(task);
        } else {
            self.active.remove(&task);
        }
        if self.unbound == 0 {
            self.awaited.clear();
        } else if let Stage::Running { site, .. } = &stage {
            self.awaited.remove(site);
        }
        if stage == Stage::Held {
            self.arrivals += 1;
            self.tasks[task].arrival = self.arrivals;
            self.held.push(self.precedence(task));
        }
        self.tasks[task].stage = stage;
    }

    pub fn precedence(&self, task: usize) -> Precedence {
        ((self.tasks[task].level_s * 1e3) as u64, Reverse(self.tasks[task].arrival), task)
    }

    /// Whether the task waits though all of its parents have succeeded.
    pub fn is_unblocked(&self, task: usize) -> bool {
        self.tasks[task].unmet == 0 && self.tasks[task].stage == Stage::Waiting
    }

    /// Why a task is not in the pool.
    pub fn standing(&self, task: usize) -> Standing {
        let mut parents = self.graph.parents(task).iter().map(|&parent| &self.tasks[parent]);
        match parents.find(|parent| parent.stage.state() != JobState::Succeeded) {
            Some(parent) => Standing::Waiting { task: parent.name.to_string() },
            None if self.tasks[task].stage == Stage::BackingOff => Standing::BackingOff,
            None => Standing::BehindOtherTasks,
        }
    }

    pub fn back_off(&mut self, now: Time, task: usize) {
        let doublings = self.tasks[task].retries_used.saturating_sub(1).min(16);
        self.backing_off.insert((now + (FIRST_BACK_OFF_S << doublings).min(LONGEST_BACK_OFF_S), task));
        self.enter(task, Stage::BackingOff);
    }

    pub fn end_back_offs(&mut self, now: Time) {
        while let Some(&(_, task)) = self.backing_off.first().filter(|&&(until, _)| until <= now) {
            self.backing_off.pop_first();
            if self.tasks[task].stage == Stage::BackingOff {
                self.enter(task, Stage::Held);
            }
        }
    }

    /// Records a success, and returns the tasks that waited only for it.
    pub fn succeed(&mut self, now: Time, task: usize) -> Vec<usize> {
        self.enter(task, Stage::Ended(JobState::Succeeded, now));
        self.ends_until_relevelling = self.ends_until_relevelling.saturating_sub(1);
        self.graph.children(task).iter().for_each(|&child| self.tasks[child].unmet -= 1);
        self.graph.children(task).iter().copied().filter(|&child| self.is_unblocked(child)).collect()
    }

    /// Records any other end, cancels the descendants that still wait, and returns them.
    pub fn fail(&mut self, now: Time, task: usize, state: JobState) -> Vec<usize> {
        self.enter(task, Stage::Ended(state, now));
        let (mut doomed, mut reached) = (Vec::new(), self.graph.children(task).to_vec());
        while let Some(task) = reached.pop() {
            if self.tasks[task].stage == Stage::Waiting {
                self.enter(task, Stage::Ended(JobState::Cancelled, now));
                doomed.push(task);
                reached.extend(self.graph.children(task));
            }
        }
        doomed
    }

    pub fn relevel_if_due(&mut self, outlook: &mut Outlook) {
        if self.ends_until_relevelling > 0 {
            return;
        }
        self.ends_until_relevelling = self.tasks.len().div_ceil(RELEVELLINGS);
        for &position in self.graph.order().iter().rev() {
            let below =
                self.graph.children(position).iter().map(|&child| self.tasks[child].level_s).fold(0.0, f64::max);
            if !self.tasks[position].stage.state().is_final() {
                let (fits, task) = (outlook.fits(self, position), &mut self.tasks[position]);
                // With no site to ask, every task counts for one second, and levels still follow the graph.
                task.weight_s = if fits.is_empty() { 1.0 } else { self.policy.weight(&fits) };
                task.level_s = task.weight_s + below;
            }
        }
        self.held = std::mem::take(&mut self.held).into_iter().map(|(.., task)| self.precedence(task)).collect();
    }
}
