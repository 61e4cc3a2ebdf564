//! Whether any site could ever run a job. It needs no core, so any thread may ask.

use std::sync::Arc;

use gridmoot_api::explain::Misfit;
use gridmoot_api::id::FederationId;
use gridmoot_api::name::{SiteName, VoName};
use gridmoot_api::spec::capability::Need;
use gridmoot_api::summary::{ClassOpenings, Openings, Summary};
use rustc_hash::FxHashMap;

use super::MetaCore;
use crate::Job;
use crate::fit::{self, Lack};
use crate::misfit::Misses;
use crate::selection::SiteView;

/// What the sites can ever run, as of one moment. It is cheap to clone.
#[derive(Clone)]
pub struct Admission(Arc<Abilities>);

struct Abilities {
    reach: Reach,
    sites: Vec<(SiteName, Arc<Summary>, Vec<Openings>)>,
    /// Some registered site has never reported.
    awaited: bool,
    max_cpus: FxHashMap<VoName, u64>,
}

/// The rules that depend on a site or on the way to it, not on its nodes.
#[derive(Clone, Copy)]
pub(super) struct Reach {
    pub federation: FederationId,
    pub max_hops: usize,
}

impl Reach {
    #[inline]
    pub fn site_allows(name: &SiteName, summary: &Summary, job: &Job) -> Result<(), Lack> {
        let cpus = u64::from(job.resources.total_cpus());
        if !summary.vos.contains(&job.vo) {
            Err(Lack::Vo)
        } else if job.requires.as_ref().is_some_and(|it| !it.sites.is_empty() && !it.sites.contains(name)) {
            Err(Lack::Site)
        } else if summary.capabilities.lacks(&job.vo, needs(job)).is_some() {
            Err(Lack::Capability)
        } else if summary.allowances.iter().any(|allowance| allowance.vo == job.vo && allowance.max_cpus < cpus) {
            Err(Lack::Quota)
        } else {
            Ok(())
        }
    }

    /// Whether the way to the cluster is short enough, and passes no federation twice.
    #[inline]
    pub fn leads_to(&self, cluster: &Openings, job: &Job) -> bool {
        let route = job.route.as_deref().unwrap_or_default();
        cluster.via.is_empty()
            || (route.len() + 1 + cluster.via.len() <= self.max_hops
                && cluster.via.iter().all(|hop| *hop != self.federation && !route.contains(hop)))
    }

    /// Why none of a site's clusters can run the job, noted in `misses`; or true if one can.
    pub fn weigh<'a>(
        &self,
        (name, summary): (&SiteName, &Summary),
        clusters: impl Iterator<Item = &'a Openings>,
        job: &Job,
        misses: &mut Misses,
    ) -> bool {
        let allowed = Self::site_allows(name, summary, job);
        match allowed {
            Err(Lack::Vo) => return false,
            Err(Lack::Site) => {
                misses.note(Lack::Site, [name.as_str()], 0);
                return false;
            }
            Err(Lack::Capability) => {
                misses.note_capabilities(&summary.capabilities);
                return false;
            }
            _ => {}
        }
        for cluster in clusters {
            if !self.leads_to(cluster, job) {
                misses.note(Lack::Route, [], 0);
            } else if fit::could_run(cluster, job).is_err() {
                misses.note_cluster(cluster);
            } else if allowed.is_ok() {
                return true;
            } else {
                let quota = summary.allowances.iter().find(|allowance| allowance.vo == job.vo);
                misses.note(Lack::Quota, [], quota.map_or(0, |allowance| allowance.max_cpus));
            }
        }
        false
    }
}

impl Admission {
    /// Passes a job that some site open to its VO could run, were it idle. While no such site has reported
    /// any nodes but one still may, every job passes, and is held.
    pub fn check(&self, job: &Job) -> Result<(), Misfit> {
        self.check_among(job, |_| true)
    }

    pub(super) fn check_among(&self, job: &Job, counts: impl Fn(&SiteName) -> bool) -> Result<(), Misfit> {
        let Abilities { reach, sites, awaited, max_cpus } = &*self.0;
        let mut misses = Misses::new(job);
        if job.route.as_ref().is_some_and(|route| route.contains(&reach.federation) || route.len() >= reach.max_hops) {
            misses.note(Lack::Route, [], 0);
            return Err(misses.misfit());
        }
        if let Some(&limit) = max_cpus.get(&job.vo).filter(|&&limit| limit < job.resources.total_cpus().into()) {
            misses.note(Lack::Quota, [], limit);
            return Err(misses.misfit());
        }
        let (mut reported, mut awaited) = (false, *awaited);
        for (name, summary, clusters) in sites.iter().filter(|(_, summary, _)| summary.vos.contains(&job.vo)) {
            if counts(name) && reach.weigh((name, summary), clusters.iter(), job, &mut misses) {
                return Ok(());
            }
            let has_nodes = clusters.iter().any(|cluster| fit::total_cpus(cluster) > 0);
            (reported, awaited) = (reported || has_nodes, awaited || !has_nodes);
        }
        if awaited && !reported { Ok(()) } else { Err(misses.misfit()) }
    }
}

fn needs(job: &Job) -> &[Need] {
    job.requires.as_ref().map_or(&[], |requires| &requires.needs)
}

impl MetaCore {
    /// Puts in place of each URL that a job needs the deepest published location that holds it. The same sites then
    /// fit, and jobs that differ only in their files share a bucket of the pool.
    pub(super) fn generalise_needs(&self, job: &mut Job) {
        let Some(requires) = job.requires.as_mut().filter(|requires| !requires.needs.is_empty()) else { return };
        let views = || self.sites.iter().filter_map(|site| site.view.as_ref());
        let needs = &mut Arc::make_mut(requires).needs;
        for need in needs.iter_mut() {
            if let Need::Read(url) | Need::Write(url) = need {
                let holders = views().flat_map(|view| &view.summary.capabilities.locations);
                let holders = holders.filter(|location| location.allows(&job.vo, url, false));
                if let Some(deepest) = holders.max_by_key(|location| location.url.path().len()) {
                    *url = deepest.url.clone();
                }
            }
        }
        needs.sort();
        needs.dedup();
    }

    /// The check for new jobs. It is made again only when what the sites can run has changed.
    pub fn admission(&self) -> Admission {
        let build = || {
            let registered = || self.sites.iter().filter(|site| !site.removed);
            let sites = registered().filter_map(|site| {
                let view = site.view.as_ref()?;
                Some((
                    site.name.clone(),
                    view.summary.clone(),
                    view.clusters.iter().map(|it| it.shape.clone()).collect(),
                ))
            });
            let max_cpus = self.shares.vos.iter().filter_map(|vo| Some((vo.name.clone(), vo.share.max_cpus?)));
            let awaited = registered().any(|site| site.view.is_none());
            Admission(Arc::new(Abilities {
                reach: self.reach,
                sites: sites.collect(),
                awaited,
                max_cpus: max_cpus.collect(),
            }))
        };
        self.admission.get_or_init(build).clone()
    }
}

/// Whether two views of a site agree on what it can ever run.
pub(super) fn equally_able(one: &SiteView, other: &SiteView) -> bool {
    let same_class = |(one, other): (&ClassOpenings, &ClassOpenings)| {
        one.nodes == other.nodes && (Arc::ptr_eq(&one.hardware, &other.hardware) || one.hardware == other.hardware)
    };
    let same_cluster = |one: &Openings, other: &Openings| {
        (one.max_walltime_s, &one.vos, &one.via, one.classes.len())
            == (other.max_walltime_s, &other.vos, &other.via, other.classes.len())
            && one.classes.iter().zip(&other.classes).all(same_class)
    };
    let (quotas, other_quotas) = (one.allowances.iter(), other.allowances.iter());
    one.summary.vos == other.summary.vos
        && one.summary.capabilities == other.summary.capabilities
        && quotas.map(|it| (&it.vo, it.max_cpus)).eq(other_quotas.map(|it| (&it.vo, it.max_cpus)))
        && one.clusters.len() == other.clusters.len()
        && one.clusters.iter().zip(&other.clusters).all(|(one, other)| same_cluster(&one.shape, &other.shape))
}
