//! A site broker's configuration. `docs/site-broker.md` describes each key.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use bytesize::ByteSize;
use gridmoot_api::client::Client;
use gridmoot_api::name::{SiteName, VoName};
use gridmoot_api::units;
use gridmoot_node::image::Images;
use gridmoot_platform::config::read_secret;
use gridmoot_platform::database::DatabaseConfig;
use gridmoot_policy::cluster::Placement;
use gridmoot_policy::site::SiteSettings;
use serde::{Deserialize, Deserializer, de};
use url::Url;

use crate::cluster::ClusterConfig;
use crate::files::FilesConfig;
use crate::scheduler::SchedulerKind;

/// Flags may fill in what a file leaves out, so even the required keys are optional here.
#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub name: Option<SiteName>,
    /// The meta-broker's address.
    pub meta: Option<Url>,
    pub token_file: Option<PathBuf>,
    /// The file that this was read from.
    #[serde(skip)]
    pub source: Option<PathBuf>,
    /// The authority of the meta-broker's certificate, if the machine does not already trust it.
    pub ca_file: Option<PathBuf>,
    /// The state folder.
    pub dir: Option<PathBuf>,
    /// Where jobs run. The compute nodes must see it under the same path.
    pub work_dir: Option<PathBuf>,
    /// Detected if left out.
    pub scheduler: Option<SchedulerKind>,
    /// Bash commands that set up each job's environment, such as `module load`.
    pub prologue: Option<String>,
    /// Features that every node has, beyond those that the scheduler reports.
    pub features: Vec<String>,
    /// The longest walltime that a grid job may ask for.
    #[serde(with = "humantime_serde")]
    pub max_walltime: Option<Duration>,
    /// The site finishes what it has and takes no more.
    pub draining: bool,
    /// How long the execution history is kept.
    #[serde(with = "humantime_serde")]
    pub history: Duration,
    /// A loopback address for health checks and metrics.
    pub listen: Option<SocketAddr>,
    pub vos: BTreeMap<VoName, VoConfig>,
    pub builtin: BuiltinConfig,
    pub cluster: Option<ClusterConfig>,
    pub batch: BatchConfig,
    pub files: FilesConfig,
    /// Without it, the site runs no images.
    pub images: Option<Images>,
    pub database: DatabaseConfig,
    pub policy: SiteSettings,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            name: None,
            meta: None,
            token_file: None,
            source: None,
            ca_file: None,
            dir: None,
            work_dir: None,
            scheduler: None,
            prologue: None,
            features: Vec::new(),
            max_walltime: None,
            draining: false,
            history: Duration::from_secs(90 * 86_400),
            listen: None,
            vos: BTreeMap::new(),
            builtin: BuiltinConfig::default(),
            cluster: None,
            batch: BatchConfig::default(),
            files: FilesConfig::default(),
            images: None,
            database: DatabaseConfig::default(),
            policy: SiteSettings::default(),
        }
    }
}

/// How the site serves one VO.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct VoConfig {
    /// The local account of its jobs: by default the broker's own, or `nobody` under root.
    pub account: Option<String>,
    /// CPUs that its jobs may hold at once.
    pub max_cpus: Option<u64>,
    /// The partitions or queues that it may use, in place of `batch.queues`.
    pub queues: Vec<String>,
    /// The batch system's account or project that its jobs are charged to.
    pub project: Option<String>,
    /// Slurm's quality of service.
    pub qos: Option<String>,
    /// More arguments for the submit command.
    pub flags: Vec<String>,
}

/// The built-in scheduler.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct BuiltinConfig {
    /// What to offer of this machine: by default all it has. More is allowed.
    pub cpus: Option<u32>,
    #[serde(deserialize_with = "binary_size")]
    pub memory: Option<ByteSize>,
    pub gpus: u32,
    pub placement: Placement,
}

/// `8G` is 8 GiB, as it is in a job that asks for it.
fn binary_size<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<ByteSize>, D::Error> {
    let bytes = units::bytes(&String::deserialize(deserializer)?);
    Ok(Some(ByteSize(bytes.ok_or_else(|| de::Error::custom("write a size as \"64G\""))?)))
}

/// Slurm, HTCondor, Grid Engine or PBS.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct BatchConfig {
    /// The partitions or queues to offer: by default the batch system's default.
    pub queues: Vec<String>,
    /// The least time between two routine polls.
    #[serde(with = "humantime_serde")]
    pub poll: Duration,
    /// How long one of the batch system's commands may take.
    #[serde(with = "humantime_serde")]
    pub timeout: Duration,
    /// How long a file written on a compute node may take to show here.
    #[serde(with = "humantime_serde")]
    pub file_lag: Duration,
    /// Grid Engine's parallel environment for jobs of several CPUs on one host.
    pub parallel_environment: String,
}

impl Default for BatchConfig {
    fn default() -> Self {
        let seconds = Duration::from_secs;
        Self {
            queues: Vec::new(),
            poll: seconds(2),
            timeout: seconds(60),
            file_lag: seconds(60),
            parallel_environment: "smp".into(),
        }
    }
}

impl Config {
    pub(crate) fn state_folder(&self) -> Result<&std::path::Path> {
        self.dir.as_deref().context("give a state folder with --dir, or set `dir`")
    }

    pub(crate) fn meta_access(&self) -> Result<MetaAccess> {
        let url = self.meta.clone().context("give the meta-broker's address with --meta, or set `meta`")?;
        let read = |path: &PathBuf| std::fs::read(path).with_context(|| format!("cannot read {}", path.display()));
        let ca_pem = self.ca_file.as_ref().map(read).transpose()?;
        let token_file =
            self.token_file.clone().context("give the site's token with --token-file, or set `token_file`")?;
        let access = MetaAccess { url, ca_pem, token_file };
        access.client()?;
        Ok(access)
    }
}

/// What it takes to call the meta-broker.
pub(crate) struct MetaAccess {
    url: Url,
    ca_pem: Option<Vec<u8>>,
    token_file: PathBuf,
}

impl MetaAccess {
    /// Reads the token afresh, so that a rotated one needs no restart.
    pub fn client(&self) -> Result<Client> {
        Ok(Client::new(self.url.clone(), &read_secret(&self.token_file)?, self.ca_pem.as_deref())?)
    }
}
