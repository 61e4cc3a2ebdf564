//! The jobs that wait for a site, filed in buckets of like jobs. A pass looks only at the first job of each bucket.

use std::cmp::Reverse;
use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use gridmoot_api::id::{FederationId, JobId};
use gridmoot_api::name::SiteName;
use gridmoot_api::spec::{Requirements, Resources};
use gridmoot_api::{Seconds, Time};
use rustc_hash::FxHashMap;

use super::entry::{Entry, Setbacks, rank};
use super::lineup::Lineup;
use crate::{Job, Placing};

#[derive(Default)]
pub struct Pool {
    /// Indexed by bucket, and kept apart from `buckets` so that a sweep over them stays in the cache.
    pub heads: Vec<Option<Head>>,
    pub lineup: Lineup,
    buckets: Vec<Option<Bucket>>,
    places: FxHashMap<Arc<Kind>, usize>,
    /// Each bucket, after its user.
    by_user: BTreeSet<(usize, usize)>,
    vacant: BTreeSet<usize>,
    /// When each head is weighed again.
    deadlines: BTreeSet<(Time, usize)>,
    /// Buckets whose head has changed. The latest goes first, so that a backlog does not hold up a newcomer.
    fresh: Vec<usize>,
    /// Buckets whose head is to be predicted afresh when there is time.
    stale: VecDeque<usize>,
}

/// The first job of a bucket.
#[derive(Clone, Copy)]
pub struct Head {
    pub job: JobId,
    pub submitted: Time,
    /// Its predicted CPU-seconds.
    area: f64,
    /// When it is weighed again, at the latest.
    review: Option<Time>,
}

struct Bucket {
    kind: Arc<Kind>,
    jobs: BTreeSet<Turn>,
    fresh: bool,
    stale: bool,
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
            self.by_user.remove(&(entry.user, place));
            self.set_head(place, None);
            self.buckets[place] = None;
            self.vacant.insert(place);
            while self.vacant.last().is_some_and(|last| last + 1 == self.buckets.len()) {
                self.vacant.pop_last();
                self.buckets.pop();
                self.heads.pop();
            }
        } else if was_first || self.heads[place].is_some_and(|head| head.job == entry.job.id) {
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

    /// Has all the user's heads weighed afresh, and returns how many there are.
    pub fn refresh_user(&mut self, user: usize) -> usize {
        let mut count = 0;
        for &(_, place) in self.by_user.range((user, 0)..(user + 1, 0)) {
            if let Some(bucket) = self.buckets[place].as_mut().filter(|bucket| !bucket.stale) {
                bucket.stale = true;
                self.stale.push_back(place);
            }
            count += 1;
        }
        count
    }

    pub fn has_fresh(&self, now: Time) -> bool {
        !self.fresh.is_empty() || !self.stale.is_empty() || self.next_deadline().is_some_and(|due| due <= now)
    }

    /// A bucket that is fresh or has fallen due, with its first job. The caller then sets its head.
    pub fn pop_fresh(&mut self, now: Time) -> Option<(usize, JobId)> {
        loop {
            let is_due = self.next_deadline().is_some_and(|due| due <= now) && self.fresh.is_empty();
            let place = if is_due {
                self.deadlines.pop_first()?.1
            } else {
                self.fresh.pop().or_else(|| self.stale.pop_front())?
            };
            if let Some(bucket) = self.bucket(place).filter(|bucket| is_due || bucket.fresh || bucket.stale) {
                (bucket.fresh, bucket.stale) = (false, false);
                return Some((place, bucket.jobs.first()?.3));
            }
        }
    }

    /// Records the first job, its predicted run, and when it is to be weighed again at the latest.
    pub fn weigh(&mut self, place: usize, Entry { job, .. }: &Entry, run: Seconds, review: Option<Time>) {
        let area = f64::from(job.resources.total_cpus()) * run as f64;
        self.set_head(place, Some(Head { job: job.id, submitted: job.submitted, area, review }));
        self.deadlines.extend(review.map(|review| (review, place)));
    }

    pub fn next_deadline(&self) -> Option<Time> {
        self.deadlines.first().map(|(due, _)| *due)
    }

    pub fn first(&self, place: usize) -> Option<JobId> {
        Some(self.buckets.get(place)?.as_ref()?.jobs.first()?.3)
    }

    /// Roughly the CPU-seconds that the user's jobs ahead of this one will take.
    pub fn work_ahead(&self, user: usize, job: &Job) -> f64 {
        let own = self.by_user.range((user, 0)..(user + 1, 0));
        let own = own.filter_map(|&(_, place)| self.heads[place].zip(self.buckets[place].as_ref()));
        own.map(|(head, bucket)| bucket.jobs.range(..turn(job)).count() as f64 * head.area).sum()
    }

    /// Records whether no site can run the bucket's head, and returns whether that was so last time too.
    pub fn doom(&mut self, place: usize, doomed: bool) -> bool {
        self.bucket(place).is_some_and(|bucket| std::mem::replace(&mut bucket.doomed, doomed))
    }

    fn bucket(&mut self, place: usize) -> Option<&mut Bucket> {
        self.buckets.get_mut(place)?.as_mut()
    }

    fn set_head(&mut self, place: usize, head: Option<Head>) {
        let Some(old) = std::mem::replace(&mut self.heads[place], head) else { return };
        self.lineup.remove(old.job);
        if let Some(review) = old.review {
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
        self.by_user.insert((kind.user, place));
        self.buckets[place] = Some(Bucket { kind, jobs: BTreeSet::new(), fresh: false, stale: false, doomed: false });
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
