//! `gridmoot site`: one site broker.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};
use console::style;
use gridmoot_api::name::{SiteName, VoName};
use gridmoot_broker::{Config, SchedulerKind};
use url::Url;

use crate::{output, units};

/// Join this cluster or machine to a federation, as a site
#[derive(clap::Args)]
#[command(after_help = "Flags override the configuration file. The federation's admin makes the token with \
                        `gridmoot admin site add NAME`.")]
#[command(args_conflicts_with_subcommands = true)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    settings: Settings,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Try these settings with a real job, and say what to fix
    Check {
        #[command(flatten)]
        settings: Settings,
        /// How long the job may wait in the queue
        #[arg(long, default_value = "5m", value_name = "DURATION", value_parser = units::seconds)]
        wait: u32,
        #[command(flatten)]
        format: output::Format,
    },
}

#[derive(clap::Args)]
struct Settings {
    /// A TOML file with these settings and more
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The meta-broker's address
    #[arg(long, value_name = "URL", value_parser = units::url)]
    meta: Option<Url>,
    /// The name that the site was registered under
    #[arg(long)]
    name: Option<SiteName>,
    /// A file that holds the site's token
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// The authority of the meta-broker's certificate, if this machine does not already trust it
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// The state folder
    #[arg(long)]
    dir: Option<PathBuf>,
    /// Where jobs run; compute nodes must see it [default: DIR/work]
    #[arg(long, value_name = "DIR")]
    work_dir: Option<PathBuf>,
    /// A VO to accept, and the local account of its jobs [default account: this one, or nobody under root]
    #[arg(long, value_name = "VO[=ACCOUNT]", value_parser = vo_and_account)]
    vo: Vec<(VoName, Option<String>)>,
    /// What runs the jobs [default: the batch system that this machine is set up for, else builtin]
    #[arg(long, value_parser = units::named::<SchedulerKind>(), ignore_case = true)]
    scheduler: Option<SchedulerKind>,
    /// A partition or queue to offer [default: the batch system's default]
    #[arg(long, visible_alias = "partition", value_name = "NAME")]
    queue: Vec<String>,
    /// CPUs that the built-in scheduler offers [default: all]
    #[arg(long, value_name = "N")]
    cpus: Option<u32>,
    /// A loopback address for /healthz, /readyz and /metrics
    #[arg(long, value_name = "ADDRESS:PORT")]
    listen: Option<std::net::SocketAddr>,
    /// Run jobs on `gridmoot node` agents, which call this address, as in 0.0.0.0:7471
    #[arg(long, value_name = "ADDRESS:PORT")]
    nodes_listen: Option<std::net::SocketAddr>,
    /// The certificate chain for --nodes-listen, as PEM; beyond loopback it is needed
    #[arg(long, value_name = "FILE", requires_all = ["nodes_listen", "tls_key"])]
    tls_cert: Option<PathBuf>,
    /// Its private key, as PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
}

fn vo_and_account(text: &str) -> Result<(VoName, Option<String>)> {
    let (vo, account) = text.split_once('=').map_or((text, None), |(vo, account)| (vo, Some(account.into())));
    Ok((vo.parse()?, account))
}

impl Args {
    pub fn run(self) -> Result<()> {
        match self.command {
            None => super::run("gridmoot-site", gridmoot_broker::start(self.settings.config()?)),
            Some(Command::Check { settings, wait, format }) => {
                crate::block_on(check(settings.config()?, Duration::from_secs(wait.into()), format))
            }
        }
    }
}

async fn check(config: Config, patience: Duration, format: output::Format) -> Result<()> {
    let mut findings = Vec::new();
    gridmoot_broker::check(&config, patience, |finding| {
        if !format.json {
            let verdict = if finding.ok { style("ok  ").green() } else { style("FAIL").red() };
            output::line(format_args!("{verdict}  {}: {}", finding.step, finding.detail)).ok();
        }
        findings.push(finding);
    })
    .await;
    if format.json {
        output::line(serde_json::to_string_pretty(&findings)?)?;
    }
    match findings.into_iter().find(|finding| !finding.ok) {
        Some(finding) => bail!("the site is not ready: {}", finding.detail),
        None => Ok(()),
    }
}

impl Settings {
    fn config(self) -> Result<Config> {
        let file: Config = self.config.as_deref().map(gridmoot_platform::config::load).transpose()?.unwrap_or_default();
        let mut config = Config {
            source: self.config,
            meta: self.meta.or(file.meta),
            name: self.name.or(file.name),
            token_file: self.token_file.or(file.token_file),
            ca_file: self.ca_file.or(file.ca_file),
            dir: self.dir.or(file.dir),
            work_dir: self.work_dir.or(file.work_dir),
            scheduler: self.scheduler.or(file.scheduler),
            listen: self.listen.or(file.listen),
            ..file
        };
        config.builtin.cpus = self.cpus.or(config.builtin.cpus);
        if let Some(address) = self.nodes_listen {
            let listen = &mut config.cluster.get_or_insert_default().listen;
            listen.address = address;
            listen.tls_cert = self.tls_cert.or(listen.tls_cert.take());
            listen.tls_key = self.tls_key.or(listen.tls_key.take());
        }
        if !self.queue.is_empty() {
            config.batch.queues = self.queue;
        }
        for (name, account) in self.vo {
            let vo = config.vos.entry(name).or_default();
            vo.account = account.or(vo.account.take());
        }
        Ok(config)
    }
}
