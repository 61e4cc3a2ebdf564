//! A cluster's CPUs over time, worked out from a snapshot of its work.

use std::cell::OnceCell;

use gridmoot_api::summary::{Cluster, NodeClass, Running};
use gridmoot_api::{Seconds, Time};

use crate::timeline::{Amount, FOREVER, Span, Timeline};

/// A forecast places this many queued jobs one by one, and the rest as one block of work.
const FORECAST_DEPTH: usize = 24;

/// What is promised to running and queued jobs. It holds for the second in which it was made.
#[derive(Clone, Debug)]
pub struct Plan {
    /// Running jobs, jobs about to start, and reservations: whatever a newcomer must not delay.
    pub committed: Timeline,
    /// What `committed` holds besides running jobs.
    pub promises: Vec<Span>,
    /// CPUs of the nodes that are up.
    pub cpus: i64,
    pub running_jobs: usize,
    /// Some queued job has a reservation.
    pub blocked: bool,
    /// The CPUs and walltime of each queued job that has no promise.
    backlog: Vec<(i64, Seconds)>,
    forecast: OnceCell<Timeline>,
}

impl Plan {
    pub fn new(now: Time, cluster: &Cluster) -> Self {
        Self::around(Self::occupancy(now, cluster), cluster)
    }

    /// The cluster's running jobs, as debts on a timeline with no CPUs.
    pub fn occupancy(now: Time, cluster: &Cluster) -> Timeline {
        let mut timeline = Timeline::new(now, Amount::ZERO);
        cluster.running.iter().for_each(|job| timeline.add(Self::span(job)));
        timeline
    }

    /// What a running job takes of an `occupancy`.
    pub fn span(job: &Running) -> Span {
        Span { start: Time::MIN, end: job.ends_by, amount: Amount::cpus(job.cpus.into()) }
    }

    /// The plan for a cluster whose `occupancy` is at hand.
    pub fn around(mut committed: Timeline, cluster: &Cluster) -> Self {
        let now = committed.now();
        let up = |class: &NodeClass| {
            let nodes: i64 = class.nodes.iter().filter(|nodes| nodes.up).map(|nodes| i64::from(nodes.count)).sum();
            nodes.saturating_mul(class.hardware.size.cpus.into())
        };
        let cpus = cluster.classes.iter().map(up).fold(0, i64::saturating_add).min(u32::MAX.into());
        // A job that is past its walltime holds its CPUs until it is seen to end.
        let overrun = cluster.running.iter().map(|job| i64::from(job.cpus)).sum::<i64>() + committed.free_now().cpus;
        committed.add(Span::lasting(now, 1, Amount::cpus(overrun)));
        committed.remove(Span { start: now, end: FOREVER, amount: Amount::cpus(cpus) });
        let mut plan = Self {
            committed,
            promises: Vec::new(),
            cpus,
            running_jobs: cluster.running.len(),
            blocked: false,
            backlog: Vec::new(),
            forecast: OnceCell::new(),
        };

        for held in &cluster.reservations {
            plan.promise(Span { start: held.start, end: held.end, amount: Amount::cpus(held.cpus.into()) });
        }
        for job in &cluster.queued {
            if let Some(start) = job.expected_start {
                plan.blocked |= start > now;
                plan.promise(Span::lasting(start.max(now), job.walltime_s, Amount::cpus(job.cpus.into())));
            }
        }
        for job in cluster.queued.iter().filter(|job| job.expected_start.is_none()) {
            plan.enqueue(job.cpus.into(), job.walltime_s);
        }
        plan
    }

    /// The running jobs, each for at least the rest of this second.
    pub fn running(now: Time, cluster: &Cluster) -> impl Iterator<Item = Span> {
        let spans = cluster.running.iter();
        spans.map(move |job| Span { start: now, end: job.ends_by.max(now + 1), amount: Amount::cpus(job.cpus.into()) })
    }

    /// Adds a job to the end of the queue, as a backfilling scheduler would: it starts if it delays no
    /// reservation, and the first that cannot start gets one.
    pub fn enqueue(&mut self, cpus: i64, walltime: Seconds) {
        let need = Amount::cpus(cpus);
        if cpus > self.cpus {
            return;
        }
        self.forecast.take();
        if self.fits_now(cpus, walltime) {
            self.promise(Span::lasting(self.committed.now(), walltime, need));
        } else if self.blocked {
            self.backlog.push((cpus, walltime));
        } else if let Some(start) = self.committed.earliest_fit(need, walltime) {
            self.blocked = true;
            self.promise(Span::lasting(start, walltime, need));
        }
    }

    pub fn fits_now(&self, cpus: i64, walltime: Seconds) -> bool {
        cpus <= self.committed.free_now().cpus && self.committed.fits_now(Amount::cpus(cpus), walltime)
    }

    /// When a job that joins the queue should start; `None` if too few nodes are up.
    pub fn expected_start(&self, cpus: i64, walltime: Seconds) -> Option<Time> {
        if self.fits_now(cpus, walltime) {
            return Some(self.committed.now());
        }
        self.forecast().earliest_fit(Amount::cpus(cpus), walltime)
    }

    /// `committed` with the rest of the queue placed in order.
    pub fn forecast(&self) -> &Timeline {
        if self.backlog.is_empty() {
            return &self.committed;
        }
        self.forecast.get_or_init(|| {
            let mut timeline = self.committed.clone();
            let (placed, rest) = self.backlog.split_at(self.backlog.len().min(FORECAST_DEPTH));
            let mut last_start = timeline.now();
            for &(cpus, walltime) in placed {
                if let Some(start) = timeline.earliest_fit(Amount::cpus(cpus), walltime) {
                    timeline.add(Span::lasting(start, walltime, Amount::cpus(cpus)));
                    last_start = last_start.max(start);
                }
            }
            let work: f64 = rest.iter().map(|&(cpus, walltime)| cpus as f64 * walltime as f64).sum();
            timeline.add(Span::lasting(last_start, (work / self.cpus as f64) as Seconds, Amount::cpus(self.cpus)));
            timeline
        })
    }

    fn promise(&mut self, span: Span) {
        self.committed.add(span);
        self.promises.push(span);
    }
}
