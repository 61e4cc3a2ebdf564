//! The meta-broker's configuration file.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use gridmoot_api::name::{SiteName, VoName};
use gridmoot_platform::database::DatabaseConfig;
use gridmoot_platform::http::ListenConfig;
use gridmoot_policy::meta::MetaSettings;
use serde::Deserialize;
use url::Url;

use crate::auth::IssuerConfig;
use crate::comparison::Simulator;
use crate::files::FilesConfig;
use crate::tes::TesConfig;
use crate::workflows::WorkflowSettings;

const DAY: Duration = Duration::from_secs(86_400);

/// Everything that a meta-broker is told. It has no `Debug`, as the database's URL may hold a password.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The state folder. It must be set.
    pub dir: PathBuf,
    pub listen: ListenConfig,
    pub database: DatabaseConfig,
    /// Outside issuers whose tokens are accepted.
    #[serde(rename = "issuer")]
    pub issuers: Vec<IssuerConfig>,
    pub policy: MetaSettings,
    pub workflows: WorkflowSettings,
    pub limits: Limits,
    pub retention: Retention,
    pub files: FilesConfig,
    pub tes: TesConfig,
    /// The federations that this one joins, each under a name of its admin's choosing.
    pub peers: BTreeMap<SiteName, PeerConfig>,
    /// For the dashboard's comparison of policies. The program sets it, not the file.
    #[serde(skip)]
    pub simulator: Option<Simulator>,
}

/// A `[peers.NAME]` table: another federation that may send jobs to this one.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PeerConfig {
    /// Its meta-broker.
    pub url: Url,
    /// The name that it knows this federation by.
    pub site: SiteName,
    pub token_file: PathBuf,
    /// The authority of its certificate, if the machine does not already trust it.
    pub ca_file: Option<PathBuf>,
    /// The only VOs whose jobs it may send.
    pub vos: BTreeSet<VoName>,
}

/// The `[limits]` table. Going past one is answered with 429.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// Jobs that have not ended.
    pub jobs_per_vo: u64,
    /// For each token, in each process.
    pub requests_per_s: NonZeroU32,
}

impl Default for Limits {
    fn default() -> Self {
        Self { jobs_per_vo: 2_000_000, requests_per_s: NonZeroU32::new(100_000).expect("it is not zero") }
    }
}

/// The `[retention]` table: how long records are kept.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Retention {
    /// A job and its logs, from its end.
    #[serde(with = "humantime_serde")]
    pub jobs: Duration,
    #[serde(with = "humantime_serde")]
    pub audit: Duration,
}

impl Default for Retention {
    fn default() -> Self {
        Self { jobs: 90 * DAY, audit: 730 * DAY }
    }
}
