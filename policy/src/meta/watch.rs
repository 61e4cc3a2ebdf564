//! Watches open attempts: those that do not start when promised, and those whose running vouches for their site.

use gridmoot_api::explain::Placement;
use gridmoot_api::id::JobId;
use gridmoot_api::{Seconds, Time};

use super::learning::FAST_FAILURE_S;
use super::{MetaCore, Timer, Withdrawal};

/// A job that was sent ahead of an opening may move once it has waited this long.
const PIPELINE_PATIENCE_S: Seconds = 3;
/// A job that runs this long shows that its site is no black hole.
const PROOF_S: Seconds = 2;

impl MetaCore {
    /// Sets the time at which the attempt is overdue. Each withdrawal doubles a job's grace, so that it settles.
    pub(super) fn watch_for_start(&mut self, now: Time, id: JobId) {
        let Some(entry) = self.jobs.get(&id).filter(|_| self.strategy.rebinds()) else { return };
        let Some(open) = entry.attempt() else { return };
        let grace = Seconds::from(self.settings.overdue_s) + (open.promised - open.offered);
        let at = match open.placement {
            Placement::Pipeline => now + PIPELINE_PATIENCE_S,
            _ => open.promised + (grace << entry.overdue.min(16)),
        };
        self.check_at(id, at);
    }

    /// Looks at a running attempt again if its site has yet to earn trust, in general or with this user.
    pub(super) fn watch_run(&mut self, now: Time, id: JobId) {
        let Some(entry) = self.jobs.get(&id) else { return };
        let Some(open) = entry.attempt() else { return };
        let (site, mishaps) = (&self.sites[open.site], &self.shares.users[entry.user].mishaps);
        if !site.proven && !site.backoff.is_tripped() {
            self.check_at(id, now + PROOF_S);
        } else if site.backoff.has_strikes() || !mishaps.is_empty() {
            self.check_at(id, now + FAST_FAILURE_S);
        }
    }

    pub(super) fn check_attempt(&mut self, now: Time, id: JobId) {
        let Some(entry) = self.jobs.get_mut(&id) else { return };
        let (user, cancelling) = (entry.user, entry.cancelling);
        let Some(open) = entry.attempt_mut() else { return };
        let (site, late) = (open.site, now - open.promised);
        open.check_at = None;
        match open.started {
            _ if !self.sites[site].online || open.withdrawing || cancelling => self.watch_later(now, id),
            Some(started) if now - started >= FAST_FAILURE_S => self.vouch(now, site, user),
            Some(_) => {
                self.sites[site].proven = true;
                self.changed.push(site);
                self.watch_run(now, id);
            }
            None if open.placement == Placement::Pipeline => {
                self.make_movable(now, id);
                self.changed.extend(0..self.sites.len());
            }
            None => self.call_back(now, id, site, late),
        }
    }

    /// Nothing can be concluded now, so look again later.
    fn watch_later(&mut self, now: Time, id: JobId) {
        self.check_at(id, now + Seconds::from(self.settings.overdue_s).max(1));
    }

    fn call_back(&mut self, now: Time, id: JobId, site: usize, late: Seconds) {
        self.sites[site].note_lateness(now, late);
        let elsewhere = self.could_start_sooner_elsewhere(now, id, site, late);
        let Some(entry) = self.jobs.get_mut(&id) else { return };
        if elsewhere {
            entry.overdue = entry.overdue.saturating_add(1);
            entry.setbacks.get_or_insert_default().last = Some(site);
            self.withdraw(id, Withdrawal::Overdue);
        } else {
            self.make_movable(now, id);
            self.check_at(id, now + late.max(1));
        }
    }

    fn check_at(&mut self, id: JobId, at: Time) {
        let Some(open) = self.jobs.get_mut(&id).and_then(|entry| entry.attempt_mut()) else { return };
        match open.check_at.replace(at) {
            Some(old) if old == at => return,
            Some(old) => drop(self.timers.remove(&(old, Timer::Attempt(id)))),
            None => {}
        }
        self.timers.insert((at, Timer::Attempt(id)));
    }
}
