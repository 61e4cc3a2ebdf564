//! What the core learns from attempts: run times, usage, and which sites to blame.
//!
//! Losses and faults count against a site. A fast failure may be the job's own, so it only keeps that user's jobs
//! away from that site; the site is blamed once two users fail fast there and succeed elsewhere.

use gridmoot_api::ending::{Ending, Usage};
use gridmoot_api::explain::Placement;
use gridmoot_api::id::JobId;
use gridmoot_api::name::SiteName;
use gridmoot_api::{Seconds, Time};

use super::entry::Attempt;
use super::habits::Habits;
use super::health::Backoff;
use super::{MetaCore, Timer, shares};
use crate::prediction::{Label, Query, WaitBounds};
use crate::selection::Expected;
use crate::{Job, fit};

/// A failure within this time of the start may be the site's doing.
pub const FAST_FAILURE_S: Seconds = 30;
/// A run within this time counts towards a site's pace.
const QUICK_RUN_S: f64 = 2.0;
/// The least that a run is charged for, since starting it took something too.
const LEAST_CHARGE_S: f64 = 0.05;
/// A user's waiting jobs are predicted afresh at most this often, once the user has a history.
const REPREDICT_S: Seconds = 10;
/// How contested the CPUs are is judged from this many of the sites that could run a job.
const SAMPLED_SITES: usize = 16;
/// Users who must accuse a site.
const ACCUSERS: usize = 2;

impl MetaCore {
    /// The job's likely run time on a node of speed 1.
    pub fn predicted_run(&self, job: &Job) -> Seconds {
        self.predict(job, self.shares.find_user(job))
    }

    pub(super) fn predict(&self, job: &Job, user: Option<usize>) -> Seconds {
        self.predictor.predict(&query(job, self.label(job, user), 1.0)).likely
    }

    pub(super) fn expect(&self, now: Time, job: &Job, user: Option<usize>) -> Expected {
        let run = self.predict(job, user);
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

    pub(super) fn recall_run(&mut self, job: &Job, site: &SiteName, started: Time, ended: Time, ending: &Ending) {
        let (user, run) = (self.shares.user(job), (ended - started).max(0));
        self.shares.charge(user, ended, (run as f64).max(LEAST_CHARGE_S) * f64::from(job.resources.total_cpus()));
        record_wait(&mut self.waits, job, started);
        let mut speed = 1.0;
        if let Some(site) = self.site_places.get(site).map(|&site| &mut self.sites[site]) {
            site.note_run(ended, run, matches!(ending, Ending::Lost { .. }));
            site.proven |= *ending == Ending::Exited { code: 0 };
            let able =
                site.view.iter().flat_map(|view| &view.clusters).find(|it| fit::could_run(&it.shape, job).is_ok());
            speed = able.map_or(1.0, |cluster| fit::speed(&cluster.shape, job));
        }
        if tells_run_time(ending) {
            self.predictor.learn(&query(job, self.label(job, Some(user)), speed), run);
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
        let by_clock = closed.started.map_or(0.0, |started| (at - started).max(0) as f64);
        let wall_s = usage.map(|usage| usage.wall_s).filter(|wall_s| *wall_s > 0.0).unwrap_or(by_clock);
        let wall_s = wall_s.min(u32::MAX.into());
        self.shares.charge(user, at, wall_s.max(LEAST_CHARGE_S) * f64::from(job.resources.total_cpus()));
        site.note_run(at, wall_s as Seconds, matches!(ending, Ending::Lost { .. }));
        if tells_run_time(ending) {
            let cluster = site.view.as_ref().and_then(|view| view.clusters.get(closed.cluster));
            let speed = cluster.map_or(1.0, |cluster| fit::speed(&cluster.shape, job));
            let account = &mut self.shares.users[user];
            self.predictor.learn(&query(job, account.label, speed), wall_s.round() as Seconds);
            account.habits.learn(&job.resources, wall_s as Seconds);
            self.typical_run.learn(at, wall_s as Seconds);
            account.runs += 1;
            if account.runs <= 4 || now - account.predicted_at >= REPREDICT_S {
                account.predicted_at = now;
                self.pool.refresh_user(user);
            }
        }
        match ending {
            Ending::Cancelled => {}
            Ending::Lost { .. } => self.strike(now, closed.site),
            Ending::Exited { code: 0 } => {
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
        user.map_or_else(|| shares::label(job), |user| self.shares.users[user].label)
    }
}

fn record_wait(waits: &mut WaitBounds, job: &Job, started: Time) {
    waits.record(job.resources.total_cpus(), job.resources.walltime_s.into(), (started - job.submitted).max(0));
}

/// A run that was cut short from outside says nothing of the next.
fn tells_run_time(ending: &Ending) -> bool {
    matches!(ending, Ending::Exited { .. } | Ending::Signal { .. } | Ending::Walltime)
}

fn query(job: &Job, user: Label, speed: f64) -> Query<'_> {
    let plain = Query::new(user, job.submitted, job.resources.walltime_s.into(), job.resources.total_cpus());
    Query {
        app: job.app.as_ref().map(Label::of),
        params: job.params.as_deref().unwrap_or(plain.params),
        speed,
        ..plain
    }
}
