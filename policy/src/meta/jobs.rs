//! Jobs entering the core, going back to the pool, and leaving.

use std::mem;
use std::sync::Arc;

use gridmoot_api::ending::{Ending, Usage};
use gridmoot_api::id::{AttemptId, JobId};
use gridmoot_api::name::{SiteName, VoName};
use gridmoot_api::share::Share;
use gridmoot_api::{Seconds, Time};

use super::entry::{Entry, Whereabouts};
use super::{MetaAction, MetaCore, OpenAttempt, Progress, Timer, Withdrawal};
use crate::{Job, Steer};

impl MetaCore {
    pub(super) fn admit(&mut self, now: Time, mut job: Job, progress: Progress) {
        let Progress { attempts, retries_used, cancel_requested, open } = progress;
        let id = job.id;
        if self.jobs.contains_key(&id) {
            return;
        }
        self.generalise_needs(&mut job);
        let (user, whereabouts) = (self.shares.user(&job), Whereabouts::Loose);
        let (arrival, (predicted, overdue, cancelling, setbacks)) =
            (self.note_arrival(now, &job, user), Default::default());
        let entry =
            Entry { job, user, arrival, predicted, attempts, retries_used, overdue, cancelling, setbacks, whereabouts };
        self.jobs.insert(id, Box::new(entry));
        match open {
            Some(open) => self.restore_attempt(now, id, open),
            None => self.file(id),
        }
        if let Some(Whereabouts::Bucket(place)) = self.jobs.get(&id).map(|entry| &entry.whereabouts)
            && self.pool.first(*place) == Some(id)
        {
            self.update_prediction(now, id);
        }
        if cancel_requested {
            self.cancel(now, id);
        }
    }

    pub(super) fn cancel(&mut self, now: Time, id: JobId) {
        let Some(entry) = self.jobs.get_mut(&id) else { return };
        let Some(site) = entry.attempt().map(|attempt| attempt.site) else {
            return self.finish(id, None, now, Ending::Cancelled, None);
        };
        if !mem::replace(&mut entry.cancelling, true) {
            self.pool.lineup.remove(id);
            self.actions.push(MetaAction::Cancel { attempt: entry.attempt_id(), site: self.sites[site].name.clone() });
            if !self.sites[site].online {
                let lost_at = self.sites[site].silent_at + Seconds::from(self.settings.lost_after_s);
                self.timers.insert((lost_at.max(now), Timer::Lost(site)));
            }
        }
    }

    pub(super) fn steer(&mut self, id: JobId, steer: Option<Arc<Steer>>) {
        let Some(entry) = self.jobs.get_mut(&id) else { return };
        let Whereabouts::Bucket(place) = entry.whereabouts else {
            // It may move to one of its new sites, which has no reason to send a summary if it is idle.
            let sites = steer.iter().flat_map(|steer| &steer.sites).filter_map(|name| self.site_places.get(name));
            self.changed.extend(sites.filter(|_| self.pool.lineup.contains(id)));
            entry.job.steer = steer;
            return;
        };
        self.pool.remove(place, entry);
        entry.job.steer = steer;
        self.file(id);
    }

    pub(super) fn set_share(&mut self, now: Time, vo: &VoName, share: Share) {
        let vo = self.shares.vo(vo);
        self.shares.vos[vo].share = share;
        self.changed.extend(0..self.sites.len());
        self.abilities_changed(now);
    }

    /// Puts a loose job in the pool.
    pub(super) fn file(&mut self, id: JobId) {
        if let Some(entry) = self.jobs.get_mut(&id) {
            entry.whereabouts = Whereabouts::Bucket(self.pool.insert(entry));
        }
    }

    /// Forgets a job that no site has.
    pub(super) fn finish(
        &mut self,
        job: JobId,
        attempt: Option<(AttemptId, SiteName)>,
        at: Time,
        ending: Ending,
        usage: Option<Usage>,
    ) {
        let Some(entry) = self.jobs.remove(&job) else { return };
        if let Whereabouts::Bucket(place) = entry.whereabouts {
            self.pool.remove(place, &entry);
        }
        self.actions.push(MetaAction::Finished { job, attempt, at, ending, usage });
    }

    pub(super) fn abilities_changed(&mut self, now: Time) {
        self.admission.take();
        self.suspect_doom(now);
    }

    /// Has the pool checked soon for jobs that no site can run.
    pub(super) fn suspect_doom(&mut self, now: Time) {
        if !mem::replace(&mut self.doom_pending, true) {
            self.timers.insert((now + Seconds::from(self.settings.unschedulable_after_s / 2).max(1), Timer::Doom));
        }
    }

    /// Fails the jobs that no site could run at this check or the one before.
    pub(super) fn fail_doomed(&mut self, now: Time) {
        self.doom_pending = false;
        let admission = self.admission();
        for place in 0..self.pool.heads.len() {
            while let Some(entry) = self.pool.first(place).and_then(|id| self.jobs.get(&id)) {
                let unfit = entry.setbacks.as_ref().map_or(&[][..], |setbacks| &setbacks.unfit);
                let untried = |name: &SiteName| unfit.iter().all(|&site| self.sites[site].name != *name);
                let message = match admission.check(&entry.job) {
                    Err(misfit) => misfit.to_string(),
                    Ok(()) if admission.check_among(&entry.job, untried).is_err() => {
                        "every site that seemed able to has refused it".to_owned()
                    }
                    Ok(()) => {
                        self.pool.doom(place, false);
                        break;
                    }
                };
                if !self.pool.doom(place, true) {
                    self.suspect_doom(now);
                    break;
                }
                self.finish(entry.job.id, None, now, Ending::Unschedulable { message }, None);
            }
        }
    }

    fn restore_attempt(&mut self, now: Time, id: JobId, open: OpenAttempt) {
        let known = self.site_places.get(&open.site).copied();
        let site = known.unwrap_or_else(|| {
            self.register(now, open.site.clone(), None);
            self.sites.len() - 1
        });
        let Some(expected) = self.jobs.get(&id).map(|entry| self.expect(now, entry.as_ref().into())) else {
            return;
        };
        self.open_attempt(now, id, (site, 0), open.placement, expected);
        if let Some(at) = open.started {
            self.mark_started(now, id, at);
        } else if open.withdrawing {
            self.withdraw(id, Withdrawal::SiteUnavailable);
        }
        if known.is_none() {
            self.remove_site(now, site);
        }
    }
}
