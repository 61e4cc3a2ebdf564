//! Why a job waits or went where it did, and what each site could do for it.

use gridmoot_api::explain::{Explanation, Placement, SiteProspect, Standing, Verdict};
use gridmoot_api::id::JobId;
use gridmoot_api::site::SiteState;
use gridmoot_api::{Seconds, Time};

use super::MetaCore;
use super::candidates::Seeker;
use super::entry::Attempt;
use super::foresight::likely_end;
use crate::misfit::Misses;
use crate::selection::{Ask, Candidate, ClusterView, SiteView};
use crate::{Job, fit};

/// The waits at so many busy sites are worked out from predictions, and the rest are as the sites give them.
const FORESEEN_SITES: usize = 16;

impl MetaCore {
    /// `None` if the job is not open.
    pub fn explain(&self, now: Time, job: JobId) -> Option<Explanation> {
        let entry = self.jobs.get(&job)?;
        Some(self.account_for(now, entry.as_ref().into(), entry.attempt()))
    }

    /// What would become of the job if it were submitted now. Nothing changes.
    pub fn dry_run(&self, now: Time, job: &Job) -> Explanation {
        self.account_for(now, self.stranger(job), None)
    }

    pub(super) fn stranger<'a>(&self, job: &'a Job) -> Seeker<'a> {
        Seeker { job, user: self.shares.find_user(job), entry: None, unfit: &[], last: None }
    }

    fn account_for(&self, now: Time, seeker: Seeker, attempt: Option<&Attempt>) -> Explanation {
        let mut sites = self.site_prospects(now, seeker);
        let turn_s = if attempt.is_none() { self.wait_for_turn(seeker) } else { 0 };
        sites.iter_mut().filter_map(|prospect| prospect.expected_start.as_mut()).for_each(|start| *start += turn_s);
        let (standing, chosen) = match attempt {
            Some(open) => {
                let (site, placement) = (self.sites[open.site].name.clone(), open.placement);
                if let Some(own) = sites.iter_mut().find(|prospect| prospect.site == site) {
                    (own.verdict, own.message) = (Verdict::Chosen, Verdict::Chosen.to_string());
                    let (run, promised) =
                        (open.projected.or(own.expected_run_s).unwrap_or(open.expected.run), open.promised.max(now));
                    let likely = || self.likely_start(now, seeker.job, run, (open.site, open.cluster));
                    let start = open.started.or_else(|| Some(likely()?.min(promised))).unwrap_or(promised);
                    (own.expected_start, own.expected_run_s) = (Some(start), Some(run));
                }
                let standing = match open.started {
                    Some(_) => Standing::Running { site: site.clone(), placement },
                    None => Standing::Queued { site: site.clone(), placement },
                };
                (standing, Some(site))
            }
            None => {
                let standing = self.standing_in_pool(now, seeker, &sites);
                let (Standing::CanStart { site } | Standing::NoOpening { site }) = &standing else {
                    return self.explanation(now, seeker, standing, None, sites);
                };
                (standing.clone(), Some(site.clone()))
            }
        };
        sites.sort_by_key(|prospect| Some(&prospect.site) != chosen.as_ref());
        let best = sites.first().filter(|prospect| Some(&prospect.site) == chosen.as_ref());
        let times = best.and_then(|best| best.expected_start.zip(best.expected_run_s));
        self.explanation(now, seeker, standing, times, sites)
    }

    fn explanation(
        &self,
        now: Time,
        seeker: Seeker,
        standing: Standing,
        times: Option<(Time, Seconds)>,
        sites: Vec<SiteProspect>,
    ) -> Explanation {
        let (job, predicted) = (seeker.job, self.run_time(now, seeker));
        let at_its_site = |run: Seconds| {
            [predicted.low, predicted.high]
                .map(|end| (end.saturating_mul(run) / predicted.likely).min(job.resources.walltime_s.into()).max(1))
        };
        let bound = self.waits.bound(job.resources.total_cpus(), job.resources.walltime_s.into());
        Explanation {
            message: standing.to_string(),
            standing,
            expected_start: times.map(|(start, _)| start),
            expected_finish: times.map(|(start, run)| likely_end(now, start, run, job)),
            run_range_s: times.map(|(_, run)| at_its_site(run)),
            wait_bound_s: bound.map(|bound| bound.max(times.map_or(now, |(start, _)| start) - job.submitted)),
            sites,
        }
    }

    /// How long the sites that could run the job need for its owner's jobs that are ahead of it in the pool.
    fn wait_for_turn(&self, seeker: Seeker) -> Seconds {
        let able =
            self.sites.iter().filter(|site| self.is_able(site, seeker.job)).filter_map(|site| site.view.as_ref());
        let cpus: f64 = able.map(|view| view.load.cpus as f64).sum();
        let work = seeker.user.map_or(0.0, |user| self.pool.work_ahead(user, seeker.job));
        (work / cpus.max(1.0)).min(u32::MAX.into()) as Seconds
    }

    fn standing_in_pool(&self, now: Time, seeker: Seeker, sites: &[SiteProspect]) -> Standing {
        let job = seeker.job;
        if let Err(misfit) = self.admission().check(job) {
            return Standing::Impossible { misfit };
        }
        if let Some((limit, unit)) = self.shares.find_vo(&job.vo).and_then(|vo| self.shares.vos[vo].full_quota(job)) {
            return Standing::Quota { limit, unit: unit.into() };
        }
        let ask = Ask { now, job, expected: self.expect(now, seeker), due: false };
        match (self.choose(&ask, seeker), sites.first()) {
            (Some((best, _)), _) if best.open => Standing::CanStart { site: best.name.clone() },
            (Some((best, placement)), _) if placement != Placement::Pipeline => {
                Standing::NoOpening { site: best.name.clone() }
            }
            (_, Some(first)) if first.expected_start.is_some() => Standing::NoOpening { site: first.site.clone() },
            (_, Some(_)) => Standing::NoSiteAvailable,
            (_, None) => Standing::NoSiteYet,
        }
    }

    fn site_prospects(&self, now: Time, seeker: Seeker) -> Vec<SiteProspect> {
        let run = self.predict(now, seeker);
        let open_to_vo = self.sites.iter().enumerate().filter_map(|(place, site)| {
            Some((place, site.view.as_ref().filter(|view| view.summary.vos.contains(&seeker.job.vo))?))
        });
        let mut sites: Vec<_> =
            open_to_vo.map(|(place, view)| self.site_prospect(now, seeker, run, place, view)).collect();
        let finish =
            |it: &SiteProspect| it.expected_start.zip(it.expected_run_s).map_or(Time::MAX, |(start, run)| start + run);
        sites.sort_by_key(finish);
        let busy = sites.iter_mut().filter(|it| matches!(it.verdict, Verdict::Busy { .. }));
        busy.take(FORESEEN_SITES).for_each(|prospect| self.foresee(now, seeker, prospect));
        sites.sort_by_key(finish);
        sites
    }

    /// Brings a busy site's start forward to what the predictions of our own jobs there make likely.
    fn foresee(&self, now: Time, seeker: Seeker, prospect: &mut SiteProspect) {
        let (Some(&place), Some(run)) = (self.site_places.get(&prospect.site), prospect.expected_run_s) else { return };
        let likely = |it: Candidate| Some(self.likely_start(now, seeker.job, run, (place, it.cluster))? + it.lateness);
        prospect.expected_start =
            self.candidates_at(now, seeker, place).filter_map(likely).chain(prospect.expected_start).min();
    }

    fn site_prospect(&self, now: Time, seeker: Seeker, run: Seconds, place: usize, view: &SiteView) -> SiteProspect {
        let (site, job) = (&self.sites[place], seeker.job);
        let able = view
            .clusters
            .iter()
            .filter(|it| fit::could_run(&it.shape, job).is_ok() && self.reach.leads_to(&it.shape, job));
        let best = able
            .map(|it| (view.expected_wait(now, it, job), run_on(it, job, run)))
            .min_by_key(|(wait, run)| wait + run);
        let mut misses = Misses::new(job);
        let shapes = view.clusters.iter().map(|cluster| &cluster.shape);
        let shunned = |user: usize| self.shares.users[user].mishaps.iter().any(|(at, it)| *at == place && it.bars(now));
        let verdict = match (site.state(), view.full_quota(job)) {
            _ if !self.reach.weigh((&site.name, &view.summary), shapes, job, &mut misses) => {
                Verdict::Unfit { misfit: misses.misfit() }
            }
            _ if seeker.unfit.contains(&place) => Verdict::Refused,
            (SiteState::New | SiteState::Offline, _) => Verdict::Offline,
            (SiteState::Draining, _) => Verdict::Draining,
            (SiteState::Avoided, _) => Verdict::Avoided,
            _ if seeker.user.is_some_and(shunned) => Verdict::Avoided,
            (_, Some(quota)) => Verdict::Quota { max_cpus: quota.max_cpus, held_cpus: quota.held_cpus },
            _ if best.is_some_and(|(wait, _)| wait == 0) => Verdict::Open,
            _ => Verdict::Busy {
                cpus: view.load.cpus,
                busy_cpus: view.load.busy_cpus,
                queued_jobs: view.load.queued_jobs,
            },
        };
        let best = best.filter(|_| matches!(verdict, Verdict::Open | Verdict::Busy { .. }));
        SiteProspect {
            site: site.name.clone(),
            message: verdict.to_string(),
            verdict,
            expected_start: best.map(|(wait, _)| now + wait + site.lateness(now)),
            expected_run_s: best.map(|(_, run)| run),
        }
    }
}

/// How long a job takes on the cluster that takes `run` at speed 1.
pub(super) fn run_on(cluster: &ClusterView, job: &Job, run: Seconds) -> Seconds {
    ((run as f64 / fit::speed(&cluster.shape, job)).ceil() as Seconds).min(job.resources.walltime_s.into())
}
