//! A live federation's sites and jobs, written as a scenario with one trace for each site.

use std::collections::HashMap;
use std::fs::{self, File};
use std::hash::Hash;
use std::io::{self, BufWriter, Write};
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use gridmoot_api::job::Job;
use gridmoot_api::name::{UserName, VoName};
use gridmoot_api::site::Site;
use gridmoot_api::summary::{Detail, Hardware};

use crate::scenario::{self, Cluster, Scenario};
use crate::trace::{TraceJob, write_swf};

#[derive(Debug, thiserror::Error)]
pub enum ExportError {
    #[error("no site has reported any CPUs")]
    NoSites,
    #[error("no job has run to its end yet")]
    NoJobs,
    #[error("cannot write {}", path.display())]
    Write { path: PathBuf, source: io::Error },
}

/// Collects jobs in any order. Users and apps become numbers, and commands are left out.
pub struct Export {
    homes: Vec<Home>,
    users: HashMap<(VoName, UserName), u32>,
    apps: HashMap<(VoName, String), u32>,
}

/// A site, and the jobs that ran there.
struct Home {
    site: scenario::Site,
    cpus: u32,
    /// The mean over its CPUs.
    speed: f64,
    jobs: Vec<TraceJob>,
}

impl Export {
    /// Sites that have never reported a CPU are left out.
    pub fn new(sites: &[Site]) -> Result<Self, ExportError> {
        let mut homes = Vec::from_iter(sites.iter().filter_map(Home::of));
        homes.sort_by(|one, other| one.site.name.cmp(&other.site.name));
        if homes.is_empty() {
            return Err(ExportError::NoSites);
        }
        Ok(Self { homes, users: HashMap::new(), apps: HashMap::new() })
    }

    /// Ignores a job that has not run, and an array, whose elements are jobs. One whose site is gone joins the first.
    pub fn add(&mut self, job: &Job) {
        let Some((start, end)) = job.started_at.zip(job.ended_at).filter(|_| job.elements.is_none()) else { return };
        let place = self.homes.binary_search_by(|home| Some(&home.site.name).cmp(&job.site.as_ref())).unwrap_or(0);
        let (home, size) = (&mut self.homes[place], job.spec.resources);
        let run = (((end - start).as_seconds_f64() * home.speed).round() as i64).max(1);
        home.jobs.push(TraceJob {
            submit: job.submitted_at.timestamp(),
            run,
            walltime: run.max(size.walltime_s.into()),
            cpus: size.total_cpus(),
            memory_mb: size.memory_mb.saturating_mul(size.nodes.into()).try_into().unwrap_or(u32::MAX),
            user: number(&mut self.users, (job.vo.clone(), job.user.clone())),
            app: job.spec.app.clone().map_or(0, |app| number(&mut self.apps, (job.vo.clone(), app))),
            ..TraceJob::default()
        });
    }

    pub fn site_count(&self) -> usize {
        self.homes.len()
    }

    pub fn job_count(&self) -> usize {
        self.homes.iter().map(|home| home.jobs.len()).sum()
    }

    /// Returns the scenario's file. It replaces no file that is in `folder` already.
    pub fn write(mut self, folder: &Path) -> Result<PathBuf, ExportError> {
        if self.job_count() == 0 {
            return Err(ExportError::NoJobs);
        }
        fs::create_dir_all(folder).map_err(|source| ExportError::Write { path: folder.into(), source })?;
        for home in self.homes.iter_mut().filter(|home| !home.jobs.is_empty()) {
            home.jobs.sort_by_key(|job| job.submit);
            let name = format!("{}.swf", home.site.name);
            create(folder.join(&name), |file| write_swf(BufWriter::new(file), home.cpus, &home.jobs))?;
            home.site.trace = Some(name.into());
        }
        let sites = self.homes.into_iter().map(|home| home.site).collect();
        // Live sites report each change at once.
        let scenario = Scenario { sites, common_clock: true, summary_period_s: 1, ..Scenario::default() };
        create(folder.join("scenario.toml"), |mut file| {
            file.write_all(toml::to_string(&scenario).map_err(io::Error::other)?.as_bytes())
        })
    }
}

impl Home {
    fn of(live: &Site) -> Option<Self> {
        let summary = live.summary.as_ref()?;
        let mut clusters = Vec::new();
        match &summary.detail {
            Detail::Full(all) => all.iter().for_each(|it| {
                for class in &it.classes {
                    let nodes = class.nodes.iter().map(|nodes| nodes.count).fold(0, u32::saturating_add);
                    clusters.push(cluster(&class.hardware, nodes, it.max_walltime_s));
                }
            }),
            Detail::Openings(all) => all.iter().for_each(|it| {
                clusters
                    .extend(it.classes.iter().map(|class| cluster(&class.hardware, class.nodes, it.max_walltime_s)));
            }),
            Detail::Aggregate(_) => {}
        }
        clusters.retain(|cluster| cluster.nodes > 0 && cluster.cpus > 0);
        let site = scenario::Site::named(live.name.clone());
        if clusters.is_empty() {
            let cpus = NonZeroU32::new(summary.load.cpus.try_into().ok()?)?;
            let site = scenario::Site { cpus: Some(cpus), ..site };
            return Some(Self { site, cpus: cpus.get(), speed: 1.0, jobs: Vec::new() });
        }
        let size = |cluster: &Cluster| f64::from(cluster.nodes) * f64::from(cluster.cpus);
        let cpus: f64 = clusters.iter().map(size).sum();
        let speed = clusters.iter().map(|cluster| size(cluster) * f64::from(cluster.speed)).sum::<f64>() / cpus;
        Some(Self { site: scenario::Site { clusters, ..site }, cpus: cpus as u32, speed, jobs: Vec::new() })
    }
}

fn cluster(hardware: &Hardware, nodes: u32, max_walltime_s: Option<u32>) -> Cluster {
    let Hardware { arch, os, vendor, mhz, speed, features, size, .. } = hardware.clone();
    let (cpus, memory_mb, disk_mb, gpus) = (size.cpus, size.memory_mb, size.disk_mb, size.gpus);
    Cluster { nodes, cpus, memory_mb, disk_mb, gpus, arch, os, vendor, mhz, speed, features, max_walltime_s }
}

/// Numbers things from 1, in the order that they appear.
fn number<T: Eq + Hash>(numbers: &mut HashMap<T, u32>, thing: T) -> u32 {
    let next = numbers.len() as u32 + 1;
    *numbers.entry(thing).or_insert(next)
}

fn create(path: PathBuf, fill: impl FnOnce(File) -> io::Result<()>) -> Result<PathBuf, ExportError> {
    match File::create_new(&path).and_then(fill) {
        Ok(()) => Ok(path),
        Err(source) => Err(ExportError::Write { path, source }),
    }
}
