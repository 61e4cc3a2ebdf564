//! One week of three real machines, compressed in time, under each strategy: live on Slurm, and simulated.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs::{self, File};
use std::ops::RangeInclusive;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use futures_util::future::join_all;
use gridmoot_api::client::Client;
use gridmoot_api::job::JobState;
use gridmoot_api::spec::{JobSpec, Resources};
use gridmoot_sim_harness::metrics::{Metrics, Outcome, mean};
use gridmoot_sim_harness::trace::{Trace, TraceJob, write_swf};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use tokio::time::{Instant, sleep, sleep_until};

use crate::support::{MetaBroker, Process, Testbed, command, eventually, folder, gridmoot, is_root, run};

const STRATEGIES: [&str; 5] = ["late-binding", "best-rank", "earliest-start", "least-loaded", "random"];
/// Each site's trace, the day on which its week begins, and its nodes.
const SITES: [(&str, i64, u16); 3] = [("KTH-SP2", 160, 25), ("SDSC-SP2", 160, 32), ("SDSC-SP2", 520, 32)];
/// Slurm reserves whole nodes where the simulator counts CPUs, so a node has one CPU. It stands for this many.
const RECORDED_CPUS_PER_NODE: u32 = 4;
const DAY_S: i64 = 86_400;
/// Arrivals are compressed more than runs, so that queues form although the longest runs are cut.
const FASTER_ARRIVALS: i64 = 600;
const FASTER_RUNS: i64 = 800;
const LONGEST_RUN_S: i64 = 160;
/// Slurm's limits are whole minutes, and a site broker adds this much to a walltime.
const MARGIN_S: i64 = 15;
/// Slurm takes seconds to start and clear a job, so simulations lengthen each run by lot from one of these.
const OVERHEADS_S: [RangeInclusive<i64>; 2] = [0..=2, 2..=4];
const SIMULATIONS: u64 = 20;
const GRID_USER_MODULUS: u32 = 2;
const SLURM: &str = "SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1,bf_interval=1,\
                     bf_resolution=1,bf_window=240";

pub async fn run_all() {
    let Some(data) = std::env::var_os("GRIDMOOT_TEST_DATA").filter(|_| is_root("Slurm")) else {
        return println!("  skipped, as it needs root and GRIDMOOT_TEST_DATA");
    };
    let weeks = SITES.map(|(trace, day, _)| week(&Path::new(&data).join(format!("traces/clean/{trace}.swf.gz")), day));
    let mut federations = Vec::new();
    for strategy in STRATEGIES {
        federations.push(Live::start(strategy, &weeks).await);
    }
    let live = join_all(federations.into_iter().map(|federation| federation.play(&weeks))).await;

    for (strategy, (grid, local)) in STRATEGIES.into_iter().zip(live) {
        println!("  {strategy}, {} grid jobs and {} local", grid.jobs, local.jobs);
        show("live", [grid.mean_bsld, grid.mean_wait_s, grid.max_wait_s as f64, local.mean_bsld]);
        for overhead in OVERHEADS_S {
            let runs = Vec::from_iter((0..SIMULATIONS).map(|seed| simulate(strategy, &weeks, &overhead, seed)));
            let all = |figure: &str| Vec::from_iter(runs.iter().map(|run| run[figure].as_f64().unwrap()));
            let mut slowdowns = all("mean_bsld");
            slowdowns.sort_by(f64::total_cmp);
            let (least, most) = (slowdowns[0], slowdowns[runs.len() - 1]);
            let figures = ["mean_bsld", "mean_wait_s", "max_wait_s", "local_mean_bsld"].map(|name| mean(all(name)));
            show(&format!("simulated, {overhead:?} s more ({least:.2} to {most:.2})"), figures);
        }
    }
}

fn show(what: &str, [slowdown, wait, worst, locals]: [f64; 4]) {
    println!("    {what:<42}slowdown {slowdown:.2}, wait {wait:.0} s, at worst {worst:.0} s; locals {locals:.2}");
}

fn week(trace: &Path, day: i64) -> Vec<TraceJob> {
    let jobs = Trace::read(trace).unwrap().jobs;
    let start = jobs[0].submit + day * DAY_S;
    let compress = |seconds: i64| ((seconds + FASTER_RUNS - 1) / FASTER_RUNS).min(LONGEST_RUN_S);
    let within = jobs.into_iter().filter(|job| (start..start + 7 * DAY_S).contains(&job.submit));
    let compressed = within.map(|job| TraceJob {
        submit: (job.submit - start) / FASTER_ARRIVALS,
        run: compress(job.run),
        walltime: (compress(job.walltime) + 5 + MARGIN_S + 59) / 60 * 60 - MARGIN_S,
        cpus: job.cpus.div_ceil(RECORDED_CPUS_PER_NODE),
        ..TraceJob { id: job.id, user: job.user, ..TraceJob::default() }
    });
    compressed.collect()
}

fn simulate(strategy: &str, weeks: &[Vec<TraceJob>], overhead: &RangeInclusive<i64>, seed: u64) -> serde_json::Value {
    let (home, mut lot) = (folder(0o700), Pcg64::seed_from_u64(seed));
    // A live job has no home to favour, and a live site looks at Slurm every 2 s.
    let mut scenario = format!(
        "grid_user_modulus = {GRID_USER_MODULUS}\nsummary_period_s = 2\npolicy = {{ seed = {seed}, rank.home = 1 }}\n"
    );
    for (site, (week, (.., nodes))) in weeks.iter().zip(SITES).enumerate() {
        let jobs = week.iter().map(|job| TraceJob {
            run: job.run + lot.random_range(overhead.clone()),
            walltime: job.walltime + MARGIN_S,
            ..*job
        });
        write_swf(File::create(home.path().join(format!("{site}.swf"))).unwrap(), nodes.into(), &Vec::from_iter(jobs))
            .unwrap();
        // Slurm's backfilling reserves for every queued job.
        scenario += &format!("[[site]]\nname = 's{site}'\ntrace = '{site}.swf'\nscheduler = 'conservative'\n");
    }
    let file = home.path().join("week.toml");
    fs::write(&file, scenario).unwrap();
    serde_json::from_str(&run(gridmoot(&["sim", "run", "--json", "--selection", strategy]).arg(file)).ok()).unwrap()
}

/// A meta-broker over three Slurm clusters. Its fields stop in this order.
struct Live {
    _brokers: Vec<Process>,
    clusters: Vec<Testbed>,
    /// The grid users, by their site and number.
    users: BTreeMap<(usize, u32), Client>,
    _meta: MetaBroker,
}

impl Live {
    async fn start(strategy: &str, weeks: &[Vec<TraceJob>]) -> Self {
        let meta = MetaBroker::start(&format!("policy.selection = '{strategy}'")).await;
        let mut users = BTreeMap::new();
        for (site, week) in weeks.iter().enumerate() {
            for user in week.iter().map(|job| job.user).filter(|user| user % GRID_USER_MODULUS == 0) {
                if let Entry::Vacant(entry) = users.entry((site, user)) {
                    entry.insert(meta.user("demo", &format!("user{user}-{site}")).await);
                }
            }
        }
        let clusters = Vec::from(SITES.map(|(.., nodes)| Testbed::slurm_nodes(nodes, 1, SLURM)));
        let mut brokers = Vec::new();
        for (site, slurm) in clusters.iter().enumerate() {
            let on_slurm = |broker: &mut Command| _ = broker.envs(slurm.variables.clone());
            brokers.push(meta.add_site_with(&format!("site{site}"), on_slurm).await);
        }
        let online =
            async || meta.admin.sites().await.ok()?.sites.iter().all(|site| site.summary.is_some()).then_some(());
        eventually("the sites have reported", online).await;
        Self { _brokers: brokers, clusters, users, _meta: meta }
    }

    /// The figures of the grid's jobs, and of the local users'.
    async fn play(self, weeks: &[Vec<TraceJob>]) -> (Metrics, Metrics) {
        let start = Instant::now();
        let jobs = weeks.iter().enumerate().flat_map(|(site, week)| week.iter().map(move |job| (site, job)));
        let waits = join_all(jobs.map(async |(site, job)| {
            sleep_until(start + Duration::from_secs(job.submit as u64)).await;
            let user = self.users.get(&(site, job.user));
            let wait_s = match user {
                Some(user) => through_the_grid(user, job).await,
                None => at_home(&self.clusters[site], job).await,
            };
            (user.is_some(), Outcome { submit: 0, start: wait_s.round() as i64, run: job.run, cpus: job.cpus })
        }))
        .await;
        let of = |grid| Metrics::of(waits.iter().filter(|(is_grid, _)| *is_grid == grid).map(|&(_, outcome)| outcome));
        (of(true), of(false))
    }
}

async fn through_the_grid(user: &Client, job: &TraceJob) -> f64 {
    let resources = Resources { nodes: job.cpus, walltime_s: job.walltime as u32, ..Resources::default() };
    let spec = JobSpec { resources, ..command(&["sleep", &job.run.to_string()]) };
    let key = job.id.to_string();
    let mut job = eventually("the job is taken", async || user.submit(&spec, Some(&key)).await.ok()).await;
    while !job.state.is_final() {
        job = eventually("the meta-broker answers", async || user.wait(job.id, 30).await.ok()).await;
    }
    assert_eq!(job.state, JobState::Succeeded, "{job:?}");
    (job.started_at.unwrap() - job.submitted_at).as_seconds_f64()
}

async fn at_home(slurm: &Testbed, job: &TraceJob) -> f64 {
    let (clock, submitted) = (slurm.path().join(format!("{}.started", job.id)), chrono::Utc::now());
    let mut sbatch = tokio::process::Command::new("sbatch");
    sbatch.envs(slurm.variables.clone()).current_dir("/").arg("--output").arg(&clock);
    sbatch.args([format!("--nodes={}", job.cpus), format!("--time={}", (job.walltime + MARGIN_S) / 60)]);
    let script = format!("--wrap=date +%s.%N; exec sleep {}", job.run);
    assert!(sbatch.arg(script).output().await.unwrap().status.success());
    loop {
        sleep(Duration::from_secs(5)).await;
        if let Some(started) = fs::read_to_string(&clock).ok().and_then(|text| text.trim().parse::<f64>().ok()) {
            return started - submitted.timestamp_millis() as f64 / 1e3;
        }
    }
}
