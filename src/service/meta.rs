//! `gridmoot meta`

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::Result;
use gridmoot_meta::Config;
use gridmoot_platform::config;

/// Run a meta-broker: the federation's API and scheduler
///
/// Its first start writes an admin token to DIR/admin.token. Flags override the configuration file.
#[derive(clap::Args)]
pub struct Args {
    /// A TOML file with these settings and more
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The state folder. Without --database-url, a private PostgreSQL runs in it
    #[arg(long, required_unless_present = "config")]
    dir: Option<PathBuf>,
    /// Where to listen. Beyond loopback this needs TLS, or --behind-proxy [default: 127.0.0.1:7470]
    #[arg(long, value_name = "ADDRESS:PORT")]
    listen: Option<SocketAddr>,
    /// The certificate chain, as PEM
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key, as PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// State that a proxy in front of the meta-broker ends TLS
    #[arg(long)]
    behind_proxy: bool,
    /// An external PostgreSQL. Meta-brokers that share one stand in for each other
    #[arg(long, value_name = "URL", env = "GRIDMOOT_DATABASE_URL", hide_env_values = true)]
    database_url: Option<String>,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let mut config: Config = self.config.as_deref().map(config::load).transpose()?.unwrap_or_default();
        config.dir = self.dir.unwrap_or(config.dir);
        config.listen.address = self.listen.unwrap_or(config.listen.address);
        config.listen.tls_cert = self.tls_cert.or(config.listen.tls_cert);
        config.listen.tls_key = self.tls_key.or(config.listen.tls_key);
        config.listen.behind_proxy |= self.behind_proxy;
        config.database.url = self.database_url.or(config.database.url);
        config.simulator = Some(super::comparison::simulate);
        super::run("gridmoot-meta", async { Ok(gridmoot_meta::start(config).await?.1) })
    }
}
