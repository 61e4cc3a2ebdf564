//! A scenario made concrete: every machine, job and outage.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use gridmoot_api::id::JobId;
use gridmoot_api::name::{SiteName, UserName, VoName};
use gridmoot_api::spec::Resources;
use gridmoot_api::{Seconds, Time};
use gridmoot_policy::Job;
use gridmoot_policy::backfill::Backfilling;
use gridmoot_policy::prediction::Label;
use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::hardware::{self, Machine};
use super::link::{self, Outage};
use super::needs;
use crate::generator::Workload;
use crate::scenario::{Failures, Scenario, ScenarioError, Site, Split};
use crate::trace::{Notes, Skip, Trace, TraceId, TraceJob};
use crate::workflow::{self, Files, Submission};

const DAY: f64 = 86_400.0;
const MAX_GENERATED_JOBS: usize = 20_000_000;
const USUAL_LINK_MB_PER_S: f64 = 100.0;
const USERS_PER_SITE: u32 = 40;

/// The traces read so far, so that the runs of a comparison read each file once.
#[derive(Default)]
pub struct Traces(Mutex<HashMap<PathBuf, Arc<Slot>>>);

/// Locked while its file is read, so that other files can be read meanwhile.
type Slot = Mutex<Option<Arc<Trace>>>;

impl Traces {
    fn read(&self, path: &Path) -> Result<Arc<Trace>, ScenarioError> {
        let slot = self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(path.into()).or_default().clone();
        let mut slot = slot.lock().unwrap_or_else(PoisonError::into_inner);
        match &*slot {
            Some(trace) => Ok(trace.clone()),
            None => Ok(slot.insert(Arc::new(Trace::read(path)?)).clone()),
        }
    }
}

/// All that a run needs.
pub struct World {
    pub(super) scenario: Scenario,
    pub(super) vo: VoName,
    pub(super) sites: Vec<SiteModel>,
    /// Lone jobs in order of submission, then the workflows' tasks. A job's id is its place here.
    pub(super) jobs: Vec<JobModel>,
    pub(super) lone_jobs: usize,
    pub(super) submissions: Vec<Submission>,
}

pub struct SiteModel {
    pub name: SiteName,
    pub scheduler: Backfilling,
    pub machines: Vec<Machine>,
    pub outages: Vec<Outage>,
    pub failures: Failures,
    pub link_bytes_per_s: f64,
    pub notes: Notes,
}

pub struct JobModel {
    pub job: Job,
    pub id: TraceId,
    pub home: usize,
    pub user: u32,
    pub grid: bool,
    /// At speed 1. Only the batch system that runs the job reads it.
    pub run: Seconds,
    /// Set for a workflow's task.
    pub files: Option<Box<Files>>,
}

/// A site with its machines and its workload.
struct Source {
    site: Site,
    machines: Vec<Machine>,
    trace: Arc<Trace>,
    /// The time in the trace that becomes 0, if the site does not choose it.
    origin: Option<Time>,
}

impl World {
    pub fn build(scenario: &Scenario, traces: &Traces) -> Result<Self, ScenarioError> {
        let sources = sources(scenario, traces)?;
        let (sites, jobs, lone_jobs, submissions) = Default::default();
        let mut world = Self { scenario: scenario.clone(), vo: name("grid"), sites, jobs, lone_jobs, submissions };
        let first_submit = |source: &Source| source.trace.jobs.first().map(|job| job.submit);
        let recorded = sources.iter().filter(|source| source.site.trace.is_some());
        let common = recorded.filter_map(first_submit).min().filter(|_| scenario.common_clock);
        let all: Vec<&Machine> = sources.iter().flat_map(|source| &source.machines).collect();
        for source in &sources {
            let origin = source.origin.or(common).or(first_submit(source)).unwrap_or(0);
            world.add_site(source, origin + (source.site.skip_days * DAY) as Time, &all);
        }
        world.jobs.sort_by_cached_key(|model| model.job.submitted);
        world.jobs.iter_mut().zip(0..).for_each(|(model, place)| model.job.id = JobId::from_number(place));
        world.lone_jobs = world.jobs.len();
        world.submissions = workflow::submissions(scenario, &world.vo, &world.sites, &mut world.jobs)?;
        let horizon = world.jobs.iter().map(|model| model.job.submitted).max().unwrap_or(0);
        for (site, source) in world.sites.iter_mut().zip(&sources) {
            let mut lot = Pcg64Mcg::seed_from_u64(Label::of((scenario.seed, "outages", &site.name)).0);
            site.outages = link::outages(&source.site.outages, &site.failures, horizon, &mut lot);
        }
        Ok(world)
    }

    /// How many jobs a run submits, workflows apart.
    pub fn job_count(&self) -> usize {
        self.lone_jobs
    }

    fn add_site(&mut self, source: &Source, origin: Time, all: &[&Machine]) {
        let (scenario, site, home) = (&self.scenario, &source.site, self.sites.len());
        let last = scenario.days.map_or(Time::MAX, |days| (days * DAY) as Time);
        let slowest = all.iter().map(|machine| f64::from(machine.hardware.speed)).fold(1.0, f64::min);
        let has_gpus = all.iter().any(|machine| machine.hardware.size.gpus > 0);
        let (mut notes, mut users, mut apps) = (source.trace.notes.clone(), FxHashMap::default(), FxHashMap::default());
        // The users of a trace that was split, or of traces on one clock, are the same people at every site.
        let realm = if source.site.trace.is_none() && source.site.load.is_none() || scenario.common_clock {
            ""
        } else {
            site.name.as_str()
        };
        for recorded in source.trace.jobs.iter().filter(|job| (0..=last).contains(&(job.submit - origin))) {
            let user: &UserName =
                users.entry(recorded.user).or_insert_with(|| name(&format!("{realm}/{}", recorded.user)));
            let app = (recorded.app > 0)
                .then(|| apps.entry(recorded.app).or_insert_with(|| Arc::from(format!("{realm}/{}", recorded.app))));
            let mut job = Job {
                app: app.cloned(),
                resources: resources(recorded, slowest, has_gpus),
                retries: scenario.retries,
                home: Some(site.name.clone()),
                ..Job::new(
                    JobId::from_number(0),
                    self.vo.clone(),
                    user.clone(),
                    recorded.submit - origin,
                    &Default::default(),
                )
            };
            let grid = recorded.user % scenario.grid_user_modulus == 0;
            let at_home = source.machines.iter().any(|machine| machine.could_run(&job));
            if !(at_home || grid && all.iter().any(|machine| machine.could_run(&job))) {
                *notes.skipped.entry(Skip::TooWide).or_default() += 1;
                continue;
            }
            if grid {
                needs::lay_over(&mut job, &scenario.requirements, all, scenario.seed);
            }
            self.jobs.push(JobModel {
                job,
                id: recorded.id,
                home,
                user: recorded.user,
                grid,
                run: recorded.run,
                files: None,
            });
        }
        let (name, machines) = (site.name.clone(), source.machines.clone());
        self.sites.push(SiteModel {
            name,
            scheduler: site.scheduler,
            machines,
            outages: Vec::new(),
            failures: site.failures.unwrap_or(scenario.failures),
            link_bytes_per_s: site.link_mb_per_s.unwrap_or(USUAL_LINK_MB_PER_S) * 1e6,
            notes,
        });
    }
}

/// One part for each CPU, or for each GPU. The walltime suffices on the slowest machine.
fn resources(job: &TraceJob, slowest: f64, has_gpus: bool) -> Resources {
    let gpus = if has_gpus { job.gpus } else { 0 };
    let nodes = match gpus {
        0 => job.cpus,
        _ if job.cpus.is_multiple_of(gpus) => gpus,
        _ => 1,
    };
    Resources {
        nodes,
        cpus: job.cpus / nodes,
        max_cpus: None,
        gpus: gpus / nodes,
        memory_mb: (job.memory_mb / nodes).into(),
        disk_mb: 0,
        walltime_s: (job.walltime as f64 / slowest).ceil() as u32,
    }
}

fn sources(scenario: &Scenario, traces: &Traces) -> Result<Vec<Source>, ScenarioError> {
    let mut lot = Pcg64Mcg::seed_from_u64(scenario.seed);
    let drawn = scenario.generate.iter().flat_map(|generate| hardware::draw_sites(generate, &mut lot));
    let sites: Vec<Site> = scenario.sites.iter().cloned().chain(drawn).collect();
    let allowance = MAX_GENERATED_JOBS / sites.len().max(1);
    let sources: Vec<_> = sites.into_par_iter().map(|site| source(scenario, traces, site, allowance)).collect();
    let mut sources = sources.into_iter().collect::<Result<Vec<_>, _>>()?;
    if let Some(split) = &scenario.split {
        sources.extend(split_up(split, &*traces.read(&split.trace)?));
    }
    let mut names = std::collections::BTreeSet::new();
    match sources.iter().find(|source| !names.insert(&source.site.name)) {
        Some(second) => Err(ScenarioError::SameName(second.site.name.clone())),
        None if sources.is_empty() => Err(ScenarioError::NoSites),
        None => Ok(sources),
    }
}

fn source(scenario: &Scenario, traces: &Traces, site: Site, allowance: usize) -> Result<Source, ScenarioError> {
    let mut machines = hardware::stated(&site)?;
    let mut trace = site.trace.as_deref().map(|path| traces.read(path)).transpose()?.unwrap_or_default();
    if machines.is_empty() && trace.cpus() > 0 {
        machines.push(Machine::pool(trace.cpus()));
    }
    let widest = machines.iter().map(Machine::cpus).min().ok_or_else(|| ScenarioError::NoCpus(site.name.clone()))?;
    if let Some(load) = site.load {
        let power: f64 = machines.iter().map(|it| f64::from(it.cpus()) * f64::from(it.hardware.speed)).sum();
        let (days, seed) = (scenario.days.ok_or(ScenarioError::NoDays)?, Label::of((scenario.seed, &site.name)).0);
        trace = Arc::new(Workload { cpus: power as u32, widest, load, days, users: USERS_PER_SITE, seed }.generate());
        if trace.jobs.len() > allowance {
            return Err(ScenarioError::TooManyJobs(MAX_GENERATED_JOBS));
        }
    }
    Ok(Source { origin: site.load.map(|_| 0), site, machines, trace })
}

fn split_up(split: &Split, whole: &Trace) -> Vec<Source> {
    let mut by_site: BTreeMap<u32, Vec<TraceJob>> = BTreeMap::new();
    whole.jobs.iter().for_each(|job| by_site.entry(job.site).or_default().push(*job));
    let origin = whole.jobs.first().map_or(0, |job| job.submit);
    let span = whole.jobs.iter().map(|job| job.submit + job.run - origin).max().unwrap_or(1) as f64;
    let mut notes = whole.notes.clone();
    let source = |(number, jobs): (u32, Vec<TraceJob>)| {
        let work: f64 = jobs.iter().map(|job| job.run as f64 * f64::from(job.cpus)).sum();
        let cpus = jobs.iter().map(|job| job.cpus).fold((work / span / split.load).ceil() as u32, u32::max);
        let stated = whole.site_names.get(&number).and_then(|name| name.parse().ok());
        let site = Site {
            scheduler: split.scheduler,
            ..Site::named(stated.unwrap_or_else(|| name(&format!("site-{number}"))))
        };
        let trace = Arc::new(Trace { jobs, notes: std::mem::take(&mut notes), ..Trace::default() });
        Source { site, machines: vec![Machine::pool(cpus)], trace, origin: Some(origin) }
    };
    by_site.into_iter().map(source).collect()
}

fn name<T: std::str::FromStr<Err: std::fmt::Debug>>(text: &str) -> T {
    text.parse().expect("the simulator makes only valid names")
}
