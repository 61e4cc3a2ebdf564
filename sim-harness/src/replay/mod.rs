//! One trace on one cluster, in virtual time, under the production queue and predictor.

#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use gridmoot_api::{Seconds, Time};
use gridmoot_policy::backfill::{Backfilling, Queue, Request};
use gridmoot_policy::prediction::{self, Label, Prediction, Predictor, Query};
use gridmoot_policy::timeline::Amount;
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::metrics::{Outcome, mean};
use crate::trace::TraceJob;

/// A cluster and its policies.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Replay {
    pub cpus: u32,
    pub policy: Backfilling,
    pub predictor: Prediction,
}

/// What was predicted and decided for a job.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Decision {
    pub start: Time,
    /// Its run time, as predicted when it was submitted.
    pub predicted: Seconds,
}

/// The jobs of a replay, each with its decision.
pub struct Schedule<'a> {
    jobs: &'a [TraceJob],
    decisions: Vec<Decision>,
}

impl Replay {
    /// Runs `jobs`, which are in order of submission and no wider than the cluster, to the end of the last.
    pub fn run<'a>(&self, jobs: &'a [TraceJob]) -> Schedule<'a> {
        self.run_with(jobs, &mut *self.predictor.build())
    }

    /// As `run`, with this predictor in place of the named one.
    pub fn run_with<'a>(&self, jobs: &'a [TraceJob], predictor: &mut dyn Predictor) -> Schedule<'a> {
        let mut queue = Queue::new(self.policy, Amount::cpus(self.cpus.into()));
        let mut open = FxHashMap::default();
        let mut decisions = vec![Decision::default(); jobs.len()];
        let mut arrivals = jobs.iter().enumerate().peekable();
        let mut ends = BinaryHeap::<Reverse<(Time, usize)>>::new();
        loop {
            let next_arrival = arrivals.peek().map(|(_, job)| job.submit);
            let next_end = ends.peek().map(|Reverse((end, _))| *end);
            let Some(now) = [next_arrival, next_end, queue.next_wake()].into_iter().flatten().min() else { break };
            while let Some(&Reverse((end, index))) = ends.peek()
                && end == now
            {
                ends.pop();
                queue.remove(&index);
                let arrival = open.remove(&index);
                predictor.learn(&Query { arrival, ..query(now, jobs, index) }, jobs[index].run as f64);
            }
            while let Some((index, job)) = arrivals.next_if(|(_, job)| job.submit == now) {
                let query = query(now, jobs, index);
                let predicted = predictor.predict(&query).likely;
                open.extend(predictor.submitted(&query).map(|arrival| (index, arrival)));
                decisions[index].predicted = predicted;
                let (need, owner) = (Amount::cpus(job.cpus.into()), Some(query.user));
                queue.submit(index, Request { need, submitted: now, walltime: job.walltime, predicted, owner });
            }
            queue.pass_with(now, |&index, _| {
                decisions[index].start = now;
                predictor.started(&Query { arrival: open.get(&index).copied(), ..query(now, jobs, index) });
                ends.push(Reverse((now + jobs[index].run, index)));
                true
            });
        }
        Schedule { jobs, decisions }
    }
}

impl Schedule<'_> {
    pub fn iter(&self) -> impl Iterator<Item = (&TraceJob, Decision)> {
        self.jobs.iter().zip(self.decisions.iter().copied())
    }

    pub fn outcomes(&self) -> impl Iterator<Item = Outcome> {
        self.iter().map(|(job, Decision { start, .. })| Outcome {
            submit: job.submit,
            start,
            run: job.run,
            cpus: job.cpus,
        })
    }

    pub fn prediction_accuracy(&self) -> f64 {
        mean(self.iter().map(|(job, decision)| prediction::accuracy(decision.predicted, job.run)))
    }
}

/// All that a predictor may know of a job: not its run time.
fn query(now: Time, jobs: &[TraceJob], index: usize) -> Query<'static> {
    let job = &jobs[index];
    let app = (job.app > 0).then_some(Label(job.app.into()));
    Query { job: index as u64, now, app, ..Query::new(Label(job.user.into()), job.submit, job.walltime, job.cpus) }
}
