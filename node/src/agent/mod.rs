//! The node agent. It dials out to a site broker, runs what the built-in scheduler places on this machine, and sends
//! back what the runners write. It decides nothing, needs no shared file system, and its jobs outlive it.

mod exec;
mod files;
mod folder;
pub mod launcher;
mod machine;
mod probe;
pub mod protocol;
mod run;
mod tasks;
mod uplink;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use gridmoot_api::client::Client;
use gridmoot_api::cluster::Machine;
use gridmoot_api::id::AttemptId;
use gridmoot_api::name::VoName;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinHandle;

use self::folder::Folder;
use self::machine::LoadMeter;
use self::protocol::{Assignment, Heartbeat, Orders, Stop};
use self::run::Run;
use self::uplink::Uplink;
pub use self::uplink::explain;
use crate::affinity::{Pinner, Share};
use crate::executor::Executor;
use crate::gpus::Gpus;
use crate::spool::Workplace;

/// How long a run that the broker no longer lists gets to end by itself.
const STOP_PATIENCE: Duration = Duration::from_secs(10);

/// An agent's settings. What is left out is detected.
pub struct Config {
    /// The site broker, with this node's token.
    pub site: Client,
    /// The authority of its certificate, which jobs' launchers need too.
    pub ca_pem: Option<String>,
    /// A folder that this process alone uses.
    pub dir: PathBuf,
    pub address: Option<IpAddr>,
    pub cpus: Option<u32>,
    pub memory_mb: Option<u64>,
    pub gpus: u32,
    pub features: Vec<String>,
    pub class: Option<String>,
    pub speed: Option<f32>,
    pub allow_exec: bool,
}

/// What an agent's runs and tasks share.
struct Shared {
    uplink: Uplink,
    folder: Folder,
    machine: Machine,
    executor: Executor,
    /// Changes whenever a runner is done.
    departures: watch::Receiver<()>,
}

struct Agent {
    shared: Arc<Shared>,
    pinner: Pinner,
    gpus: Gpus,
    workplaces: BTreeMap<VoName, Arc<Workplace>>,
    runs: HashMap<AttemptId, Held>,
}

/// A run that has, or may have, files on this node.
struct Held {
    job: AttemptId,
    vo: VoName,
    follower: Option<JoinHandle<()>>,
    unlisted_since: Option<Instant>,
}

/// Returns only if the agent cannot start, or the site broker turns it away.
pub async fn run(config: Config) -> Result<()> {
    let folder = Folder::open(&config.dir, config.ca_pem.as_deref())
        .with_context(|| format!("cannot set up {}", config.dir.display()))?;
    let machine = machine::describe(&config)?;
    let (departed, mut departures) = mpsc::unbounded_channel();
    let (ring, bell) = watch::channel(());
    tokio::spawn(async move {
        while departures.recv().await.is_some() {
            ring.send_replace(());
        }
    });
    let executor = Executor::new(departed);
    let held =
        |(id, mark): (_, folder::Mark)| (id, Held { job: mark.job, vo: mark.vo, follower: None, unlisted_since: None });
    let runs = folder.marks()?.into_iter().map(held).collect();
    let pinner = Pinner::new(executor.clone());
    let shared = Arc::new(Shared { uplink: Uplink::new(config.site), folder, machine, executor, departures: bell });
    Agent { shared, pinner, gpus: Gpus::new(config.gpus), workplaces: BTreeMap::new(), runs }.serve().await
}

impl Agent {
    async fn serve(mut self) -> Result<()> {
        let mut meter = LoadMeter::default();
        let (mut trouble, mut wait) = (Some("it is starting".to_owned()), false);
        loop {
            let (store, machine) = (self.shared.folder.store, self.shared.machine.clone());
            let heartbeat = Heartbeat { store, machine, load: meter.read(), trouble: trouble.clone(), wait };
            let mut orders: Orders = self.shared.uplink.post(&["heartbeat"], &heartbeat).await?;

            trouble = self.prepare_workplaces(&orders).await.err().map(|error| format!("{error:#}"));
            wait = trouble == heartbeat.trouble;
            match &trouble {
                _ if wait => {}
                Some(trouble) => tracing::error!(node = %orders.node, "cannot run jobs: {trouble}"),
                None => tracing::info!(node = %orders.node, "ready for jobs"),
            }
            self.drop_unlisted(&orders.jobs);
            orders.jobs.iter().for_each(|job| self.carry_out(job, &orders));
            let shares = orders.jobs.iter().map(|job| Share {
                job: job.attempt,
                runs: job.runs.clone(),
                cpus: job.cpus,
                malleable: job.malleable,
            });
            self.pinner.set(shares.collect());
            for (id, task) in orders.tasks.drain(..) {
                tokio::spawn(tasks::answer(self.shared.clone(), id, task, self.runs.keys().copied().collect()));
            }
        }
    }

    async fn prepare_workplaces(&mut self, orders: &Orders) -> Result<()> {
        for (vo, account) in &orders.vos {
            if !self.workplaces.contains_key(vo) {
                let workplace = self.shared.folder.workplace(vo, account.as_deref(), &self.workplaces);
                let workplace = Arc::new(workplace.with_context(|| format!("cannot serve the VO {vo}"))?);
                self.shared.executor.adopt(&workplace).await;
                for (&id, held) in self.runs.iter().filter(|(_, held)| held.vo == *vo) {
                    self.gpus.recall(held.job, id, &workplace);
                }
                self.workplaces.insert(vo.clone(), workplace);
            }
        }
        Ok(())
    }

    fn carry_out(&mut self, job: &Assignment, orders: &Orders) {
        let Some(workplace) = self.workplaces.get(&job.vo) else { return };
        // A job that the broker has given up keeps its GPUs until it has ended.
        if !self.gpus.assign(job.attempt, job.gpus) {
            return;
        }
        for &id in &job.runs {
            if !self.runs.contains_key(&id)
                && let Err(error) = self.gpus.announce(job.attempt, id, workplace)
            {
                tracing::warn!(attempt = %id, %error, "cannot tell a job its GPUs; will try again");
                continue;
            }
            let new = || Held { job: job.attempt, vo: job.vo.clone(), follower: None, unlisted_since: None };
            let held = self.runs.entry(id).or_insert_with(new);
            held.unlisted_since = None;
            if held.follower.as_ref().is_none_or(JoinHandle::is_finished) {
                let (shared, workplace, node) = (self.shared.clone(), workplace.clone(), orders.node.clone());
                held.follower = Some(tokio::spawn(Run { shared, workplace, node, id, job: job.attempt }.follow()));
            }
            if let Some(stop) = job.stop {
                self.shared.stop(id, workplace, stop);
            }
        }
    }

    /// The broker has these jobs' ends, or has given them up.
    fn drop_unlisted(&mut self, jobs: &[Assignment]) {
        let listed: HashSet<AttemptId> = jobs.iter().map(|job| job.attempt).collect();
        self.runs.retain(|&id, held| {
            let Some(workplace) = self.workplaces.get(&held.vo).filter(|_| !listed.contains(&held.job)) else {
                return true;
            };
            held.follower.take().inspect(|follower| follower.abort());
            if self.shared.executor.runner(id).is_some() {
                let is_late = held.unlisted_since.get_or_insert_with(Instant::now).elapsed() > STOP_PATIENCE;
                self.shared.stop(id, workplace, if is_late { Stop::Kill } else { Stop::Ask });
                return true;
            }
            let (shared, workplace) = (self.shared.clone(), workplace.clone());
            tokio::task::spawn_blocking(move || {
                if let Err(error) = workplace.clean(&[id]).and_then(|()| shared.folder.forget(id)) {
                    tracing::warn!(attempt = %id, %error, "cannot remove a job's files");
                }
            });
            false
        });
        self.gpus.retain(|job| listed.contains(job) || self.runs.values().any(|held| held.job == *job));
    }
}

impl Shared {
    fn stop(&self, id: AttemptId, workplace: &Workplace, stop: Stop) {
        if stop == Stop::Kill || workplace.request_cancel(id).is_err() {
            self.executor.kill(id);
        }
    }
}
