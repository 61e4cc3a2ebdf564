//! The run times that are proposed for a job, each described in numbers for the network.
//! A change here needs new weights: see `fit.rs`.

use std::f32::consts::LN_2;

use gridmoot_api::Time;

use super::history::{Arrival, History, NEVER_S, Past, User, request, shape, size};
use super::smoothed;
use crate::prediction::Query;

pub const VOTE_TRAITS: usize = 28;
pub const JOB_TRAITS: usize = 24;
/// So many of the user's latest runs also vote for the same share of the walltime.
const SCALED: usize = 8;
/// Shares of the walltime that are always proposed.
const SHARES: [f32; 6] = [1.0, 0.6, 0.25, 0.07, 0.015, 0.85];
/// There are at most 60 votes.
const PLACE_BITS: u32 = 63;

pub struct Ballot {
    pub job: [f32; JOB_TRAITS],
    /// In rising order.
    pub runs: Vec<f32>,
    pub votes: Vec<[f32; VOTE_TRAITS]>,
}

#[derive(Clone, Copy, PartialEq)]
enum Source {
    SameRequest,
    SameUser,
    SameShare,
    Stranger,
    Walltime,
    StillRunning,
}

struct Vote<'a> {
    run: f32,
    source: Source,
    /// Its place among those of its source.
    rank: u8,
    past: Option<&'a Past>,
}

/// The job, as its votes are compared with it.
struct Subject<'a> {
    query: &'a Query<'a>,
    user: &'a User,
    arrival: Arrival,
    walltime: f32,
    cpus: f32,
    /// How long the user's like jobs have been running, and the longest of them.
    elapsed: Vec<f32>,
    longest: f32,
    /// The latest runs of the request and of the user.
    last_alike: f32,
    last_run: f32,
}

impl Ballot {
    /// `None` if none of the user's jobs has ended: strangers' runs alone would make a newcomer's long job look short.
    pub fn new(history: &History, query: &Query) -> Option<Self> {
        let user = history.users.get(query.user)?;
        let (last_run, (walltime, cpus), speed) = (user.runs.front()?.run, size(query), query.speed as f32);
        // Some users give every job a name of its own, so a new app says nothing.
        let app = query.app.filter(|app| history.apps.get((query.user, *app)).is_some());
        let alike = || history.by_request.get(request(query, app)).into_iter().flatten();
        let running = user.running.iter().filter(|it| (it.walltime, it.cpus) == (walltime, cpus));
        let running = running.filter(|it| app.is_none() || it.app == app);
        let elapsed: Vec<f32> = running.map(|it| since(query.now, it.started) * it.speed).collect();
        let (longest, last_alike) = (elapsed.iter().copied().fold(0.0, f32::max), alike().next().map(|it| it.run));
        // The network knows only speed 1, at which the job has this long.
        let limit = (walltime * speed).max(1.0);

        let mut votes = Vec::with_capacity(PLACE_BITS as usize);
        let mut vote =
            |run: f32, source, rank, past| votes.push(Vote { run: run.clamp(1.0, limit), source, rank, past });
        (0..).zip(alike()).for_each(|(rank, past)| vote(past.run, Source::SameRequest, rank, Some(past)));
        for (rank, past) in (0..).zip(user.runs.iter().filter(|past| app.is_none() || past.app == app)) {
            if (past.walltime, past.cpus) != (walltime, cpus) {
                vote(past.run, Source::SameUser, rank, Some(past));
            }
            if past.walltime != walltime && usize::from(rank) < SCALED {
                vote(past.run / past.walltime * walltime, Source::SameShare, rank, Some(past));
            }
        }
        for (rank, past) in (0..).zip(history.by_walltime.get(query.walltime).into_iter().flatten()) {
            vote(past.run, Source::Stranger, rank, Some(past));
        }
        (0..).zip(SHARES).for_each(|(rank, share)| vote(limit * share, Source::Walltime, rank, None));
        if longest > 0.0 {
            vote(longest * 1.5, Source::StillRunning, 0, None);
            vote((longest * limit).sqrt(), Source::StillRunning, 1, None);
        }
        // Positive floats are in the order of their bits, of which the lowest can be spared for the vote's place.
        let mut order: Vec<u32> =
            (0..).zip(&votes).map(|(place, vote)| vote.run.to_bits() & !PLACE_BITS | place).collect();
        order.sort_unstable();
        let votes = || order.iter().map(|key| &votes[(key & PLACE_BITS) as usize]);

        let runs: Vec<f32> = votes().map(|vote| (vote.run / speed).max(1.0)).collect();
        let is_own = |vote: &Vote| f32::from(matches!(vote.source, Source::SameRequest | Source::SameUser));
        let own: Vec<f32> = votes().map(is_own).collect();
        let agreement = smoothed(&runs, &own, |ratio| if ratio > 0.5 { ratio.powi(16) } else { 0.0 });
        let (arrival, last_alike) = (user.arrival(query), last_alike.unwrap_or(walltime));
        let subject = Subject { query, user, arrival, walltime, cpus, elapsed, longest, last_alike, last_run };
        let mut described = vec![[0.0; VOTE_TRAITS]; runs.len()];
        for ((vote, agreement), traits) in votes().zip(agreement).zip(&mut described) {
            subject.describe(vote, agreement, traits);
        }
        Some(Self { job: subject.traits(history, alike()), runs, votes: described })
    }
}

impl Subject<'_> {
    /// Like a vote's traits, these are scaled to lie roughly from -1 to 1.
    fn traits<'a>(&self, history: &History, alike: impl Iterator<Item = &'a Past>) -> [f32; JOB_TRAITS] {
        let Self { query, user, arrival, walltime, cpus, .. } = *self;
        let (last, ago) = (&user.runs[0], |time: Option<Time>| time.map_or(NEVER_S, |time| since(query.now, time)));
        let (count, steadiness) = alike.fold((0.0, 0.0), |(count, sum), past| {
            (count + 1.0, if count < 3.0 { sum + past.steadiness } else { sum })
        });
        [
            1.0,
            (log(walltime) - 8.0) / 2.0,
            log(cpus) / 3.0,
            f32::from(query.walltime % 900 == 0),
            log(since(query.now, query.submitted)) / 6.0,
            (log(arrival.gap) - 6.0) / 4.0,
            f32::from(arrival.after == shape(query)),
            log(1.0 + f32::from(arrival.position)) / 2.0,
            log(1.0 + count) / 2.0,
            steadiness / 3.0,
            log(self.last_alike / walltime) / 3.0,
            (log(last.run) - 6.0) / 3.0,
            log(last.run / last.walltime) / 3.0,
            f32::from((last.walltime, last.cpus) == (walltime, cpus)),
            (log(ago(Some(last.ended))) - 7.0) / 4.0,
            (log(ago(user.last_start)) - 7.0) / 4.0,
            (log(ago(Some(last.submitted))) - 7.0) / 4.0,
            log(1.0 + user.running.len() as f32) / 2.0,
            log(1.0 + self.elapsed.len() as f32),
            (self.longest / walltime).min(1.0),
            user.steadiness * 3.0 - 1.5,
            user.crashes * 3.0,
            user.used * 2.0 - 1.0,
            history.crashes * 3.0,
        ]
    }

    /// `agreement` counts the user's runs of nearly the same length.
    fn describe(&self, vote: &Vote, agreement: f32, traits: &mut [f32; VOTE_TRAITS]) {
        let Self { query, user, arrival, walltime, cpus, .. } = *self;
        let outlived = self.elapsed.iter().filter(|elapsed| **elapsed > 1.1 * vote.run).count();
        let own = [
            f32::from(vote.source == Source::SameRequest),
            f32::from(vote.source == Source::SameUser),
            f32::from(vote.source == Source::SameShare),
            f32::from(vote.source == Source::Stranger),
            log(1.0 + f32::from(vote.rank)) / 2.0,
            (log(vote.run) - 6.0) / 3.0,
            (log(vote.run) - log(walltime)) / 3.0,
            f32::from(vote.run >= 0.97 * walltime),
            log(1.0 + outlived as f32),
            log(1.0 + agreement),
            apart(vote.run, self.last_alike).min(2.0),
            apart(vote.run, self.last_run).min(2.0),
            apart(vote.run, arrival.gap).min(3.0) / 2.0,
        ];
        let of_past = vote.past.map_or([0.0; 15], |past| {
            [
                (log(since(query.submitted, past.submitted) + 9.0) - 9.0) / 3.0,
                (log(since(query.now, past.ended) + 9.0) - 9.0) / 3.0,
                f32::from(past.submitted > user.runs[0].submitted - 60),
                f32::from(past.walltime == walltime),
                apart(past.walltime, walltime).min(3.0),
                apart(past.cpus, cpus).min(3.0),
                (log(past.walltime) - log(walltime)) / 2.0,
                (log(past.cpus) - log(cpus)) / 2.0,
                (log(past.run) - log(past.walltime)) / 3.0,
                past.steadiness * 2.0 - 1.0,
                (log(past.arrival.gap) - 6.0) / 4.0,
                apart(past.arrival.gap, arrival.gap) / 3.0,
                f32::from(past.arrival.after == arrival.after),
                f32::from(past.arrival.position == arrival.position),
                apart(past.arrival.last_run, arrival.last_run).min(3.0) / 2.0,
            ]
        });
        let (first, rest) = traits.split_at_mut(own.len());
        first.copy_from_slice(&own);
        rest.copy_from_slice(&of_past);
    }
}

/// At least 1.
fn since(now: Time, then: Time) -> f32 {
    now.abs_diff(then) as f32 + 1.0
}

fn apart(one: f32, other: f32) -> f32 {
    (log(one) - log(other)).abs()
}

/// The natural logarithm to within 0.06, read off the float's bits. A ballot takes hundreds.
fn log(value: f32) -> f32 {
    (value.to_bits() as i32 - 1f32.to_bits() as i32) as f32 * (LN_2 / (1 << 23) as f32)
}
