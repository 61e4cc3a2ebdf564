//! What is remembered of users' submissions and runs. Times of runs are at speed 1.

use std::collections::VecDeque;

use gridmoot_api::{Seconds, Time};

use crate::prediction::memory::{Recent, remember};
use crate::prediction::{Label, Query};

/// Runs kept of each request, and of each user.
const RUNS: usize = 20;
/// Runs kept of each walltime, whoever asked for it.
const STRANGERS: usize = 4;
const RUNNING: usize = 16;
/// Submissions closer together than this are of one batch.
const BATCH_GAP_S: Seconds = 60;
/// Stands for the time since something that has never happened.
pub const NEVER_S: f32 = 1e6;

/// How a job came, in the sequence of its user's submissions. Jobs that came alike tend to run alike.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Arrival {
    /// The time since the submission before, and a hash of what that asked for.
    pub(super) gap: f32,
    pub(super) after: u16,
    /// How many came before it in its batch.
    pub(super) position: u16,
    /// The user's latest run at the time.
    pub(super) last_run: f32,
}

#[derive(Clone, Copy)]
pub struct Past {
    pub submitted: Time,
    pub ended: Time,
    pub walltime: f32,
    pub cpus: f32,
    pub app: Option<Label>,
    pub arrival: Arrival,
    pub run: f32,
    /// The accuracy that repeating its request's run before would have had.
    pub steadiness: f32,
}

pub struct Running {
    job: u64,
    pub started: Time,
    pub speed: f32,
    pub walltime: f32,
    pub cpus: f32,
    pub app: Option<Label>,
}

/// Every list has the latest first.
#[derive(Default)]
pub struct User {
    pub runs: VecDeque<Past>,
    pub running: VecDeque<Running>,
    pub last_start: Option<Time>,
    /// Moving means over the runs: of their steadiness, of being crashes, and of the share of the walltime used.
    pub steadiness: f32,
    pub crashes: f32,
    pub used: f32,
    /// The time, hash and position of the latest submission.
    last_submission: Option<(Time, u16, u16)>,
}

#[derive(Default)]
pub struct History {
    pub users: Recent<Label, User>,
    pub by_request: Recent<(Label, Option<Label>, Seconds, u32), VecDeque<Past>>,
    pub by_walltime: Recent<Seconds, VecDeque<Past>>,
    pub apps: Recent<(Label, Label), ()>,
    /// A moving mean over everyone's runs, which shows a machine in trouble.
    pub crashes: f32,
}

impl History {
    pub fn submitted(&mut self, query: &Query) -> Arrival {
        let user = self.users.entry(query.user);
        let arrival = user.arrival(query);
        user.last_submission = Some((query.submitted, shape(query), arrival.position));
        arrival
    }

    pub fn started(&mut self, query: &Query) {
        let (user, (walltime, cpus)) = (self.users.entry(query.user), size(query));
        let (job, started, speed, app) = (query.job, query.now, query.speed as f32, query.app);
        remember(&mut user.running, Running { job, started, speed, walltime, cpus, app }, RUNNING);
        user.last_start = Some(started);
    }

    pub fn stopped(&mut self, query: &Query) {
        self.users.entry(query.user).running.retain(|running| running.job != query.job);
    }

    pub fn ended(&mut self, query: &Query, run: f64) {
        self.stopped(query);
        let (user, (walltime, cpus)) = (self.users.entry(query.user), size(query));
        let (run, alike) = ((run.round().max(1.0) * query.speed) as f32, self.by_request.entry(request(query, None)));
        let steadiness = alike.front().map_or(0.4, |last| last.run.min(run) / last.run.max(run));
        let (submitted, ended, app, arrival) = (query.submitted, query.now, query.app, user.arrival(query));
        let past = Past { submitted, ended, walltime, cpus, app, arrival, run, steadiness };
        remember(alike, past, RUNS);
        remember(&mut user.runs, past, RUNS);
        remember(self.by_walltime.entry(query.walltime), past, STRANGERS);
        if let Some(app) = app {
            self.apps.entry((query.user, app));
            remember(self.by_request.entry(request(query, Some(app))), past, RUNS);
        }
        let crashed = f32::from(run < 100.0 && 20.0 * run < walltime);
        user.steadiness += 0.2 * (steadiness * steadiness - user.steadiness);
        user.crashes += 0.05 * (crashed - user.crashes);
        user.used += 0.05 * ((run / walltime).min(1.0) - user.used);
        self.crashes += 0.1 * (crashed - self.crashes);
    }
}

impl User {
    /// How the job came, or would come if it were the next.
    pub fn arrival(&self, query: &Query) -> Arrival {
        query.arrival.unwrap_or_else(|| {
            let last_run = self.runs.front().map_or(size(query).0, |past| past.run);
            let Some((at, after, position)) = self.last_submission else {
                return Arrival { gap: NEVER_S, after: 0, position: 0, last_run };
            };
            let gap = (query.submitted - at).abs();
            let position = if gap < BATCH_GAP_S { position.saturating_add(1) } else { 0 };
            Arrival { gap: gap as f32 + 1.0, after, position, last_run }
        })
    }
}

pub fn request(query: &Query, app: Option<Label>) -> (Label, Option<Label>, Seconds, u32) {
    (query.user, app, query.walltime, query.cpus)
}

/// The job's walltime and CPUs.
pub fn size(query: &Query) -> (f32, f32) {
    (query.walltime.max(1) as f32, query.cpus.max(1) as f32)
}

/// A hash of them.
pub fn shape(query: &Query) -> u16 {
    ((query.walltime as u64 ^ u64::from(query.cpus) << 32).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 48) as u16
}
