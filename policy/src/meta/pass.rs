//! One pass over the pool. It weighs only new heads of buckets against all sites, and old ones against the sites
//! that have changed, so its cost follows what has happened and not how many jobs wait. Past a fixed amount of work
//! it leaves the rest for the next poll, so that news of an opening never waits long.

use std::mem;

use gridmoot_api::Time;
use gridmoot_api::id::JobId;
use rustc_hash::FxHashSet;

use super::MetaCore;
use super::agenda::{Agenda, Scope};
use super::entry::{Entry, Whereabouts};
use super::lineup::Item;
use super::room::Room;
use crate::selection::{Ask, Candidate, Expected};
use crate::timeline::FOREVER;

const FIRST_REVIEW_S: Time = 60;
/// One poll compares about this many pairs of a job and a site in each of its stages.
const PAIRS_PER_POLL: usize = 64_000;
/// Predicting a job costs as much as comparing it with this many sites.
const PAIRS_PER_JOB: usize = 32;
const CHANGED_SITES_PER_POLL: usize = 32;
/// However many users wait, so many of each one's jobs are tried for a queue place.
const LEAST_TRIES: usize = 4;

/// The sites that have changed, and what they have left.
struct Sweep {
    sites: Vec<usize>,
    room: Room,
    /// VOs whose quota is being saved up.
    saving: Vec<usize>,
}

impl MetaCore {
    /// How many jobs one poll may weigh, and how many it may place.
    pub(super) fn jobs_per_poll(&self) -> usize {
        PAIRS_PER_POLL.div_ceil(self.sites.len() + PAIRS_PER_JOB)
    }

    pub(super) fn pass(&mut self, now: Time) {
        while let Some(item) = self.pool.lineup.pop_expired(now) {
            self.line_up(now, item.job, item.expected, item.due);
        }
        let mut agenda = mem::take(&mut self.agenda);
        let (mut offers_left, mut sites_left) = (self.jobs_per_poll(), CHANGED_SITES_PER_POLL);
        self.list_fresh(now, self.jobs_per_poll(), &mut agenda);
        loop {
            let sites = self.take_changed(now, sites_left);
            sites_left -= sites.len();
            let mut sweep = Sweep { room: self.room_at(now, &sites), sites, saving: Vec::new() };
            for &user in self.pool.lineup.users.iter().take_while(|_| !sweep.room.is_empty()) {
                self.list_next(now, &sweep, user, None, &mut agenda);
            }
            while let Some((item, scope)) = agenda.pop(now, &self.shares, &*self.strategy) {
                if offers_left == 0 {
                    self.put_off(item.job, scope, &mut sweep);
                    continue;
                }
                // Jobs earlier in the pass may have taken what this one was listed for.
                let is_worth_trying = scope == Scope::AllSites || self.has_chance(now, &item, &sweep);
                if is_worth_trying && self.place(now, &item, &mut sweep.saving) {
                    offers_left -= 1;
                    sweep.room = self.room_at(now, &sweep.sites);
                    self.list_fresh(now, 1, &mut agenda);
                } else if scope == Scope::AllSites && self.is_head(item.job) {
                    self.pool.lineup.insert(item);
                }
                if scope == Scope::ChangedSites {
                    self.list_next(now, &sweep, item.user, Some(&item), &mut agenda);
                }
            }
            if self.changed.is_empty() || offers_left == 0 || sites_left == 0 {
                break;
            }
        }
        self.agenda = agenda;
    }

    /// Has the job take openings from now on, and from `due` queue places too.
    pub(super) fn line_up(&mut self, now: Time, id: JobId, expected: Expected, due: Time) {
        if let Some(entry) = self.jobs.get(&id) {
            self.pool.lineup.insert(self.item(now, entry, expected, due));
        }
    }

    fn item(&self, now: Time, entry: &Entry, expected: Expected, due: Time) -> Item {
        Item::new(entry, self.strategy.cost(&Ask { now, job: &entry.job, expected, due: due <= now }), expected, due)
    }

    fn list_fresh(&mut self, now: Time, most: usize, agenda: &mut Agenda) {
        for _ in 0..most {
            let Some((bucket, id)) = self.pool.pop_fresh(now) else { return };
            self.update_prediction(now, id);
            let Some(entry) = self.jobs.get(&id) else { continue };
            let (submitted, expected) = (entry.job.submitted, self.expect(now, entry.as_ref().into()));
            let patience = self.strategy.patience(expected);
            let due = patience.map_or(FOREVER, |patience| submitted + patience);
            // Patience depends on the state of the sites, so it is worked out again as the wait grows.
            let review = patience.filter(|_| due > now).map(|_| due.min(now + (now - submitted).max(FIRST_REVIEW_S)));
            self.pool.weigh(bucket, entry, expected.run, review);
            agenda.push(self.item(now, entry, expected, due), Scope::AllSites);
        }
    }

    /// Changed sites that have room. Where there are too many, those with free CPUs go first, and then the latest.
    fn take_changed(&mut self, now: Time, most: usize) -> Vec<usize> {
        let mut changed = mem::take(&mut self.changed);
        if self.pool.lineup.users.is_empty() {
            return Vec::new();
        }
        let mut seen = FxHashSet::default();
        changed.reverse();
        changed.retain(|&place| {
            let site = &self.sites[place];
            site.taking(now).is_some() && self.has_room(site, now, 1, true) && seen.insert(place)
        });
        if changed.len() > most {
            changed.sort_by_cached_key(|&site| !self.has_room(&self.sites[site], now, 1, false));
            self.changed.extend(changed.drain(most..).rev());
        }
        changed
    }

    /// Lists the user's first job behind `after` that has a chance at the changed sites.
    fn list_next(&self, now: Time, sweep: &Sweep, user: usize, after: Option<&Item>, agenda: &mut Agenda) {
        let vo = self.shares.users[user].vo;
        if sweep.room.is_empty() || sweep.saving.contains(&vo) || self.shares.vos[vo].is_at_quota() {
            return;
        }
        let mut tries = (PAIRS_PER_POLL / (self.pool.lineup.users.len() * sweep.sites.len()).max(1)).max(LEAST_TRIES);
        for item in self.pool.lineup.line(user, after) {
            let is_try = !sweep.room.might_start(now, item);
            if is_try && (tries == 0 || !sweep.room.might_queue(now, item)) {
                continue;
            }
            if self.has_chance(now, item, sweep) {
                return agenda.push(*item, Scope::ChangedSites);
            }
            tries -= usize::from(is_try);
        }
    }

    /// Whether one of the changed sites would take the job from the pool, or has an opening for it to move to.
    fn has_chance(&self, now: Time, item: &Item, sweep: &Sweep) -> bool {
        let Some(entry) = self.jobs.get(&item.job).map(Box::as_ref) else { return false };
        let ask = Ask { now, job: &entry.job, expected: item.expected, due: item.due <= now };
        let wanted = |it: Candidate| match entry.attempt() {
            Some(open) => it.open && it.site != open.site,
            None => self.welcomes(&ask, &it),
        };
        let mut sites = sweep.sites.iter().filter(|&&site| self.might_take(&self.sites[site], &ask));
        sites.any(|&site| self.candidates_at(now, entry.into(), site).any(wanted))
    }

    fn is_head(&self, id: JobId) -> bool {
        let whereabouts = self.jobs.get(&id).map(|entry| &entry.whereabouts);
        matches!(whereabouts, Some(&Whereabouts::Bucket(place)) if self.pool.heads[place].is_some_and(|head| head.job == id))
    }

    /// Leaves a listed job for the next poll.
    fn put_off(&mut self, id: JobId, scope: Scope, sweep: &mut Sweep) {
        match (scope, self.jobs.get(&id).map(|entry| &entry.whereabouts)) {
            (Scope::AllSites, Some(&Whereabouts::Bucket(place))) => self.pool.refresh(place),
            _ => self.changed.append(&mut sweep.sites),
        }
    }
}
