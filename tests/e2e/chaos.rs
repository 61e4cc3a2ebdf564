//! Real processes under faults picked at random: brokers, node agents, databases and `slurmctld` are killed, links are
//! cut and a disk fills. No job may be dropped, stuck or run twice.
//!
//! `GRIDMOOT_CHAOS_JOBS` sets the number of jobs, and `GRIDMOOT_CHAOS_SEED` the order of the faults.

use std::collections::{BTreeMap, HashMap};
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use futures_util::StreamExt;
use gridmoot_api::ending::Reason;
use gridmoot_api::job::{JobState, LogStream};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use crate::support::*;

const JOBS_BETWEEN_FAULTS: usize = 20;
/// How long a cut or a full disk lasts.
const OUTAGE: Duration = Duration::from_millis(1500);

#[derive(Clone, Copy, Debug)]
enum Fault {
    MetaBroker,
    MetaDatabase,
    SiteBroker(usize),
    SiteDatabase(&'static str),
    Agent(usize),
    Controller,
    Link,
    Disk,
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

/// Relays connections to `target` while the returned switch is on. Turning it off cuts those that are open.
async fn relay(target: String) -> (String, watch::Sender<bool>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (url, (switch, is_on)) = (format!("http://{}", listener.local_addr().unwrap()), watch::channel(true));
    tokio::spawn(async move {
        while let Ok((mut near, _)) = listener.accept().await {
            let (target, mut is_on) = (target.clone(), is_on.clone());
            tokio::spawn(async move {
                let copy =
                    async { tokio::io::copy_bidirectional(&mut near, &mut TcpStream::connect(target).await?).await };
                tokio::select! {
                    _ = is_on.wait_for(|on| !on) => {}
                    _ = copy => {}
                }
            });
        }
    });
    (url, switch)
}

/// A small file system of the test's own, for one site's database and jobs.
struct SmallDisk(tempfile::TempDir);

impl SmallDisk {
    fn mount() -> Self {
        let folder = folder(0o755);
        run(Command::new("mount").args(["-t", "tmpfs", "-o", "size=200m,mode=755", "tmpfs"]).arg(folder.path())).ok();
        Self(folder)
    }

    fn filler(&self) -> PathBuf {
        self.0.path().join("filler")
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        run(Command::new("umount").arg("--lazy").arg(self.0.path()));
    }
}

/// A site whose jobs run on two node agents, which keep their files in `ground`.
async fn site_with_agents(federation: &Federation, ground: &Path) -> (Process, Vec<Process>) {
    // On an address of this process's own, nothing else can take the port while the broker restarts.
    let own = Ipv4Addr::from_bits(Ipv4Addr::new(127, 64, 0, 0).to_bits() + std::process::id());
    let address = TcpListener::bind((own, 0)).await.unwrap().local_addr().unwrap();
    let url = format!("http://{address}");
    let site = federation.add_site("lab", |site| _ = site.args(["--vo=demo", &format!("--nodes-listen={address}")]));
    let site = site.await;
    let start = |node: &str| {
        let (mut add, token_file) = (gridmoot(&["cluster", "add", node]), federation.private(&format!("{node}.token")));
        add.env("GRIDMOOT_SITE_URL", &url)
            .env("GRIDMOOT_OPERATOR_TOKEN_FILE", federation.private("lab/operator.token"));
        gridmoot_platform::config::write_secret(&token_file, &run(&mut add).ok()).unwrap();
        let mut agent = gridmoot(&["node", "--site", &url, "--cpus=2"]);
        agent.arg("--token-file").arg(token_file).arg("--dir").arg(ground.join(node));
        Process::start(agent, &federation.private(&format!("{node}.log")))
    };
    let agents = ["a1", "a2"].map(start).into();
    eventually("the agents have joined", async || {
        let lab = federation.admin.sites().await.ok()?.sites.into_iter().find(|site| site.name.as_str() == "lab")?;
        (lab.summary?.load.cpus == 4).then_some(())
    })
    .await;
    (site, agents)
}

/// Kills the private PostgreSQL of the service whose state is in `state`, if it is running.
fn kill_database(state: &Path) {
    let data = state.join("postgres").canonicalize().unwrap();
    let pid = std::fs::read_to_string(data.join("postmaster.pid")).unwrap_or_default();
    let Some(pid) = pid.lines().next().and_then(|pid| pid.parse().ok()) else { return };
    if std::fs::read_link(format!("/proc/{pid}/cwd")).is_ok_and(|folder| folder == data) {
        kill(Pid::from_raw(pid), Signal::SIGKILL).ok();
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn every_job_ends_and_none_runs_twice_whatever_fails() {
    if !is_root("faults on Slurm and a disk") {
        return;
    }
    let mut federation = Federation::up(0, 1).await;
    let (slurm, disk) = (Testbed::slurm(4, ""), SmallDisk::mount());
    let (url, link) = relay(federation.member.url().authority().into()).await;
    std::os::unix::fs::symlink(disk.0.path(), federation.private("small")).unwrap();
    let builtin = |site: &mut Command| _ = site.args(["--vo=demo", "--scheduler=builtin", "--cpus=4"]);
    let ground = folder(0o755);
    let (lab, mut agents) = site_with_agents(&federation, ground.path()).await;
    let mut sites = [
        lab,
        federation.add_site("small", builtin).await,
        federation.add_site_through(&url, "far", builtin).await,
        federation
            .add_site("slurm", |site| _ = site.args(["--vo=demo", "--scheduler=slurm"]).envs(slurm.variables.clone()))
            .await,
    ];

    let (member, ledger) = (federation.member.clone(), federation.shared("ledger"));
    let count = setting("GRIDMOOT_CHAOS_JOBS", 300) as usize;
    let mut random = rand_pcg::Pcg64::seed_from_u64(setting("GRIDMOOT_CHAOS_SEED", 1));
    let marks = || std::fs::read_to_string(&ledger).unwrap_or_default();
    let (mut deck, mut ids) = (Vec::new(), Vec::new());
    // Slurm drains a node on which it has reused the id of a running job, and only an operator can undo that.
    let resume = || slurm.shell("scontrol update nodename=n1 state=resume || true");
    while ids.len() < count {
        let numbers = ids.len()..count.min(ids.len() + JOBS_BETWEEN_FAULTS);
        let under_way = numbers.start.saturating_sub(3 * JOBS_BETWEEN_FAULTS);
        eventually("jobs make progress", async || (marks().lines().count() >= under_way).then_some(())).await;
        let submissions = futures_util::stream::iter(numbers).map(async |number| {
            let spec = shell(&format!("echo {number} >>{}; sleep 0.2; echo {number}", ledger.display()));
            eventually("a job is taken", async || member.submit(&spec, Some(&number.to_string())).await.ok()).await.id
        });
        ids.extend(submissions.buffered(8).collect::<Vec<_>>().await);

        if deck.is_empty() {
            deck.extend([Fault::MetaBroker, Fault::MetaDatabase, Fault::Controller, Fault::Link, Fault::Disk]);
            deck.extend(
                (0..sites.len()).map(Fault::SiteBroker).chain(["small", "far", "lab"].map(Fault::SiteDatabase)),
            );
            deck.extend((0..agents.len()).map(Fault::Agent));
            deck.shuffle(&mut random);
        }
        match deck.pop().unwrap() {
            Fault::MetaBroker => federation.restart().await,
            Fault::MetaDatabase => kill_database(&federation.private("gridmoot")),
            Fault::SiteBroker(site) => sites[site].restart(),
            Fault::SiteDatabase(site) => kill_database(&federation.private(site)),
            Fault::Agent(agent) => agents[agent].restart(),
            Fault::Controller => slurm.control("crash"),
            Fault::Link => {
                link.send_replace(false);
                tokio::time::sleep(OUTAGE).await;
                link.send_replace(true);
            }
            Fault::Disk => {
                std::io::copy(&mut std::io::repeat(1), &mut std::fs::File::create(disk.filler()).unwrap()).unwrap_err();
                tokio::time::sleep(OUTAGE).await;
                std::fs::remove_file(disk.filler()).unwrap();
            }
        }
        resume();
        // As a service manager would, for a broker whose start met the next fault.
        sites.iter_mut().chain(&mut agents).for_each(Process::revive);
    }

    let mut jobs = Vec::new();
    for &id in &ids {
        let over = async || {
            let job = member.wait(id, 2).await.ok().filter(|job| job.state.is_final());
            if job.is_none() {
                resume();
                sites.iter_mut().chain(&mut agents).for_each(Process::revive);
            }
            job
        };
        jobs.push(eventually(&format!("{id} ends"), over).await);
    }
    let mut runs: HashMap<usize, usize> = HashMap::new();
    marks().lines().for_each(|line| *runs.entry(line.parse().unwrap()).or_default() += 1);
    let mut outcomes: BTreeMap<_, usize> = BTreeMap::new();
    for (number, job) in jobs.iter().enumerate() {
        let (times, site) = (runs.get(&number).copied().unwrap_or(0), job.site.as_ref().unwrap().as_str());
        if job.state == JobState::Succeeded {
            assert_eq!((times, log(&member, job.id, LogStream::Stdout).await), (1, format!("{number}\n")), "{job:?}");
        } else {
            // Slurm kills the running jobs that it has forgotten.
            assert!(site == "slurm" && job.reason == Some(Reason::Lost) && times <= 1, "ran {times} times: {job:?}");
        }
        *outcomes.entry((site, job.state.to_string())).or_default() += 1;
    }
    eprintln!("{outcomes:?}");
}
