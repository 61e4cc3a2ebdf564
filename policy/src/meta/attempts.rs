//! The life of an attempt: offered, reported on by its site, withdrawn, and closed.

use std::collections::VecDeque;
use std::mem;

use gridmoot_api::Time;
use gridmoot_api::ending::{Ending, Usage};
use gridmoot_api::explain::Placement;
use gridmoot_api::id::{AttemptId, JobId};
use gridmoot_api::sync::{Refusal, Report, Terms};

use super::entry::{Attempt, Whereabouts};
use super::{MetaAction, MetaCore, Setback, Timer, Withdrawal};
use crate::selection::Expected;
use crate::timeline::FOREVER;

impl MetaCore {
    /// Gives the job to a site as its next attempt.
    pub(super) fn offer(
        &mut self,
        now: Time,
        id: JobId,
        (site, cluster): (usize, usize),
        placement: Placement,
        expected: Expected,
    ) {
        let Some(entry) = self.jobs.get_mut(&id) else { return };
        if let Whereabouts::Bucket(place) = entry.whereabouts {
            self.pool.remove(place, entry);
        }
        entry.attempts += 1;
        let view = self.sites[site].view.as_ref().and_then(|view| view.clusters.get(cluster));
        let mut route = Vec::new();
        if view.is_some_and(|view| !view.shape.via.is_empty()) {
            route.extend(entry.job.route.iter().flat_map(|route| route.iter()).chain([&self.reach.federation]));
        }
        let terms = Terms { predicted_run_s: Some(expected.run), start_now: placement == Placement::Opening, route };
        let (attempt, user) = (entry.attempt_id(), entry.user);
        self.actions.push(MetaAction::Offer { attempt, site: self.sites[site].name.clone(), terms, placement });
        self.strategy.offered(site);
        self.note_probe(now, site, user);
        self.open_attempt(now, id, (site, cluster), placement, expected);
        self.claim(now, id, (site, cluster));
    }

    pub(super) fn open_attempt(
        &mut self,
        now: Time,
        id: JobId,
        (place, cluster): (usize, usize),
        placement: Placement,
        expected: Expected,
    ) {
        let Some(entry) = self.jobs.get_mut(&id) else { return };
        let (site, cpus) = (&mut self.sites[place], entry.job.resources.total_cpus());
        let trial = !site.proven && matches!(placement, Placement::Opening | Placement::Pipeline);
        site.trials += usize::from(trial);
        site.unstarted.insert(id);
        site.our_cpus += if placement == Placement::Opening { u64::from(cpus) } else { 0 };
        self.shares.open(entry.user, cpus, expected.run);
        if placement == Placement::QueuePlace {
            site.places.push((entry.user, cpus));
        }
        let doubted = placement == Placement::Opening && site.lateness(now) > 0;
        entry.whereabouts = Whereabouts::Site(Box::new(Attempt {
            site: place,
            cluster,
            placement,
            expected,
            offered: now,
            promised: now,
            started: None,
            projected: None,
            check_at: None,
            claimed: false,
            withdrawing: false,
            moving_to: None,
            trial,
        }));
        if placement == Placement::QueuePlace || doubted {
            self.make_movable(now, id);
        }
        if placement != Placement::QueuePlace {
            self.watch_for_start(now, id);
        }
    }

    /// Has a job that waits at a site move to any opening elsewhere.
    pub(super) fn make_movable(&mut self, now: Time, id: JobId) {
        if let Some(open) = self.jobs.get(&id).and_then(|entry| entry.attempt()).filter(|_| self.strategy.rebinds()) {
            self.line_up(now, id, open.expected, FOREVER);
        }
    }

    /// Counts the job against a site's summary until one includes it.
    pub(super) fn claim(&mut self, now: Time, id: JobId, (site, cluster): (usize, usize)) {
        let Some(entry) = self.jobs.get_mut(&id) else { return };
        if let Some(open) = entry.attempt_mut().filter(|open| open.site == site) {
            open.claimed = true;
        }
        let site = &mut self.sites[site];
        site.claims.push_back((id, cluster));
        if let Some(view) = &mut site.view {
            view.take(now, cluster, &entry.job);
        }
    }

    pub(super) fn withdraw(&mut self, id: JobId, why: Withdrawal) {
        let Some(entry) = self.jobs.get_mut(&id).filter(|entry| !entry.cancelling) else { return };
        let attempt = entry.attempt_id();
        let Some(open) = entry.attempt_mut().filter(|open| !open.withdrawing && open.started.is_none()) else { return };
        open.withdrawing = true;
        self.pool.lineup.remove(id);
        self.actions.push(MetaAction::Withdraw { attempt, site: self.sites[open.site].name.clone(), why });
    }

    pub(super) fn take_report(&mut self, now: Time, site: usize, attempt: AttemptId, at: Time, report: Report) {
        let id = attempt.job;
        let Some(entry) = self.jobs.get_mut(&id).filter(|entry| entry.attempts == attempt.number) else { return };
        let Some(open) = entry.attempt_mut().filter(|open| open.site == site) else { return };
        // The site's clock is its own: the future has not happened yet.
        let (at, started) = (at.min(now), open.started.is_some());
        if mem::take(&mut open.claimed) {
            unclaim(&mut self.sites[site].claims, id);
        }
        match report {
            Report::Accepted { expected_wait_s: Some(wait) } if !started => {
                open.promised = now + wait.clamp(0, u32::MAX.into());
                self.watch_for_start(now, id);
            }
            Report::Started if !started => {
                self.actions.push(MetaAction::Started { attempt, site: self.sites[site].name.clone(), at });
                self.note_start(now, id, at);
                self.mark_started(now, id, at);
            }
            Report::Refused { cause, message } if !started => {
                self.note_refusal(now, id, site, cause);
                self.take_back(now, id, at, Setback::Refused { cause, message });
            }
            Report::Progress { expected_run_s } => open.projected = Some(expected_run_s.clamp(1, u32::MAX.into())),
            Report::Withdrawn if !started => self.take_back(now, id, at, Setback::Withdrawn),
            Report::Ended { ending, usage } => self.end_attempt(now, id, at, ending, Some(usage)),
            Report::Accepted { .. } | Report::Started | Report::Refused { .. } | Report::Withdrawn => {}
        }
    }

    pub(super) fn mark_started(&mut self, now: Time, id: JobId, at: Time) {
        self.leave_queue(now, id);
        let Some(entry) = self.jobs.get_mut(&id) else { return };
        let cpus = entry.job.resources.total_cpus();
        if let Some(open) = entry.attempt_mut() {
            (open.started, open.withdrawing) = (Some(at), false);
            self.sites[open.site].running.insert(id);
            self.sites[open.site].our_cpus += if open.placement == Placement::Opening { 0 } else { u64::from(cpus) };
        }
        self.note_running(id, at);
        self.watch_run(now, id);
    }

    /// Closes an attempt whose command may have run. The job runs again only if it has a retry left.
    pub(super) fn end_attempt(&mut self, now: Time, id: JobId, at: Time, ending: Ending, usage: Option<Usage>) {
        let Some(closed) = self.close_attempt(now, id) else { return };
        self.note_end(now, id, &closed, at, &ending, usage);
        let Some(entry) = self.jobs.get_mut(&id) else { return };
        let (attempt, site) = (entry.attempt_id(), self.sites[closed.site].name.clone());
        let failed = !matches!(ending, Ending::SUCCESS | Ending::Cancelled);
        if failed && !entry.cancelling && entry.retries_used < entry.job.retries {
            entry.retries_used += 1;
            entry.setbacks.get_or_insert_default().last = Some(closed.site);
            let (why, retries_used) = (Setback::Retry { ending, usage }, entry.retries_used);
            self.actions.push(MetaAction::Requeued { attempt, site, at, why, retries_used });
            if entry.job.steer.as_ref().is_some_and(|steer| steer.hands_back_retries) {
                self.jobs.remove(&id);
            }
            return self.file(id);
        }
        let given_up = entry.cancelling && matches!(ending, Ending::Lost { .. });
        self.finish(id, Some((attempt, site)), at, if given_up { Ending::Cancelled } else { ending }, usage);
    }

    /// Closes an attempt that never started.
    fn take_back(&mut self, now: Time, id: JobId, at: Time, why: Setback) {
        let moving_to =
            self.jobs.get_mut(&id).filter(|it| !it.cancelling).and_then(|it| it.attempt_mut()?.moving_to.take());
        let Some(closed) = self.close_attempt(now, id) else { return };
        let Some(entry) = self.jobs.get(&id) else { return };
        let (attempt, site) = (entry.attempt_id(), self.sites[closed.site].name.clone());
        if entry.cancelling {
            return self.finish(id, Some((attempt, site)), at, Ending::Cancelled, None);
        }
        self.actions.push(MetaAction::Requeued { attempt, site, at, why, retries_used: entry.retries_used });
        if let Some((site, _)) = moving_to {
            self.drop_claim(now, id, site);
        }
        match moving_to.filter(|&(site, _)| self.sites[site].taking(now).is_some()) {
            Some(target) => self.offer(now, id, target, Placement::Opening, closed.expected),
            None => self.file(id),
        }
    }

    /// Gives back the opening that was held for a job.
    fn drop_claim(&mut self, now: Time, id: JobId, place: usize) {
        let site = &mut self.sites[place];
        if let (Some(cluster), Some(view), Some(entry)) =
            (unclaim(&mut site.claims, id), &mut site.view, self.jobs.get(&id))
        {
            view.untake(now, cluster, &entry.job);
            self.changed.push(place);
        }
    }

    /// Undoes all that counts an attempt as waiting at its site.
    fn leave_queue(&mut self, now: Time, id: JobId) {
        let Some(entry) = self.jobs.get_mut(&id) else { return };
        let (user, cpus) = (entry.user, entry.job.resources.total_cpus());
        let Some(open) = entry.attempt_mut() else { return };
        if let Some(at) = open.check_at.take() {
            self.timers.remove(&(at, Timer::Attempt(id)));
        }
        let site = &mut self.sites[open.site];
        if open.started.is_some() || !site.unstarted.remove(&id) {
            return;
        }
        if mem::take(&mut open.claimed) {
            unclaim(&mut site.claims, id);
        }
        self.pool.lineup.remove(id);
        if open.placement == Placement::QueuePlace
            && let Some(place) = site.places.iter().position(|&holder| holder == (user, cpus))
        {
            site.places.swap_remove(place);
            self.changed.push(open.site);
        }
        if let Some((target, _)) = open.moving_to.take() {
            self.drop_claim(now, id, target);
        }
    }

    fn close_attempt(&mut self, now: Time, id: JobId) -> Option<Attempt> {
        self.leave_queue(now, id);
        let entry = self.jobs.get_mut(&id)?;
        let Whereabouts::Site(closed) = mem::replace(&mut entry.whereabouts, Whereabouts::Loose) else { return None };
        let site = &mut self.sites[closed.site];
        if closed.started.is_some() || closed.placement == Placement::Opening {
            site.our_cpus -= u64::from(entry.job.resources.total_cpus());
        }
        site.running.remove(&id);
        site.trials -= usize::from(closed.trial);
        if let (Some(view), Some(started)) = (&mut site.view, closed.started) {
            view.release(closed.cluster, &entry.job, started);
        }
        self.shares.close(entry.user, entry.job.resources.total_cpus(), closed.expected.run);
        if self.shares.vos[self.shares.users[entry.user].vo].has_quota() {
            self.changed.extend(0..self.sites.len());
        } else {
            self.changed.push(closed.site);
        }
        Some(*closed)
    }

    fn note_refusal(&mut self, now: Time, id: JobId, site: usize, cause: Refusal) {
        let Some(entry) = self.jobs.get_mut(&id) else { return };
        if cause == Refusal::Unfit {
            entry.setbacks.get_or_insert_default().unfit.push(site);
            if let (Some(view), Some(open)) = (&mut self.sites[site].view, entry.attempt()) {
                view.untake(now, open.cluster, &entry.job);
            }
            return self.suspect_doom(now);
        }
        let until = self.sites[site].bar(now, entry.job.resources);
        self.timers.insert((until, Timer::Reopen(site)));
        if cause == Refusal::Fault {
            entry.setbacks.get_or_insert_default().last = Some(site);
            self.strike(now, site);
        }
    }
}

/// Claims are settled roughly in the order they were made, so the search is short.
fn unclaim(claims: &mut VecDeque<(JobId, usize)>, id: JobId) -> Option<usize> {
    claims.remove(claims.iter().position(|(job, _)| *job == id)?).map(|(_, cluster)| cluster)
}
