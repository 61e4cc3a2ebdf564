//! The clusters that a job could be offered to now.

use gridmoot_api::id::JobId;
use gridmoot_api::site::SiteState;
use gridmoot_api::{Seconds, Time};

use super::MetaCore;
use super::admission::Reach;
use super::entry::Entry;
use super::site::Site;
use crate::selection::{Ask, Candidate, ClusterView, Expected, SiteView};
use crate::{Job, Placing, fit};

/// A job with what the core knows of it, which for a dry run is little.
#[derive(Clone, Copy)]
pub struct Seeker<'a> {
    pub job: &'a Job,
    pub user: Option<usize>,
    /// `None` in a dry run.
    pub entry: Option<&'a Entry>,
    pub unfit: &'a [usize],
    pub last: Option<usize>,
}

impl<'a> From<&'a Entry> for Seeker<'a> {
    fn from(entry: &'a Entry) -> Self {
        let (unfit, last) = entry.setbacks.as_ref().map_or((&[][..], None), |it| (&it.unfit, it.last));
        Self { job: &entry.job, user: Some(entry.user), entry: Some(entry), unfit, last }
    }
}

impl MetaCore {
    /// The site's clusters that could run the job, if it takes jobs now.
    #[inline]
    pub(super) fn candidates_at<'a>(
        &'a self,
        now: Time,
        seeker: Seeker<'a>,
        place: usize,
    ) -> impl Iterator<Item = Candidate<'a>> {
        let (site, job) = (&self.sites[place], seeker.job);
        let site_view = site.taking(now).filter(|view| {
            Reach::site_allows(&site.name, &view.summary, job).is_ok()
                && view.full_quota(job).is_none()
                && !seeker.unfit.contains(&place)
        });
        let clusters =
            site_view.into_iter().flat_map(|whole| whole.clusters.iter().enumerate().map(move |it| (whole, it)));
        let able = clusters
            .filter(move |(_, (_, it))| fit::could_run(&it.shape, job).is_ok() && self.reach.leads_to(&it.shape, job));
        able.map(move |(site_view, (cluster, view))| Candidate {
            site: place,
            cluster,
            name: &site.name,
            site_view,
            view,
            open: view.is_open(now, job),
            barred: site.is_barred(now, &job.resources),
            lateness: site.lateness(now),
            places: &site.places,
            user: seeker.user,
            hungry: site.is_hungry(now),
        })
    }

    /// All the candidates, less the sites where the job or its owner has had no luck, unless those are all there are.
    pub(super) fn candidates<'a>(&'a self, now: Time, seeker: Seeker<'a>) -> Vec<Candidate<'a>> {
        self.candidates_among(now, seeker, |_| true)
    }

    pub(super) fn candidates_among<'a>(
        &'a self,
        now: Time,
        seeker: Seeker<'a>,
        counts: impl Fn(&Site) -> bool,
    ) -> Vec<Candidate<'a>> {
        let mut all = Vec::new();
        for (place, _) in self.sites.iter().enumerate().filter(|(_, site)| counts(site)) {
            all.extend(self.candidates_at(now, seeker, place));
        }
        let mishaps = seeker.user.map_or(&[][..], |user| &self.shares.users[user].mishaps);
        if !mishaps.is_empty() {
            self.shun(now, seeker, &mut all, |site| {
                mishaps.iter().any(|(at, backoff)| *at == site && backoff.bars(now))
            });
        }
        if let Some(steer) = seeker.job.steer.as_ref().filter(|steer| !steer.sites.is_empty()) {
            self.shun(now, seeker, &mut all, |site| !steer.sites.contains(&self.sites[site].name));
            if let Placing::Planned { queue_at } = &steer.placing {
                let is_open = |site: &_| all.iter().any(|it| it.name == site && it.open && !it.barred);
                let best = steer.sites.iter().find(|site| is_open(site)).or(queue_at.as_ref());
                all.retain(|it| Some(it.name) == best);
            }
        } else if let Some(last) = seeker.last {
            self.shun(now, seeker, &mut all, |site| site == last);
        }
        all
    }

    pub(super) fn could_go_elsewhere(&self, now: Time, id: JobId, site: usize) -> bool {
        self.jobs.get(&id).is_some_and(|entry| self.has_other_site(now, entry.as_ref().into(), |other| other == site))
    }

    /// Whether another site promises to start the job within `limit`.
    pub(super) fn could_start_sooner_elsewhere(&self, now: Time, id: JobId, site: usize, limit: Seconds) -> bool {
        let Some(entry) = self.jobs.get(&id) else { return false };
        let ask = Ask { now, job: &entry.job, expected: Expected::default(), due: true };
        self.candidates(now, entry.as_ref().into()).iter().any(|it| it.site != site && it.expected_wait(&ask) < limit)
    }

    /// Whether the site is in good order, and could run the job once it has room.
    pub(super) fn is_able(&self, site: &Site, job: &Job) -> bool {
        let able = |it: &ClusterView| fit::could_run(&it.shape, job).is_ok() && self.reach.leads_to(&it.shape, job);
        let allows = |view: &SiteView| {
            Reach::site_allows(&site.name, &view.summary, job).is_ok() && view.clusters.iter().any(able)
        };
        site.state() == SiteState::Online && site.view.as_ref().is_some_and(allows)
    }

    fn shun(&self, now: Time, seeker: Seeker, candidates: &mut Vec<Candidate>, shunned: impl Fn(usize) -> bool) {
        if self.has_other_site(now, seeker, &shunned) {
            candidates.retain(|candidate| !shunned(candidate.site));
        }
    }

    /// Whether a site in good order, other than the excluded, could run the job once it has room.
    fn has_other_site(&self, now: Time, seeker: Seeker, excluded: impl Fn(usize) -> bool) -> bool {
        let mishaps = seeker.user.map_or(&[][..], |user| &self.shares.users[user].mishaps);
        self.sites.iter().enumerate().any(|(place, site)| {
            !excluded(place)
                && !seeker.unfit.contains(&place)
                && !mishaps.iter().any(|(at, backoff)| *at == place && backoff.bars(now))
                && self.is_able(site, seeker.job)
        })
    }
}
