//! Ten days of three real machines, compressed in time, under each strategy: live on Slurm, and simulated.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs::{self, File};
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

const STRATEGIES: [&str; 5] = ["late-binding", "earliest-start", "least-loaded", "best-rank", "random"];
/// Each site's trace, its first day, and its nodes. Slurm reserves whole nodes where the simulator counts CPUs, so a
/// node has one CPU, and jobs are narrowed to match.
const SITES: [(&str, i64, u16); 3] = [("KTH-SP2", 70, 25), ("SDSC-SP2", 430, 16), ("SDSC-SP2", 150, 16)];
const DAY_S: i64 = 86_400;
const DAYS: i64 = 10;
const FASTER: i64 = 600;
const LONGEST_RUN_S: i64 = 160;
/// Slurm's limits are whole minutes, and a site broker adds this much to a walltime.
const MARGIN_S: i64 = 15;
/// Federations for each strategy. One small accident reorders a queue, so single runs differ by a sixth.
const LIVE_RUNS: usize = 2;
const SIMULATIONS: u64 = 20;
/// Slurm takes part of a second to start and clear a job, so this share of simulated runs is a second longer.
const LENGTHENED: f64 = 0.25;
/// A live site hears of local jobs by polling. The simulator's whole seconds of delay lie either side of that.
const DELAYS_S: [u32; 2] = [0, 1];
const GRID_USER_MODULUS: u32 = 2;
const SLURM: &str = "SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1,bf_interval=1,\
                     bf_resolution=1,bf_window=240";

pub async fn run_all() {
    let Some(data) = std::env::var_os("GRIDMOOT_TEST_DATA").filter(|_| is_root("Slurm")) else {
        return println!("  skipped, as it needs root and GRIDMOOT_TEST_DATA");
    };
    let traces = Path::new(&data).join("traces/clean");
    let workloads = SITES.map(|(trace, day, nodes)| workload(&traces.join(format!("{trace}.swf.gz")), day, nodes));
    let mut federations = Vec::new();
    for strategy in STRATEGIES.into_iter().flat_map(|strategy| [strategy; LIVE_RUNS]) {
        federations.push(Live::start(strategy, &workloads).await);
    }
    let live = join_all(federations.into_iter().map(|federation| federation.play(&workloads))).await;

    println!("  {} grid jobs and {} local", live[0].0.jobs, live[0].1.jobs);
    for (strategy, runs) in STRATEGIES.into_iter().zip(live.chunks(LIVE_RUNS)) {
        println!("  {strategy}");
        let figures = |(grid, local): &(Metrics, Metrics)| {
            [grid.mean_bsld, grid.mean_wait_s, grid.max_wait_s as f64, local.mean_bsld]
        };
        show("live", runs.iter().map(figures).collect());
        for delay_s in DELAYS_S {
            let runs = (0..SIMULATIONS).map(|seed| simulate(strategy, &workloads, delay_s, seed));
            show(&format!("simulated, {delay_s} s delay"), runs.collect());
        }
    }
}

/// The grid jobs' mean slowdown, mean wait and worst wait, and the local users' mean slowdown.
type Figures = [f64; 4];

fn show(what: &str, mut runs: Vec<Figures>) {
    let [slowdown, wait, worst, locals] = std::array::from_fn(|figure| mean(runs.iter().map(|run| run[figure])));
    runs.sort_by(|one, other| one[0].total_cmp(&other[0]));
    let range = format!("{:.2} to {:.2}", runs[0][0], runs[runs.len() - 1][0]);
    println!(
        "    {what:<22}slowdown {slowdown:.2} ({range}), wait {wait:.0} s, at worst {worst:.0} s; locals {locals:.2}"
    );
}

fn workload(trace: &Path, day: i64, nodes: u16) -> Vec<TraceJob> {
    let trace = Trace::read(trace).unwrap();
    let start = trace.jobs[0].submit + day * DAY_S;
    let compress = |seconds: i64| ((seconds + FASTER - 1) / FASTER).min(LONGEST_RUN_S);
    let within = trace.jobs.iter().filter(|job| (start..start + DAYS * DAY_S).contains(&job.submit));
    let compressed = within.map(|job| TraceJob {
        submit: (job.submit - start) / FASTER,
        run: compress(job.run),
        walltime: (compress(job.walltime) + 5 + MARGIN_S + 59) / 60 * 60 - MARGIN_S,
        cpus: (job.cpus * u32::from(nodes)).div_ceil(trace.cpus()),
        ..TraceJob { id: job.id, user: job.user, ..TraceJob::default() }
    });
    compressed.collect()
}

fn simulate(strategy: &str, workloads: &[Vec<TraceJob>], delay_s: u32, seed: u64) -> Figures {
    let (home, mut lot) = (folder(0o700), Pcg64::seed_from_u64(seed));
    // A live job has no home to favour.
    let mut scenario = format!(
        "grid_user_modulus = {GRID_USER_MODULUS}\nsummary_period_s = 1\nmessage_delay_s = {delay_s}\n\
         policy = {{ seed = {seed}, rank.home = 1 }}\n"
    );
    for (site, (workload, (.., nodes))) in workloads.iter().zip(SITES).enumerate() {
        let jobs = Vec::from_iter(workload.iter().map(|job| TraceJob {
            run: job.run + i64::from(lot.random_bool(LENGTHENED)),
            walltime: job.walltime + MARGIN_S,
            ..*job
        }));
        write_swf(File::create(home.path().join(format!("{site}.swf"))).unwrap(), nodes.into(), &jobs).unwrap();
        // Slurm's backfilling reserves for every queued job.
        scenario += &format!("[[site]]\nname = 's{site}'\ntrace = '{site}.swf'\nscheduler = 'conservative'\n");
    }
    let file = home.path().join("scenario.toml");
    fs::write(&file, scenario).unwrap();
    let printed = run(gridmoot(&["sim", "run", "--json", "--selection", strategy]).arg(file)).ok();
    let figures: serde_json::Value = serde_json::from_str(&printed).unwrap();
    ["mean_bsld", "mean_wait_s", "max_wait_s", "local_mean_bsld"].map(|name| figures[name].as_f64().unwrap())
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
    async fn start(strategy: &str, workloads: &[Vec<TraceJob>]) -> Self {
        let meta = MetaBroker::start(&format!("policy.selection = '{strategy}'")).await;
        let mut users = BTreeMap::new();
        for (site, workload) in workloads.iter().enumerate() {
            for user in workload.iter().map(|job| job.user).filter(|user| user % GRID_USER_MODULUS == 0) {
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
    async fn play(self, workloads: &[Vec<TraceJob>]) -> (Metrics, Metrics) {
        let start = Instant::now();
        let jobs =
            workloads.iter().enumerate().flat_map(|(site, workload)| workload.iter().map(move |job| (site, job)));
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
