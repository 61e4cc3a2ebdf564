//! Sites coming, going, reporting and falling silent.

use std::sync::Arc;

use gridmoot_api::ending::Ending;
use gridmoot_api::id::JobId;
use gridmoot_api::name::SiteName;
use gridmoot_api::summary::Summary;
use gridmoot_api::{Seconds, Time};

use super::admission::equally_able;
use super::entry::Entry;
use super::site::Site;
use super::{MetaAction, MetaCore, Timer, Withdrawal};
use crate::selection::SiteView;

impl MetaCore {
    pub(super) fn register(&mut self, now: Time, name: SiteName, last_summary: Option<Arc<Summary>>) {
        if self.site_places.contains_key(&name) {
            return;
        }
        let place = self.sites.len();
        let mut site = Site::new(name.clone(), now + Seconds::from(self.settings.silence_s));
        site.view = last_summary.map(|summary| SiteView::new(now, summary));
        self.timers.insert((site.silent_at, Timer::Silence(place)));
        self.sites.push(site);
        self.site_places.insert(name, place);
        self.admission.take();
    }

    pub(super) fn remove_site(&mut self, now: Time, place: usize) {
        let site = &mut self.sites[place];
        (site.removed, site.view) = (true, None);
        self.site_places.remove(&site.name);
        self.lose_attempts(now, place, "its site was removed from the federation", |_| true);
        self.abilities_changed(now);
    }

    pub(super) fn reset_site(&mut self, now: Time, site: usize) {
        self.sites[site].current = false;
        self.lose_attempts(now, site, "its site lost its records", |_| true);
    }

    pub(super) fn drain(&mut self, now: Time, site: usize, draining: bool) {
        self.sites[site].drained = draining;
        if draining {
            self.evacuate(now, site);
        } else {
            self.changed.push(site);
        }
    }

    pub(super) fn hear(&mut self, now: Time, place: usize, held_s: Seconds) {
        let site = &mut self.sites[place];
        let silent_at = now.saturating_add(held_s).saturating_add(self.settings.silence_s.into());
        if !site.online {
            if site.current {
                // What a longer one costs is counted in losses, and a week's maintenance should not condemn the site.
                site.record.note_silence(now, (now - site.silent_at).clamp(0, self.settings.lost_after_s.into()));
            }
            self.timers.remove(&(site.silent_at, Timer::Silence(place)));
            self.timers.insert((silent_at, Timer::Silence(place)));
            (site.online, site.silent_at) = (true, silent_at);
            self.changed.push(place);
        }
        site.silent_at = site.silent_at.max(silent_at);
    }

    pub(super) fn update(&mut self, now: Time, place: usize, summary: Arc<Summary>) {
        self.hear(now, place, 0);
        let site = &mut self.sites[place];
        let mut view = SiteView::new(now, summary);
        let same_abilities = site.view.as_ref().is_some_and(|old| equally_able(old, &view));
        let same_load = site.view.as_ref().is_some_and(|old| old.summary.load == view.summary.load);
        let starts_draining = view.summary.draining && site.view.as_ref().is_none_or(|old| !old.summary.draining);
        for (job, cluster) in &site.claims {
            if let Some(entry) = self.jobs.get(job) {
                view.take(now, *cluster, &entry.job);
            }
        }
        (site.view, site.current) = (Some(view), true);
        if !same_load && site.lift_bars(now) {
            self.timers.insert((now + 1, Timer::Reopen(place)));
        }
        self.changed.push(place);
        if !same_abilities {
            self.abilities_changed(now);
        }
        if starts_draining {
            self.evacuate(now, place);
        }
    }

    pub(super) fn discount_absence(&mut self, lasted_s: Seconds) {
        for (place, site) in self.sites.iter_mut().enumerate() {
            let is_awaited = self.timers.remove(&(site.silent_at, Timer::Silence(place)));
            site.silent_at += lasted_s;
            if is_awaited {
                self.timers.insert((site.silent_at, Timer::Silence(place)));
            } else if !site.online {
                self.timers.insert((site.silent_at + Seconds::from(self.settings.lost_after_s), Timer::Lost(place)));
            }
        }
    }

    pub(super) fn check_silence(&mut self, now: Time, place: usize) {
        let site = &mut self.sites[place];
        if now < site.silent_at {
            self.timers.insert((site.silent_at, Timer::Silence(place)));
            return;
        }
        (site.online, site.silent_at) = (false, now);
        self.timers.insert((now + Seconds::from(self.settings.lost_after_s), Timer::Lost(place)));
        // One silence is a restart or a cut link. A site that keeps falling silent is failing.
        self.strike(now, place);
        self.evacuate(now, place);
    }

    /// Gives up the attempts of a long-silent site where that cannot run a command more often than its owner allows.
    pub(super) fn give_up_on(&mut self, now: Time, place: usize) {
        let site = &self.sites[place];
        if !site.online && now >= site.silent_at + Seconds::from(self.settings.lost_after_s) {
            let spare = |entry: &Entry| entry.cancelling || entry.retries_used < entry.job.retries;
            self.lose_attempts(now, place, "its site stopped answering", spare);
        }
    }

    /// Calls back the attempts that the site has not started, where another site could take them.
    pub(super) fn evacuate(&mut self, now: Time, site: usize) {
        for job in self.sites[site].unstarted.clone() {
            if self.could_go_elsewhere(now, job, site) {
                self.withdraw(job, Withdrawal::SiteUnavailable);
            }
        }
    }

    fn lose_attempts(&mut self, now: Time, site: usize, message: &str, which: impl Fn(&Entry) -> bool) {
        let there = self.jobs.values().filter(|entry| entry.attempt().is_some_and(|attempt| attempt.site == site));
        let mut lost: Vec<(JobId, _)> = there.filter(|it| which(it)).map(|it| (it.job.id, it.attempt_id())).collect();
        lost.sort_unstable();
        for (job, attempt) in lost {
            if !self.sites[site].removed {
                self.actions.push(MetaAction::Cancel { attempt, site: self.sites[site].name.clone() });
            }
            self.end_attempt(now, job, now, Ending::Lost { message: message.into() }, None);
        }
    }
}
