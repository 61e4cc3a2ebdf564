//! Predicts from requests alone. Recent runs vote, each weighed by how much its request resembles the job's,
//! and the answer is the run time whose expected accuracy is highest.
//! The weights are rounded from a log-linear model fitted to four traces of the Parallel Workloads Archive.

use std::collections::VecDeque;

use gridmoot_api::{Seconds, Time};

use super::memory::{Recent, remember};
use super::{Label, Predictor, Query, RunTime};

const HISTORY: usize = 12;
const STRANGERS: usize = 4;

/// Weights, against 1 for a run of the very same request a couple of hours ago.
const SAME_USER: f32 = 1.8;
const OTHER_WALLTIME: f32 = 0.6;
const SAME_SHARE_OF_WALLTIME: f32 = 0.43;
const OTHER_APP: f32 = 0.3;
const LATEST: f32 = 1.4;
const STRANGER: f32 = 0.24;
/// (Share of the walltime, weight): what is left to go by with no history.
const PRIOR: [(f32, f32); 3] = [(1.0, 0.2), (0.67, 0.08), (0.37, 0.08)];
/// Short runs end sooner and so crowd the history, which a vote's weight makes up for. Those under 90 s need it less.
const BRIEF: (f32, f32) = (90.0, 1.6);

#[derive(Clone, Copy)]
struct Past {
    submitted: Time,
    walltime: f32,
    cpus: f32,
    app: Option<Label>,
    /// Its run time at speed 1.
    work: f32,
}

#[derive(Default)]
pub struct Similar {
    by_request: Recent<(Label, Option<Label>, Seconds, u32), VecDeque<Past>>,
    apps: Recent<(Label, Option<Label>), ()>,
    by_user: Recent<Label, VecDeque<Past>>,
    by_walltime: Recent<Seconds, VecDeque<f32>>,
}

impl Predictor for Similar {
    fn predict(&self, query: &Query) -> RunTime {
        let (walltime, cpus, speed) = (query.walltime.max(1) as f32, query.cpus as f32, query.speed as f32);
        let mut ballot = Ballot { walltime, votes: Vec::with_capacity(3 * HISTORY + STRANGERS + PRIOR.len()) };

        // Some users give every job a name of its own, so a new app says nothing.
        let is_known = self.apps.get((query.user, query.app)).is_some();
        let query = &Query { app: query.app.filter(|_| is_known), ..*query };
        for (rank, past) in self.by_request.get(request(query)).into_iter().flatten().enumerate() {
            ballot.vote(past.work / speed, recency(query, past, rank));
        }
        // The more often this request has run, the less anything else matters.
        let doubt = ((ballot.votes.len() + 1) as f32).sqrt().recip();
        for (rank, past) in self.by_user.get(query.user).into_iter().flatten().enumerate() {
            let app = if past.app == query.app || query.app.is_none() { 1.0 } else { OTHER_APP };
            let weight = doubt * SAME_USER * recency(query, past, rank) * likeness(past.cpus, cpus) * app;
            if past.walltime != walltime {
                let weight = weight * likeness(past.walltime, walltime);
                ballot.vote(past.work / speed, weight * OTHER_WALLTIME);
                ballot.vote(past.work / speed / past.walltime * walltime, weight * SAME_SHARE_OF_WALLTIME);
            } else if rank < 4 || past.cpus != cpus {
                ballot.vote(past.work / speed, weight);
            }
        }
        // Strangers' runs only temper a user's own: alone, they would make a newcomer's long job look short.
        if ballot.votes.is_empty() {
            return RunTime::unknown(query);
        }
        for work in self.by_walltime.get(query.walltime).into_iter().flatten() {
            ballot.vote(work / speed, doubt * STRANGER);
        }
        PRIOR.iter().for_each(|(share, weight)| ballot.vote(walltime * share, doubt * weight));
        let [low, likely, high] = ballot.count().map(f64::from);
        RunTime::within(query, low, likely, high)
    }

    fn learn(&mut self, query: &Query, run: Seconds) {
        let Query { submitted, app, .. } = *query;
        let work = (run as f64 * query.speed) as f32;
        let past = Past { submitted, walltime: query.walltime.max(1) as f32, cpus: query.cpus as f32, app, work };
        remember(self.by_request.entry(request(query)), past, HISTORY);
        if app.is_some() {
            self.apps.entry((query.user, app));
            remember(self.by_request.entry(request(&Query { app: None, ..*query })), past, HISTORY);
        }
        remember(self.by_user.entry(query.user), past, HISTORY);
        remember(self.by_walltime.entry(query.walltime), work, STRANGERS);
    }
}

fn request(query: &Query) -> (Label, Option<Label>, Seconds, u32) {
    (query.user, query.app, query.walltime, query.cpus)
}

/// Falls slowly with a run's age, and with the number of runs that ended since.
fn recency(query: &Query, past: &Past, rank: usize) -> f32 {
    let age = ((query.submitted - past.submitted).abs() + 60) as f32 / 8000.0;
    let latest = if rank == 0 { LATEST } else { 1.0 };
    latest / (age.sqrt() * (rank + 1) as f32).sqrt().sqrt()
}

fn likeness(a: f32, b: f32) -> f32 {
    (a.min(b).max(1.0) / a.max(b).max(1.0)).sqrt()
}

struct Ballot {
    walltime: f32,
    /// (Run time, weight).
    votes: Vec<(f32, f32)>,
}

impl Ballot {
    fn vote(&mut self, run: f32, weight: f32) {
        let run = run.max(1.0).min(self.walltime);
        self.votes.push((run, weight * if run < BRIEF.0 { BRIEF.1 } else { 1.0 } * run.sqrt().sqrt()));
    }

    /// The 10th percentile, the most accurate answer, and the 90th percentile.
    fn count(mut self) -> [f32; 3] {
        // Positive floats are in the order of their bits.
        self.votes.sort_unstable_by_key(|(run, _)| run.to_bits());
        let total: f32 = self.votes.iter().map(|(_, weight)| weight).sum();
        // An answer p scores run / p from each shorter vote, and p / run from each longer one.
        let mut longer: f64 = self.votes.iter().map(|(run, weight)| f64::from(weight / run)).sum();
        let (mut shorter, mut seen, mut best_score) = (0.0, 0.0, 0.0);
        let [mut low, mut best, mut high] = [self.walltime; 3];
        for (run, weight) in self.votes {
            (shorter, longer) = (shorter + weight * run, longer - f64::from(weight / run));
            let score = shorter / run + longer as f32 * run;
            (best, best_score) = if score > best_score { (run, score) } else { (best, best_score) };
            low = if seen <= 0.1 * total { run } else { low };
            high = if seen <= 0.9 * total { run } else { high };
            seen += weight;
        }
        [low, best, high]
    }
}
