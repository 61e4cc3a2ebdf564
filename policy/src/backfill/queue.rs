//! The batch queue as its callers see it: tell it what happened, then ask it for a pass.

use gridmoot_api::{Seconds, Time};

use super::cluster::Cluster;
use super::tree::Size;
use super::waiting::{Entry, Waiting};
use super::{Backfill, Backfilling, Key, Request, Round};
use crate::timeline::{Amount, FOREVER, Span, Timeline};

/// A forecast places this many waiting jobs one by one, and the rest as one block of work.
const FORECAST_DEPTH: usize = 128;

/// The waiting and running jobs of one cluster, under one backfilling policy.
pub struct Queue<K> {
    policy: Box<dyn Backfill<K>>,
    waiting: Waiting<K>,
    cluster: Cluster<K>,
}

impl<K: Key> Queue<K> {
    pub fn new(policy: Backfilling, capacity: Amount) -> Self {
        Self { policy: policy.build(), waiting: Waiting::new(), cluster: Cluster::new(capacity) }
    }

    /// Adds a waiting job, in place of any other with this key.
    pub fn submit(&mut self, key: K, request: Request) {
        self.remove(&key);
        let size = self.size_of(&request);
        let place = self.waiting.insert(Entry { key, request, size, rank: self.policy.rank(&request) });
        self.policy.arrived(&mut self.waiting, place, &request);
    }

    /// Records a job that runs since `start` without a pass having started it. It stops waiting, if it was.
    pub fn started(&mut self, key: K, request: Request, start: Time) {
        self.remove(&key);
        let size = self.size_of(&request);
        // Another machine's clock may be ahead, yet the job holds its share already.
        self.cluster.timeline.advance(start);
        self.cluster.was_disturbed = true;
        self.cluster.start(key, request, Span::lasting(start, size.duration, size.need));
    }

    /// Forgets a job that finished, was cancelled or moved away, whether it was waiting or running.
    pub fn remove(&mut self, key: &K) -> Option<Request> {
        match self.cluster.finish(key) {
            Some(job) => {
                self.policy.ended(&job.request, job.span.start);
                Some(job.request)
            }
            None => self.waiting.remove(self.waiting.place_of(key)?).map(|entry| entry.request),
        }
    }

    /// Forgets a job that another scheduler is to run, so that nothing is learnt from its leaving.
    pub fn hand_over(&mut self, key: &K) {
        if self.cluster.finish(key).is_none() {
            self.remove(key);
        }
    }

    /// Takes in the run of a job that was handed over, and has ended at `now`.
    pub fn learn(&mut self, request: &Request, run: Seconds, now: Time) {
        self.policy.learn(&mut self.waiting, request, run, now);
    }

    /// Nodes came or went. Running jobs are left alone.
    pub fn set_capacity(&mut self, capacity: Amount) {
        self.cluster.resize(capacity);
    }

    /// Replaces the advance reservations: spans that no job may run into.
    pub fn set_reservations(&mut self, reservations: Vec<Span>) {
        self.cluster.set_reservations(reservations);
    }

    /// The jobs that start now, which count as running from here on. Call it after all of a second's events.
    pub fn pass(&mut self, now: Time) -> Vec<K> {
        let mut started = Vec::new();
        self.pass_with(now, |key, _| {
            started.push(key.clone());
            true
        });
        started
    }

    /// A pass that asks `admit` before each start. It places the job and says true, or says false to leave it waiting.
    pub fn pass_with(&mut self, now: Time, mut admit: impl FnMut(&K, &Request) -> bool) {
        self.cluster.advance(now);
        self.policy.pass(&mut Round::new(&mut self.waiting, &mut self.cluster, &mut admit));
        self.cluster.was_disturbed = false;
    }

    /// When a pass is due even if nothing happens.
    pub fn next_wake(&self) -> Option<Time> {
        let now = self.cluster.timeline.now();
        let ends = self.cluster.reservations.iter().map(|span| span.end).filter(|end| (now + 1..FOREVER).contains(end));
        ends.chain(self.policy.next_wake(now)).min().filter(|_| self.waiting.len() > 0)
    }

    /// The running jobs and every reservation. Its openings are what a newcomer could start in at once.
    pub fn committed(&mut self, now: Time) -> Timeline {
        self.cluster.advance(now);
        let mut admit = |_: &K, _: &Request| false;
        let mut round = Round::new(&mut self.waiting, &mut self.cluster, &mut admit);
        self.policy.protect(&mut round);
        round.cluster.timeline.clone()
    }

    /// The running jobs with the waiting ones placed in queue order. Its earliest fit is a newcomer's expected start.
    pub fn forecast(&mut self, now: Time) -> Timeline {
        self.forecast_with(now, |_, _| {})
    }

    /// A forecast that tells `expect` when each of the foremost waiting jobs should start.
    pub fn forecast_with(&mut self, now: Time, mut expect: impl FnMut(&K, Time)) -> Timeline {
        self.cluster.advance(now);
        let mut timeline = self.cluster.timeline.clone();
        let (mut unplaced, mut placed) = (self.waiting.cpu_seconds(), Vec::new());
        for (_, Entry { key, size, .. }) in self.waiting.after(None).take(FORECAST_DEPTH) {
            unplaced -= i128::from(size.need.cpus) * i128::from(size.duration);
            if let Some(start) = timeline.earliest_fit(size.need, size.duration) {
                let span = Span::lasting(start, size.duration, size.need);
                timeline.add(span);
                placed.push(span);
                expect(key, start);
            }
        }
        let Some(last_start) = placed.iter().map(|span| span.start).max().filter(|_| unplaced > 0) else {
            return timeline;
        };
        // The block takes every CPU, so it stands also for what it covers of the placed jobs.
        let covered = |span: &Span| i128::from(span.amount.cpus) * i128::from((span.end - last_start).max(0));
        unplaced += placed.iter().map(covered).sum::<i128>();
        let cpus = self.cluster.capacity.cpus.max(1);
        let backlog = Seconds::try_from(unplaced / i128::from(cpus)).unwrap_or(Seconds::MAX);
        timeline.add(Span::lasting(last_start, backlog, Amount::cpus(cpus)));
        timeline
    }

    /// When a job submitted now should start; `None` if the cluster is too small for it.
    pub fn expected_start(&mut self, now: Time, need: Amount, walltime: Seconds) -> Option<Time> {
        let committed = self.committed(now);
        if committed.fits_now(need, walltime) {
            return Some(committed.now());
        }
        self.forecast(now).earliest_fit(need, walltime).max(committed.earliest_fit(need, walltime))
    }

    pub fn capacity(&self) -> Amount {
        self.cluster.capacity
    }

    /// What the running jobs hold.
    pub fn used(&self) -> Amount {
        self.cluster.used
    }

    pub fn waiting_cpus(&self) -> i64 {
        self.waiting.cpus()
    }

    pub fn waiting_count(&self) -> usize {
        self.waiting.len()
    }

    pub fn is_waiting(&self, key: &K) -> bool {
        self.waiting.place_of(key).is_some()
    }

    /// In queue order.
    pub fn waiting(&self) -> impl Iterator<Item = (&K, &Request)> {
        self.waiting.after(None).map(|(_, entry)| (&entry.key, &entry.request))
    }

    /// Each with the span from its start to its expected end, in no particular order.
    pub fn running(&self) -> impl Iterator<Item = (&K, &Request, Span)> {
        self.cluster.running.iter().map(|(key, job)| (key, &job.request, job.span))
    }

    fn size_of(&self, request: &Request) -> Size {
        Size { need: request.need, duration: self.policy.duration(request).max(1), walltime: request.walltime }
    }
}
