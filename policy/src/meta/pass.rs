//! One pass over the pool. It weighs only new heads of buckets against all sites, and old ones against the sites
//! that have changed, so its cost follows what has happened and not how many jobs wait.

use std::mem;

use gridmoot_api::Time;
use gridmoot_api::explain::Placement;
use gridmoot_api::id::JobId;

use super::agenda::{Agenda, Item};
use super::candidates::Seeker;
use super::entry::Entry;
use super::pool::Head;
use super::{MetaCore, Withdrawal};
use crate::selection::{Ask, Candidate, WIDE_CPUS};
use crate::timeline::FOREVER;

const FIRST_REVIEW_S: Time = 60;

impl MetaCore {
    pub(super) fn pass(&mut self, now: Time) {
        let mut agenda = mem::take(&mut self.agenda);
        loop {
            let changed = self.take_changed(now);
            self.list_fresh(now, &mut agenda);
            self.list_for_changed_sites(now, &changed, &mut agenda);
            // VOs whose quota is being saved up for a job that has waited long.
            let mut saving = Vec::new();
            while let Some(item) = agenda.pop(now, &self.shares, &*self.strategy) {
                if item.fresh || self.still_promising(now, &item, &changed) {
                    self.place(now, item, &mut saving);
                }
                self.list_fresh(now, &mut agenda);
            }

            if self.changed.is_empty() {
                break;
            }
        }
        self.agenda = agenda;
    }

    /// Where the job should go now, if anywhere.
    pub(super) fn choose<'a>(&'a self, ask: &Ask, seeker: Seeker<'a>) -> Option<(Candidate<'a>, Placement)> {
        let mut candidates = self.candidates(ask.now, seeker);
        candidates.retain(|candidate| self.welcomes(ask, candidate));
        self.strategy.choose(ask, &candidates)
    }

    /// A site's queue serves its places in turn whatever the shares, so a job takes none beside one of a VO that is
    /// further below its share. Narrow jobs, which do not starve without a place, yield to fellow users too.
    fn yields(&self, ask: &Ask, candidate: &Candidate) -> bool {
        let Some(user) = candidate.user else { return false };
        let (now, shares, vo) = (ask.now, &self.shares, self.shares.users[user].vo);
        candidate.places.iter().any(|&(holder, cpus)| match shares.users[holder].vo {
            other if other != vo => shares.vo_standing(now, other) < shares.vo_standing(now, vo),
            _ => {
                let narrow = cpus.max(ask.job.resources.total_cpus()) < WIDE_CPUS;
                narrow && holder != user && shares.user_usage(now, holder) < shares.user_usage(now, user)
            }
        })
    }

    fn list_fresh(&mut self, now: Time, agenda: &mut Agenda) {
        while let Some((bucket, id)) = self.pool.pop_fresh(now) {
            let Some(entry) = self.jobs.get(&id) else { continue };
            let (job, user) = (&entry.job, entry.user);
            let expected = self.expect(now, job, Some(user));
            let patience = self.strategy.patience(expected);
            let due = patience.map_or(FOREVER, |patience| job.submitted + patience);
            let cpus = job.resources.total_cpus();
            // Patience depends on the state of the sites, so it is worked out again as the wait grows.
            let review =
                patience.filter(|_| due > now).map(|_| due.min(now + (now - job.submitted).max(FIRST_REVIEW_S)));
            self.pool.weigh(bucket, Head { job: id, user, cpus, submitted: job.submitted, expected, due, review });
            let ask = Ask { now, job, expected, due: due <= now };
            agenda.push(entry, self.strategy.cost(&ask), &ask, true);
        }
    }

    fn take_changed(&mut self, now: Time) -> Vec<usize> {
        let mut changed = mem::take(&mut self.changed);
        changed.sort_unstable();
        changed.dedup();
        changed.retain(|&site| self.sites[site].taking(now).is_some());
        changed
    }

    fn list_for_changed_sites(&self, now: Time, changed: &[usize], agenda: &mut Agenda) {
        let views = changed.iter().filter_map(|&site| self.sites[site].view.as_ref());
        let Some(free) = views.flat_map(|view| &view.clusters).map(|cluster| cluster.free_cpus()).max() else { return };
        let hungry = changed.iter().any(|&site| self.sites[site].quick_ends.per_second(now) > 0);
        let heads =
            self.pool.heads.iter().flatten().filter(|head| i64::from(head.cpus) <= free || head.due <= now || hungry);
        let heads = heads.filter_map(|head| Some((self.jobs.get(&head.job)?, head.expected, head.due <= now)));
        let movable = self.movable.iter().take_while(|(cpus, _)| i64::from(*cpus) <= free);
        let movable =
            movable.filter_map(|(_, id)| self.jobs.get(id)).filter_map(|it| Some((it, it.attempt()?.expected, false)));
        for (entry, expected, due) in heads.chain(movable) {
            let ask = Ask { now, job: &entry.job, expected, due };
            if self.has_chance(&ask, entry, changed) {
                agenda.push(entry, self.strategy.cost(&ask), &ask, false);
            }
        }
    }

    /// Jobs earlier in the pass may have taken what this one was listed for.
    fn still_promising(&self, now: Time, item: &Item, changed: &[usize]) -> bool {
        self.jobs.get(&item.job).is_some_and(|entry| {
            self.has_chance(&Ask { now, job: &entry.job, expected: item.expected, due: item.due }, entry, changed)
        })
    }

    /// Whether one of these sites would take the job from the pool, or has an opening for it to move to.
    fn has_chance(&self, ask: &Ask, entry: &Entry, sites: &[usize]) -> bool {
        let wanted = |it: Candidate| match entry.attempt() {
            Some(open) => it.open && it.site != open.site,
            None => self.welcomes(ask, &it),
        };
        sites.iter().any(|&site| self.candidates_at(ask.now, entry.into(), site).any(wanted))
    }

    fn welcomes(&self, ask: &Ask, candidate: &Candidate) -> bool {
        !candidate.barred && self.strategy.admits(ask, candidate) && (candidate.open || !self.yields(ask, candidate))
    }

    fn place(&mut self, now: Time, item: Item, saving: &mut Vec<usize>) {
        let Some(entry) = self.jobs.get(&item.job) else { return };
        let ask = Ask { now, job: &entry.job, expected: item.expected, due: item.due };
        if let Some(open) = entry.attempt() {
            let movable = self.movable.contains(&(entry.job.resources.total_cpus(), item.job));
            if let Some(target) = movable.then(|| self.opening_elsewhere(&ask, entry, open.site)).flatten() {
                self.start_move(now, item.job, target);
            }
            return;
        }
        let vo = self.shares.users[entry.user].vo;
        if saving.contains(&vo) {
            return;
        }
        if self.shares.vos[vo].full_quota(&entry.job).is_some() {
            let possible =
                self.shares.vos[vo].share.max_cpus.is_none_or(|max| max >= entry.job.resources.total_cpus().into());
            saving.extend((item.due && possible).then_some(vo));
            return;
        }
        let oldest = self.strategy.job_rank(&entry.job).and_then(|rank| Some((rank, self.oldest()?)));
        if oldest.is_some_and(|(rank, oldest)| {
            oldest.job.id != item.job && Some(rank) >= self.strategy.job_rank(&oldest.job)
        }) {
            return;
        }
        let was_oldest = oldest.is_some_and(|(_, oldest)| oldest.job.id == item.job);
        let Some((best, placement)) = self.choose(&ask, entry.as_ref().into()) else {
            if !self.doom_pending && self.admission().check(&entry.job).is_err() {
                self.suspect_doom(now);
            }
            return;
        };
        self.offer(now, item.job, (best.site, best.cluster), placement, item.expected);
        if was_oldest {
            self.changed.extend(0..self.sites.len());
        }
    }

    fn oldest(&self) -> Option<&Entry> {
        let head = self.pool.heads.iter().flatten().min_by_key(|head| (head.submitted, head.job))?;
        self.jobs.get(&head.job).map(Box::as_ref)
    }

    fn opening_elsewhere(&self, ask: &Ask, entry: &Entry, site: usize) -> Option<(usize, usize)> {
        let (mut candidates, mishaps) =
            (self.candidates(ask.now, entry.into()), &self.shares.users[entry.user].mishaps);
        candidates.retain(|it| !mishaps.iter().any(|(at, backoff)| *at == it.site && backoff.is_tripped()));
        candidates.retain(|it| {
            it.open
                && self.strategy.admits(ask, it)
                && !it.barred
                && it.site != site
                && self.sites[it.site].is_trusted(ask.now)
        });
        self.strategy.choose(ask, &candidates).map(|(best, _)| (best.site, best.cluster))
    }

    /// Withdraws a queued job, and holds the opening for it until its site has answered.
    fn start_move(&mut self, now: Time, id: JobId, target: (usize, usize)) {
        self.withdraw(id, Withdrawal::OpeningElsewhere);
        if let Some(open) = self.jobs.get_mut(&id).and_then(|entry| entry.attempt_mut()) {
            open.moving_to = Some(target);
            self.claim(now, id, target);
        }
    }
}
