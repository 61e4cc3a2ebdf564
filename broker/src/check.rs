//! Tries a site's set-up step by step, ending with a real job for each VO, and says what to fix.
//! It leaves a running broker undisturbed.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use gridmoot_api::admin::Role;
use gridmoot_api::client::ClientError;
use gridmoot_api::ending::Ending;
use gridmoot_api::id::{AttemptId, JobId};
use gridmoot_api::job::LogStream;
use gridmoot_api::name::VoName;
use gridmoot_api::spec::{JobSpec, Resources};
use gridmoot_api::summary::Cluster;
use gridmoot_node::spool::{Ticket, TicketState, Workplace};
use gridmoot_platform::state_dir::StateDir;
use serde::Serialize;
use tokio::time::{Instant, sleep};
use uuid::Uuid;

use crate::config::Config;
use crate::ground::Ground;
use crate::scheduler::{self, BatchJob, LocalScheduler, Standing};

const POLL: Duration = Duration::from_millis(250);

/// The outcome of one step.
#[derive(Debug, Serialize)]
pub struct Finding {
    pub step: String,
    pub ok: bool,
    /// What was found, or what is wrong and how to mend it.
    pub detail: String,
}

/// Hands each finding to `tell` as it is made. A probe that waits in a queue for longer than `patience` fails.
pub async fn check(config: &Config, patience: Duration, mut tell: impl FnMut(Finding)) {
    let mut note = |step: &str, outcome: Result<String>| {
        let ok = outcome.is_ok();
        tell(Finding { step: step.into(), ok, detail: outcome.unwrap_or_else(|error| format!("{error:#}")) });
    };
    if config.meta.is_some() {
        note("meta-broker", reach_meta_broker(config).await);
    }
    let (ground, scheduler) = match set_up(config).await {
        Ok((detail, ground, scheduler)) => {
            note("set-up", Ok(detail));
            (ground, scheduler)
        }
        Err(error) => return note("set-up", Err(error)),
    };
    match scheduler.snapshot().await.context("the scheduler must answer this account, on this machine") {
        Ok(snapshot) => {
            note("scheduler", describe(&snapshot.clusters));
            for (vo, workplace) in &ground.workplaces {
                let probe = Probe { config, scheduler: &*scheduler, vo, workplace };
                note(&format!("job of {vo}"), probe.run(&snapshot.clusters, patience).await);
            }
        }
        Err(error) => note("scheduler", Err(error)),
    }
    ground.remove_if_unused();
}

async fn reach_meta_broker(config: &Config) -> Result<String> {
    let client = config.meta_access()?.client()?;
    let role = match client.whoami().await {
        Err(ClientError::Refused(problem)) if problem.status == 401 => {
            bail!("{problem}: ask the federation's admin for a new site token")
        }
        answer => answer.with_context(|| format!("check the address {} and the firewall", client.url()))?,
    };
    match &role {
        Role::Site { site } if config.name.as_ref().is_none_or(|name| name == site) => {
            Ok(format!("{} knows the token of {role}", client.url()))
        }
        _ => bail!("the token is that of {role}: give this site's own token, and the name that it was made for"),
    }
}

async fn set_up(config: &Config) -> Result<(String, Ground, Arc<dyn LocalScheduler>)> {
    let state = StateDir::create(config.state_folder()?)?;
    let kind = scheduler::choose(config).await?;
    let ground = Ground::prepare(config, kind, &state)?;
    let scheduler = scheduler::build(kind, config, &ground)?;
    Ok((format!("{kind} runs jobs in {}", ground.folder().display()), ground, scheduler))
}

fn describe(clusters: &[Cluster]) -> Result<String> {
    let cpus_up = |cluster: &Cluster| -> u32 {
        let groups = cluster.classes.iter().flat_map(|class| class.nodes.iter().map(move |nodes| (class, nodes)));
        groups.filter(|(_, nodes)| nodes.up).map(|(class, nodes)| class.hardware.size.cpus * nodes.count).sum()
    };
    ensure!(
        clusters.iter().any(|cluster| cpus_up(cluster) > 0),
        "no node is up: resume some, or choose another --queue"
    );
    Ok(clusters
        .iter()
        .map(|cluster| format!("{}: {} CPUs up", cluster.name, cpus_up(cluster)))
        .collect::<Vec<_>>()
        .join("; "))
}

struct Probe<'a> {
    config: &'a Config,
    scheduler: &'a dyn LocalScheduler,
    vo: &'a VoName,
    workplace: &'a Arc<Workplace>,
}

impl Probe<'_> {
    async fn run(&self, clusters: &[Cluster], patience: Duration) -> Result<String> {
        let cluster = clusters.iter().find(|cluster| cluster.vos.as_ref().is_none_or(|vos| vos.contains(self.vo)));
        let attempt = AttemptId { job: JobId(Uuid::now_v7()), number: 1 };
        let resources = Resources { walltime_s: 30, ..Resources::default() };
        let job = BatchJob {
            attempt,
            vo: self.vo.clone(),
            workplace: self.workplace.clone(),
            cluster: cluster.context("no queue is open to it")?.name.clone(),
            resources,
            features: Vec::new(),
            predicted_run_s: None,
        };
        let ticket = Ticket {
            seal: Uuid::new_v4(),
            site: self.config.name.clone().map_or_else(|| "check".parse(), Ok)?,
            vo: self.vo.clone(),
            prologue: self.config.prologue.clone(),
            permits: Default::default(),
            spec: JobSpec { command: vec!["uname".into(), "-n".into()], resources, ..JobSpec::default() },
        };
        self.workplace.issue(attempt, &ticket).context("the job's account must be able to write in the work folder")?;
        let outcome = self.follow(&job, ticket.seal, patience).await;
        if self.workplace.withdraw(attempt)?
            && let Some(listed) = self.scheduler.snapshot().await.ok().and_then(|mut all| all.tagged.remove(&attempt))
        {
            self.scheduler.cancel(&listed).await.ok();
        }
        self.workplace.clean(&[attempt])?;
        outcome
    }

    async fn follow(&self, job: &BatchJob, seal: Uuid, patience: Duration) -> Result<String> {
        let (began, account) = (Instant::now(), &self.workplace.account.name);
        self.scheduler.submit(job).await.with_context(|| {
            format!(
                "the account {account} must be allowed to submit: check the VO's `queues`, `project`, `qos` and `flags`"
            )
        })?;
        while began.elapsed() < patience {
            sleep(POLL.max(began.elapsed() / 10)).await;
            let listed = self.scheduler.snapshot().await?.tagged.remove(&job.attempt);
            if let Some(record) = self.workplace.exit_record(job.attempt, seal) {
                ensure!(record.ending == Ending::SUCCESS, "the probe, `uname -n`, {}", record.ending);
                let node = self.workplace.log(job.attempt, LogStream::Stdout, 0, 255);
                let (node, seconds) = (String::from_utf8_lossy(&node), began.elapsed().as_secs_f64());
                return Ok(format!(
                    "ran as {account} on {}, {seconds:.1} s from submission",
                    node.trim().escape_debug()
                ));
            }
            match listed.map(|listed| listed.standing) {
                Some(Standing::Active) => {}
                Some(Standing::Stuck { reason }) => bail!("{reason}"),
                _ if let Some(notes) = self.workplace.notes(job.attempt) => bail!("the job runner failed: {notes}"),
                // Its exit record may be on its way through a shared file system.
                _ if self.workplace.ticket_state(job.attempt)? != TicketState::Waiting => {}
                _ => bail!(
                    "the probe left the queue without a trace: set `work_dir` to a folder that the compute nodes \
                     mount under the same path, and may run programs from"
                ),
            }
        }
        Err(anyhow!("the probe has not run within {patience:?}: the queue may be busy, so try a longer --wait"))
    }
}
