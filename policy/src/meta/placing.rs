//! What becomes of one job whose turn has come: an offer, a move to an opening, or nothing yet.

use gridmoot_api::Time;
use gridmoot_api::explain::Placement;
use gridmoot_api::id::JobId;

use super::candidates::Seeker;
use super::entry::Entry;
use super::lineup::Item;
use super::{MetaCore, Withdrawal};
use crate::selection::{Ask, Candidate, WIDE_CPUS};

impl MetaCore {
    /// Where the job should go now, if anywhere.
    pub(super) fn choose<'a>(&'a self, ask: &Ask, seeker: Seeker<'a>) -> Option<(Candidate<'a>, Placement)> {
        let mut candidates = self.candidates_among(ask.now, seeker, |site| self.might_take(site, ask));
        candidates.retain(|candidate| self.welcomes(ask, candidate));
        self.strategy.choose(ask, &candidates)
    }

    /// A site's queue serves its places in turn whatever the shares, so a job takes none beside one of a VO that is
    /// further below its share. Narrow jobs, which do not starve without a place, yield to fellow users too, unless
    /// local users wait there and would get the CPUs.
    fn yields(&self, ask: &Ask, candidate: &Candidate) -> bool {
        let Some(user) = candidate.user else { return false };
        let (now, shares, vo) = (ask.now, &self.shares, self.shares.users[user].vo);
        let locals_wait = self.sites[candidate.site].has_local_queue();
        candidate.places.iter().any(|&(holder, cpus)| match shares.users[holder].vo {
            other if other != vo => shares.vo_standing(now, other) < shares.vo_standing(now, vo),
            _ if locals_wait => false,
            _ => {
                let narrow = cpus.max(ask.job.resources.total_cpus()) < WIDE_CPUS;
                narrow && holder != user && shares.user_usage(now, holder) < shares.user_usage(now, user)
            }
        })
    }

    pub(super) fn welcomes(&self, ask: &Ask, candidate: &Candidate) -> bool {
        !candidate.barred && self.strategy.admits(ask, candidate) && (candidate.open || !self.yields(ask, candidate))
    }

    /// Returns whether the job went somewhere. `saving` holds the VOs whose quota is being saved up for a job that has
    /// waited long.
    pub(super) fn place(&mut self, now: Time, item: &Item, saving: &mut Vec<usize>) -> bool {
        let Some(entry) = self.jobs.get(&item.job) else { return false };
        let ask = Ask { now, job: &entry.job, expected: item.expected, due: item.due <= now };
        if let Some(open) = entry.attempt() {
            let movable = self.pool.lineup.contains(item.job);
            let target = movable.then(|| self.opening_elsewhere(&ask, entry, open.site)).flatten();
            return target.map(|target| self.start_move(now, item.job, target)).is_some();
        }
        let vo = self.shares.users[entry.user].vo;
        if saving.contains(&vo) {
            return false;
        }
        if self.shares.vos[vo].full_quota(&entry.job).is_some() {
            let possible =
                self.shares.vos[vo].share.max_cpus.is_none_or(|max| max >= entry.job.resources.total_cpus().into());
            saving.extend((ask.due && possible).then_some(vo));
            return false;
        }
        let oldest = self.strategy.job_rank(&entry.job).and_then(|rank| Some((rank, self.oldest()?)));
        if oldest.is_some_and(|(rank, oldest)| {
            oldest.job.id != item.job && Some(rank) >= self.strategy.job_rank(&oldest.job)
        }) {
            return false;
        }
        let was_oldest = oldest.is_some_and(|(_, oldest)| oldest.job.id == item.job);
        let Some((best, placement)) = self.choose(&ask, entry.as_ref().into()) else {
            if !self.doom_pending && self.admission().check(&entry.job).is_err() {
                self.suspect_doom(now);
            }
            return false;
        };
        self.offer(now, item.job, (best.site, best.cluster), placement, item.expected);
        if was_oldest {
            self.changed.extend(0..self.sites.len());
        }
        true
    }

    fn oldest(&self) -> Option<&Entry> {
        let head = self.pool.heads.iter().flatten().min_by_key(|head| (head.submitted, head.job))?;
        self.jobs.get(&head.job).map(Box::as_ref)
    }

    fn opening_elsewhere(&self, ask: &Ask, entry: &Entry, site: usize) -> Option<(usize, usize)> {
        let mut candidates = self.candidates_among(ask.now, entry.into(), |site| self.might_take(site, ask));
        let mishaps = &self.shares.users[entry.user].mishaps;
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
