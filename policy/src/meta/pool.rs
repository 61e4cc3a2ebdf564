//! The jobs that wait for a site, filed in buckets of like jobs. A pass looks only at the first job of each bucket.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use gridmoot_api::Time;
use gridmoot_api::id::{FederationId, JobId};
use gridmoot_api::name::SiteName;
use gridmoot_api::spec::{Requirements, Resources};
use rustc_hash::FxHashMap;

use super::entry::{Entry, Setbacks, rank};
use crate::selection::Expected;
use crate::{Job, Placing};

#[derive(Default)]
pub struct Pool {
    /// Indexed by bucket, and kept apart from `buckets` so that a sweep over them stays in the cache.
    pub heads: Vec<Option<Head>>,
    buckets: Vec<Option<Bucket>>,
    places: FxHashMap<Arc<Kind>, usize>,
    vacant: BTreeSet<usize>,
    /// When each head is weighed again.
    deadlines: BTreeSet<(Time, usize)>,
    /// Buckets whose head has changed, or has yet to be weighed against every site.
    fresh: Vec<usize>,
}

/// The first job of a bucket.
#[derive(Clone, Copy)]
pub struct Head {
    pub job: JobId,
    pub user: usize,
    pub cpus: u32,
    pub submitted: Time,
    pub expected: Expected,
    pub due: Time,
    /// When it is weighed again, at the latest.
    pub review: Option<Time>,
}

struct Bucket {
    kind: Arc<Kind>,
    jobs: BTreeSet<Turn>,
    fresh: bool,
    /// No site could run its head when that was last checked.
    doomed: bool,
}

/// What the jobs of a bucket have in common: all that decides where they may go.
#[derive(PartialEq, Eq, Hash)]
struct Kind {
    user: usize,
    /// With walltime, memory and disk rounded, so that no submitter can make a bucket for each job.
    resources: Resources,
    requires: Option<Arc<Requirements>>,
    preferred: (Vec<SiteName>, Placing),
    route: Option<Arc<[FederationId]>>,
    setbacks: Option<Box<Setbacks>>,
}

/// Priority, then a workflow's rank, then age.
type Turn = (Reverse<i32>, Reverse<i64>, Time, JobId);

impl Pool {
    /// Files the job and returns its bucket.
    pub fn insert(&mut self, entry: &Entry) -> usize {
        let kind = kind(entry);
        let place = self.places.get(&kind).copied().unwrap_or_else(|| self.open(Arc::new(kind)));
        if let Some(bucket) = &mut self.buckets[place] {
            let turn = turn(&entry.job);
            let is_first = bucket.jobs.first().is_none_or(|first| turn < *first);
            bucket.jobs.insert(turn);
            if is_first {
                self.refresh(place);
            }
        }
        place
    }

    pub fn remove(&mut self, place: usize, entry: &Entry) {
        let Some(bucket) = &mut self.buckets[place] else { return };
        let was_first = bucket.jobs.first().is_some_and(|first| first.3 == entry.job.id);
        bucket.jobs.remove(&turn(&entry.job));
        if bucket.jobs.is_empty() {
            self.places.remove(&bucket.kind);
            self.set_head(place, None);
            self.buckets[place] = None;
            self.vacant.insert(place);
            while self.vacant.last().is_some_and(|last| last + 1 == self.buckets.len()) {
                self.vacant.pop_last();
                self.buckets.pop();
                self.heads.pop();
            }
        } else if was_first {
            self.set_head(place, None);
            self.refresh(place);
        }
    }

    /// Has the bucket's head weighed afresh in the next pass.
    pub fn refresh(&mut self, place: usize) {
        if let Some(bucket) = self.bucket(place).filter(|bucket| !bucket.fresh) {
            bucket.fresh = true;
            self.fresh.push(place);
        }
    }

    pub fn refresh_user(&mut self, user: usize) {
        for place in 0..self.heads.len() {
            if self.heads[place].is_some_and(|head| head.user == user) {
                self.refresh(place);
            }
        }
    }

    /// A bucket that is fresh or has fallen due, with its first job. The caller then sets its head.
    pub fn pop_fresh(&mut self, now: Time) -> Option<(usize, JobId)> {
        while let Some(&(_, place)) = self.deadlines.first().filter(|(due, _)| *due <= now) {
            self.deadlines.pop_first();
            self.refresh(place);
        }
        while let Some(place) = self.fresh.pop() {
            if let Some(bucket) = self.bucket(place).filter(|bucket| bucket.fresh) {
                bucket.fresh = false;
                return Some((place, bucket.jobs.first()?.3));
            }
        }
        None
    }

    /// Records what was worked out for the first job.
    pub fn weigh(&mut self, place: usize, head: Head) {
        self.set_head(place, Some(head));
        self.deadlines.extend(head.review.map(|review| (review, place)));
    }

    pub fn next_deadline(&self) -> Option<Time> {
        self.deadlines.first().map(|(due, _)| *due)
    }

    pub fn first(&self, place: usize) -> Option<JobId> {
        Some(self.buckets.get(place)?.as_ref()?.jobs.first()?.3)
    }

    /// Roughly the CPU-seconds that the user's jobs ahead of this one will take.
    pub fn work_ahead(&self, user: usize, job: &Job) -> f64 {
        let buckets = self.heads.iter().zip(&self.buckets).filter_map(|(head, bucket)| head.zip(bucket.as_ref()));
        let own = buckets.filter(|(head, _)| head.user == user);
        own.map(|(head, it)| {
            it.jobs.range(..turn(job)).count() as f64 * f64::from(head.cpus) * head.expected.run as f64
        })
        .sum()
    }

    /// Records whether no site can run the bucket's head, and returns whether that was so last time too.
    pub fn doom(&mut self, place: usize, doomed: bool) -> bool {
        self.bucket(place).is_some_and(|bucket| std::mem::replace(&mut bucket.doomed, doomed))
    }

    fn bucket(&mut self, place: usize) -> Option<&mut Bucket> {
        self.buckets.get_mut(place)?.as_mut()
    }

    fn set_head(&mut self, place: usize, head: Option<Head>) {
        if let Some(review) = std::mem::replace(&mut self.heads[place], head).and_then(|old| old.review) {
            self.deadlines.remove(&(review, place));
        }
    }

    fn open(&mut self, kind: Arc<Kind>) -> usize {
        let place = self.vacant.pop_first().unwrap_or_else(|| {
            self.buckets.push(None);
            self.heads.push(None);
            self.buckets.len() - 1
        });
        self.places.insert(kind.clone(), place);
        self.buckets[place] = Some(Bucket { kind, jobs: BTreeSet::new(), fresh: false, doomed: false });
        place
    }
}

fn kind(Entry { job, user, setbacks, .. }: &Entry) -> Kind {
    let resources = Resources {
        walltime_s: rounded(job.resources.walltime_s.into()) as u32,
        memory_mb: rounded(job.resources.memory_mb),
        disk_mb: rounded(job.resources.disk_mb),
        ..job.resources
    };
    Kind {
        user: *user,
        resources,
        requires: job.requires.clone(),
        preferred: job.steer.as_ref().map(|steer| (steer.sites.clone(), steer.placing.clone())).unwrap_or_default(),
        route: job.route.clone(),
        setbacks: setbacks.clone(),
    }
}

/// Keeps the three highest bits: at most a fifth is lost.
fn rounded(amount: u64) -> u64 {
    let dropped = amount.checked_ilog2().unwrap_or(0).saturating_sub(2);
    amount >> dropped << dropped
}

fn turn(job: &Job) -> Turn {
    (Reverse(job.priority), Reverse(rank(job)), job.submitted, job.id)
}
