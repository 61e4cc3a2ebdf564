//! What the core learns from attempts: run times, usage, and which sites to blame.
//!
//! Losses and faults count against a site. A fast failure may be the job's own, so it only keeps that user's jobs
//! away from that site; the site is blamed once two users fail fast there and succeed elsewhere.

use gridmoot_api::ending::{Ending, Usage};
use gridmoot_api::explain::Placement;
use gridmoot_api::id::JobId;
use gridmoot_api::name::SiteName;
use gridmoot_api::{Seconds, Time};

use super::candidates::Seeker;
use super::entry::Attempt;
use super::habits::Habits;
use super::health::Backoff;
use super::site::Site;
use super::{MetaCore, Timer};
use crate::prediction::{Arrival, Label, Query, RunTime, WaitBounds, tells_run_time};
use crate::selection::Expected;
use crate::{Job, fit};

/// A failure within this time of the start may be the site's doing.
pub const FAST_FAILURE_S: Seconds = 30;
/// A run within this time counts towards a site's pace.
const QUICK_RUN_S: f64 = 2.0;
/// The least that a run is charged for, since starting it took something too.
const LEAST_CHARGE_S: f64 = 0.05;
/// A user's waiting jobs are predicted afresh at most this often, once the user has a history, and at most
/// one a second on average.
const REPREDICT_S: Seconds = 10;
/// How contested the CPUs are is judged from this many of the sites that could run a job.
const SAMPLED_SITES: usize = 16;
/// Users who must accuse a site.
const ACCUSERS: usize = 2;

impl MetaCore {
    /// The job's likely run time on a node of speed 1.
    pub fn predicted_run(&self, now: Time, job: &Job) -> Seconds {
        let open = self.jobs.get(&job.id).map(|entry| entry.as_ref().into());
        self.predict(now, open.unwrap_or_else(|| self.stranger(job)))
    }

    /// A job keeps its prediction until another of its owner's ends.
    pub(super) fn predict(&self, now: Time, seeker: Seeker) -> Seconds {
        match seeker.entry.and_then(|entry| Some((self.shares.users[entry.user].runs, entry.predicted?))) {
            Some((runs, (runs_then, predicted))) if runs == runs_then => predicted,
            _ => self.run_time(now, seeker).likely,
        }
    }

    /// A fresh prediction, with its interval.
    pub(super) fn run_time(&self, now: Time, Seeker { job, user, entry, .. }: Seeker) -> RunTime {
        let arrival = entry.and_then(|entry| entry.arrival);
        self.predictor.predict(&Query { arrival, ..query(now, job, self.label(job, user)) })
    }

    pub(super) fn mean_run(&self, now: Time, Seeker { job, user, .. }: Seeker) -> Seconds {
        self.predictor.mean(&query(now, job, self.label(job, user)))
    }

    pub(super) fn update_prediction(&mut self, now: Time, id: JobId) {
        let Some(predicted) = self.jobs.get(&id).map(|entry| self.predict(now, entry.as_ref().into())) else { return };
        if let Some(entry) = self.jobs.get_mut(&id) {
            entry.predicted = Some((self.shares.users[entry.user].runs, predicted));
        }
    }

    pub(super) fn note_arrival(&mut self, now: Time, job: &Job, user: usize) -> Option<Arrival> {
        self.predictor.submitted(&query(now, job, self.shares.users[user].label))
    }

    pub(super) fn note_running(&mut self, id: JobId, at: Time) {
        let Some((entry, open)) = self.jobs.get(&id).and_then(|entry| Some((entry, entry.attempt()?))) else { return };
        let (speed, user) = (speed(&self.sites[open.site], open, &entry.job), self.shares.users[entry.user].label);
        self.predictor.started(&Query { speed, arrival: entry.arrival, ..query(at, &entry.job, user) });
    }

    pub(super) fn expect(&self, now: Time, seeker: Seeker) -> Expected {
        let (job, user, run) = (seeker.job, seeker.user, self.predict(now, seeker));
        if !self.strategy.rebinds() {
            return Expected { run, ..Expected::default() };
        }
        let (mut sites, mut busy, mut local) = (0u16, 0.0, 0.0);
        let (before, after) = self.sites.split_at(job.id.number() as usize % self.sites.len().max(1));
        for site in after.iter().chain(before).filter(|site| self.is_able(site, job)).take(SAMPLED_SITES) {
            let busy_there = site.view.as_ref().map_or(0, |view| view.load.busy_cpus);
            sites = sites.saturating_add(1);
            busy += busy_there as f64;
            local += busy_there.saturating_sub(site.our_cpus) as f64;
        }
        let crowding = user.map_or(0, |user| self.shares.crowding(now, user)) as f64;
        let contested_percent = (100.0 * (local + crowding) / f64::max(busy, 1.0)).min(100.0) as u8;
        let unknown = Habits::default();
        let tolerance =
            user.map_or(&unknown, |user| &self.shares.users[user].habits).tolerance(&job.resources) as Seconds;
        Expected { run, tolerance, typical_run: self.typical_run.get(), sites, contested_percent }
    }

    pub(super) fn recall_run(
        &mut self,
        job: &Job,
        site: &SiteName,
        started: Time,
        ended: Time,
        ending: &Ending,
        usage: Option<Usage>,
    ) {
        let (user, wall_s) = (self.shares.user(job), wall_s(Some(started), ended, usage));
        let run = wall_s as Seconds;
        self.shares.charge(user, ended, wall_s.max(LEAST_CHARGE_S) * f64::from(job.resources.total_cpus()));
        record_wait(&mut self.waits, job, started);
        let mut speed = 1.0;
        if let Some(site) = self.site_places.get(site).map(|&site| &mut self.sites[site]) {
            site.record.note_run(ended, run, matches!(ending, Ending::Lost { .. }));
            site.proven |= *ending == Ending::SUCCESS;
            let able =
                site.view.iter().flat_map(|view| &view.clusters).find(|it| fit::could_run(&it.shape, job).is_ok());
            speed = able.map_or(1.0, |cluster| fit::speed(&cluster.shape, job));
        }
        if tells_run_time(ending) {
            let query = Query { speed, ..query(ended, job, self.shares.users[user].label) };
            let arrival = self.predictor.submitted(&query);
            self.predictor.learn(&Query { arrival, ..query }, wall_s);
            self.shares.users[user].habits.learn(&job.resources, run);
            self.typical_run.learn(ended, run);
        }
    }

    pub(super) fn note_start(&mut self, now: Time, id: JobId, at: Time) {
        let Some((entry, open)) = self.jobs.get(&id).and_then(|entry| Some((entry, entry.attempt()?))) else { return };
        if entry.retries_used == 0 {
            record_wait(&mut self.waits, &entry.job, at);
        }
        if open.placement == Placement::Opening {
            self.sites[open.site].confirm_opening();
        }
        if at - open.promised < self.settings.overdue_s.into() {
            self.sites[open.site].note_lateness(now, 0);
        }
    }

    pub(super) fn note_end(
        &mut self,
        now: Time,
        id: JobId,
        closed: &Attempt,
        at: Time,
        ending: &Ending,
        usage: Option<Usage>,
    ) {
        let Some(entry) = self.jobs.get(&id) else { return };
        let (job, user, site) = (&entry.job, entry.user, &mut self.sites[closed.site]);
        let wall_s = wall_s(closed.started, at, usage);
        self.shares.charge(user, at, wall_s.max(LEAST_CHARGE_S) * f64::from(job.resources.total_cpus()));
        site.record.note_run(at, wall_s as Seconds, matches!(ending, Ending::Lost { .. }));
        let account = &mut self.shares.users[user];
        let query = Query { speed: speed(site, closed, job), arrival: entry.arrival, ..query(at, job, account.label) };
        if tells_run_time(ending) {
            self.predictor.learn(&query, wall_s);
            account.habits.learn(&job.resources, wall_s as Seconds);
            self.typical_run.learn(at, wall_s as Seconds);
            account.runs += 1;
            if account.runs <= 4 || now >= account.predict_at {
                account.predict_at = now + REPREDICT_S.max(self.pool.refresh_user(user) as Seconds);
            }
        } else {
            self.predictor.stopped(&query);
        }
        match *ending {
            Ending::Cancelled => {}
            Ending::Lost { .. } => self.strike(now, closed.site),
            Ending::SUCCESS => {
                if wall_s <= QUICK_RUN_S {
                    site.quick_ends.count(now);
                }
                self.vouch(now, closed.site, user);
            }
            Ending::Walltime => self.vouch(now, closed.site, user),
            _ if wall_s >= FAST_FAILURE_S as f64 => self.vouch(now, closed.site, user),
            _ => self.note_mishap(now, closed.site, user),
        }
    }

    /// Counts a failure against a site.
    pub(super) fn strike(&mut self, now: Time, site: usize) {
        let until = self.sites[site].backoff.strike(now, self.settings.backoff_s.into());
        self.avoid(now, site, until);
    }

    /// A job of this user has run well at this site.
    pub(super) fn vouch(&mut self, now: Time, place: usize, user: usize) {
        let site = &mut self.sites[place];
        if !site.proven || site.backoff.is_tripped() {
            self.changed.push(place);
        }
        (site.proven, site.backoff) = (true, Backoff::default());
        site.accusers.clear();
        let mishaps = &mut self.shares.users[user].mishaps;
        mishaps.retain(|(site, _)| *site != place);
        let accused: Vec<usize> =
            mishaps.iter().filter(|(_, backoff)| backoff.is_tripped()).map(|(site, _)| *site).collect();
        for site in accused {
            let accusers = &mut self.sites[site].accusers;
            if !accusers.contains(&user) {
                accusers.push(user);
            }
            if accusers.len() >= ACCUSERS {
                let until = self.sites[site].backoff.trip(now, self.settings.backoff_s.into());
                self.avoid(now, site, until);
            }
        }
    }

    /// An offer to a site in back-off is a probe, and starts the next pause.
    pub(super) fn note_probe(&mut self, now: Time, site: usize, user: usize) {
        let personal = self.shares.users[user].mishaps.iter_mut().filter(|(at, _)| *at == site).map(|(_, it)| it);
        for backoff in personal.chain([&mut self.sites[site].backoff]) {
            if let Some(until) = backoff.probe(now, self.settings.backoff_s.into()) {
                self.timers.insert((until, Timer::Reopen(site)));
            }
        }
    }

    fn avoid(&mut self, now: Time, site: usize, until: Option<Time>) {
        if let Some(until) = until {
            self.sites[site].proven = false;
            self.timers.insert((until, Timer::Reopen(site)));
            self.evacuate(now, site);
            self.changed.extend(0..self.sites.len());
        }
    }

    fn note_mishap(&mut self, now: Time, site: usize, user: usize) {
        // A site that is avoided for losing jobs has seen this one through.
        if self.sites[site].backoff.is_tripped() && self.sites[site].accusers.len() < ACCUSERS {
            self.sites[site].backoff = Backoff::default();
            self.changed.push(site);
        }
        let mishaps = &mut self.shares.users[user].mishaps;
        let place = mishaps.iter().position(|(at, _)| *at == site).unwrap_or_else(|| {
            mishaps.push((site, Backoff::default()));
            mishaps.len() - 1
        });
        if let Some(until) = mishaps[place].1.strike(now, self.settings.backoff_s.into()) {
            self.timers.insert((until, Timer::Reopen(site)));
            self.pool.refresh_user(user);
        }
    }

    fn label(&self, job: &Job, user: Option<usize>) -> Label {
        user.map_or_else(|| job.owner(), |user| self.shares.users[user].label)
    }
}

fn record_wait(waits: &mut WaitBounds, job: &Job, started: Time) {
    waits.record(job.resources.total_cpus(), job.resources.walltime_s.into(), (started - job.submitted).max(0));
}

/// A run's length as its site measured it, or else by the clock.
fn wall_s(started: Option<Time>, ended: Time, usage: Option<Usage>) -> f64 {
    let by_clock = started.map_or(0.0, |started| (ended - started).max(0) as f64);
    usage.map(|usage| usage.wall_s).filter(|wall_s| *wall_s > 0.0).unwrap_or(by_clock).min(u32::MAX.into())
}

fn speed(site: &Site, attempt: &Attempt, job: &Job) -> f64 {
    let cluster = site.view.as_ref().and_then(|view| view.clusters.get(attempt.cluster));
    cluster.map_or(1.0, |cluster| fit::speed(&cluster.shape, job))
}

fn query(now: Time, job: &Job, user: Label) -> Query<'_> {
    let plain = Query::new(user, job.submitted, job.resources.walltime_s.into(), job.resources.total_cpus());
    Query {
        app: job.app.as_ref().map(Label::of),
        params: job.params.as_deref().unwrap_or(plain.params),
        job: job.id.number(),
        now,
        ..plain
    }
}
