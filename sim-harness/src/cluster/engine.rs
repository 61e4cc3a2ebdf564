//! The clock: submits a workload to the scheduler, and plays the jobs that it starts.

use std::collections::BTreeMap;

use gridmoot_api::{Seconds, Time};
use gridmoot_policy::cluster::{Decision, Job, Node, Placement, Scheduler};
use gridmoot_policy::prediction::Label;
use gridmoot_policy::timeline::Amount;

use super::Allocation;
use super::workload::{CLASSES, Submission, Workload};

/// A malleable job reports this long after each change of its CPUs.
const REPORT_AFTER: Seconds = 30;
/// Work stops for this long when a running job's CPUs change.
const RESIZE_COST: Seconds = 2;

pub struct Outcome {
    pub mean_turnaround_s: f64,
    pub mean_wait_s: f64,
    pub max_wait_s: f64,
}

/// A running job.
struct Playing {
    classes: Vec<usize>,
    cpus: u32,
    rate: f64,
    /// The work that is left at `since`.
    left: f64,
    since: Time,
    report_at: Option<Time>,
}

impl Playing {
    fn left_at(&self, now: Time) -> f64 {
        self.left - self.rate * (now - self.since).max(0) as f64
    }

    fn end(&self) -> Time {
        self.since + (self.left / self.rate).ceil().max(1.0) as Time
    }
}

pub fn run(workload: &Workload, placement: Placement, allocation: Allocation) -> Outcome {
    let mut scheduler = Scheduler::<usize>::new(placement);
    let mut class_of = Vec::new();
    // Kinds alternate in the list of nodes, so that taking the first free one favours none.
    for round in 0..CLASSES[0].nodes {
        for (index, class) in CLASSES.iter().enumerate().rev().filter(|(_, class)| round < class.nodes) {
            scheduler.add_node(Node::new(Label(index as u64), class.speed, Amount::cpus(class.cpus.into())));
            class_of.push(index);
        }
    }
    let mut playing: BTreeMap<usize, Playing> = BTreeMap::new();
    let mut arrivals = workload.jobs.iter().enumerate().peekable();
    let (mut turnaround, mut wait, mut max_wait) = (0, 0, 0);
    loop {
        let events = playing.values().flat_map(|job| job.report_at.into_iter().chain([job.end()]));
        let Some(now) = events.chain(arrivals.peek().map(|(_, job)| job.at)).min() else { break };
        playing.retain(|key, state| {
            let job = &workload.jobs[*key];
            if state.end() <= now {
                turnaround += now - job.at;
                scheduler.finish(key, now);
            } else if state.report_at.take_if(|at| *at <= now).is_some() {
                let efficiency = workload.apps[job.app].efficiency(state.cpus * job.nodes);
                scheduler.report(key, now, 1.0 - state.left_at(now) / job.work, Some(efficiency));
            }
            state.end() > now
        });
        while let Some((key, job)) = arrivals.next_if(|(_, job)| job.at <= now) {
            scheduler.submit(key, request(job, workload, allocation));
        }
        for decision in scheduler.pass(now) {
            let (key, cpus, since) = match decision {
                Decision::Resize { key, cpus } => (key, cpus, now + RESIZE_COST),
                Decision::Start { key, nodes, cpus } => {
                    let Submission { at, work: left, .. } = workload.jobs[key];
                    (wait, max_wait) = (wait + now - at, max_wait.max(now - at));
                    let classes = nodes.iter().map(|&node| class_of[node]).collect();
                    playing.insert(key, Playing { classes, cpus, rate: 0.0, left, since: now, report_at: None });
                    (key, cpus, now)
                }
            };
            let (job, Some(state)) = (&workload.jobs[key], playing.get_mut(&key)) else { continue };
            (state.left, state.since, state.cpus) = (state.left_at(now), since, cpus);
            let rates = state.classes.iter().map(|&class| workload.apps[job.app].rate(class, cpus * job.nodes));
            state.rate = rates.fold(f64::INFINITY, f64::min);
            state.report_at = (allocation == Allocation::Dynamic && job.cpus > 1).then_some(now + REPORT_AFTER);
        }
    }
    let mean = |sum: Seconds| sum as f64 / workload.jobs.len() as f64;
    Outcome { mean_turnaround_s: mean(turnaround), mean_wait_s: mean(wait), max_wait_s: max_wait as f64 }
}

fn request(job: &Submission, workload: &Workload, allocation: Allocation) -> Job {
    let rigid = Job::rigid(Label(job.app as u64), job.nodes, job.cpus, job.at, job.walltime);
    match allocation {
        Allocation::Rigid => rigid,
        Allocation::Dynamic => {
            // Its owner asks for time enough to finish on the fewest CPUs.
            let rate = |cpus| workload.apps[job.app].rate(0, cpus * job.nodes);
            let walltime = (job.walltime as f64 * rate(job.cpus) / rate(1)) as Seconds;
            Job { each: Amount::cpus(1), walltime, predicted: walltime, ..rigid }
        }
    }
}
