//! A generated lab: three generations of machines, and apps that differ in where they run well and how they scale.

use gridmoot_api::Time;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_distr::{Exp1, StandardNormal};
use rand_pcg::Pcg64Mcg;

/// Machines of one kind.
pub struct Class {
    pub nodes: usize,
    pub cpus: u32,
    /// What the benchmark says.
    pub speed: f64,
}

pub const CLASSES: [Class; 3] = [
    Class { nodes: 8, cpus: 8, speed: 1.0 },
    Class { nodes: 4, cpus: 8, speed: 1.8 },
    Class { nodes: 2, cpus: 16, speed: 3.0 },
];
const APPS: usize = 16;
/// The nodes, and CPUs on each, that parallel jobs ask for.
const SHAPES: [(u32, u32); 6] = [(1, 2), (1, 4), (1, 4), (1, 8), (2, 8), (4, 4)];
/// The spread, as a standard deviation of logarithms, of an app's speed on a class round the benchmark's,
const AFFINITY_SPREAD: f64 = 0.4;
/// and of one run's work round its app's.
const RUN_SPREAD: f64 = 0.3;

pub struct App {
    speeds: [f64; CLASSES.len()],
    serial: f64,
}

impl App {
    pub fn efficiency(&self, cpus: u32) -> f64 {
        1.0 / (1.0 + self.serial * f64::from(cpus - 1))
    }

    /// Work done in a second.
    pub fn rate(&self, class: usize, cpus: u32) -> f64 {
        self.speeds[class] * f64::from(cpus) * self.efficiency(cpus)
    }
}

pub struct Submission {
    pub at: Time,
    pub app: usize,
    pub nodes: u32,
    pub cpus: u32,
    /// Seconds on one CPU of speed 1. No policy sees it.
    pub work: f64,
    pub walltime: Time,
}

pub struct Workload {
    pub apps: Vec<App>,
    pub jobs: Vec<Submission>,
}

impl Workload {
    pub fn generate(jobs: usize, load: f64, seed: u64) -> Self {
        let rng = &mut Pcg64Mcg::seed_from_u64(seed);
        let spread = |rng: &mut Pcg64Mcg, by: f64| (rng.sample::<f64, _>(StandardNormal) * by).exp();
        let between = |rng: &mut Pcg64Mcg, low: f64, high: f64| rng.random_range(low.ln()..high.ln()).exp();
        let app = |_| App {
            speeds: CLASSES.map(|class| class.speed * spread(rng, AFFINITY_SPREAD)),
            serial: between(rng, 0.01, 0.3),
        };
        let apps: Vec<App> = (0..APPS).map(app).collect();
        let usual_work: Vec<f64> = (0..APPS).map(|_| between(rng, 300.0, 30_000.0)).collect();

        let job = |_| {
            let app = rng.random_range(0..APPS);
            // A quarter of the apps are serial.
            let (nodes, cpus) = SHAPES.choose(rng).copied().filter(|_| app % 4 != 0).unwrap_or((1, 1));
            let work = usual_work[app] * spread(rng, RUN_SPREAD);
            let slowest =
                (0..CLASSES.len()).map(|class| work / apps[app].rate(class, nodes * cpus)).fold(0.0, f64::max);
            Submission {
                at: 0,
                app,
                nodes,
                cpus,
                work,
                walltime: (slowest * rng.random_range(1.2..3.0)).ceil() as Time,
            }
        };
        let mut jobs: Vec<Submission> = (0..jobs).map(job).collect();

        // The seconds for which a job would keep the whole cluster busy, were every CPU running its like.
        let cluster_seconds = |job: &Submission| {
            let width = job.nodes * job.cpus;
            let copies = |class: &Class| class.nodes as f64 * f64::from(class.cpus) / f64::from(width);
            job.work
                / CLASSES
                    .iter()
                    .enumerate()
                    .map(|(index, class)| copies(class) * apps[job.app].rate(index, width))
                    .sum::<f64>()
        };
        let mean_gap = jobs.iter().map(cluster_seconds).sum::<f64>() / jobs.len() as f64 / load;
        let mut clock = 0.0;
        for job in &mut jobs {
            clock += mean_gap * rng.sample::<f64, _>(Exp1);
            job.at = clock as Time;
        }
        Self { apps, jobs }
    }
}
