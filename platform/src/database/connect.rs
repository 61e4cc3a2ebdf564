//! Opens connections to PostgreSQL, with verified TLS wherever they leave the machine.

use std::net::IpAddr;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use diesel::{ConnectionError, ConnectionResult};
use diesel_async::AsyncPgConnection;
use rustls::{ClientConfig, RootCertStore};
use tokio::runtime::Handle;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Connector {
    config: Config,
    tls: MakeRustlsConnect,
    /// Connections are driven here, so that they outlive the HTTP worker that first asked for them.
    runtime: Handle,
}

impl Connector {
    pub fn new(url: &str, ca_file: Option<&Path>) -> Result<Self> {
        let mut config: Config = url.parse().context("the database URL is malformed")?;
        if config.get_ssl_mode() == SslMode::Prefer {
            let local = ca_file.is_none() && config.get_hosts().iter().all(is_local);
            config.ssl_mode(if local { SslMode::Disable } else { SslMode::Require });
        }
        if config.get_connect_timeout().is_none() {
            config.connect_timeout(CONNECT_TIMEOUT);
        }
        config.application_name("gridmoot");
        let tls = if config.get_ssl_mode() == SslMode::Require && ca_file.is_none() {
            MakeRustlsConnect::with_native_certs().map_err(|_| anyhow!("no trusted authority: set database.ca_file"))?.0
        } else {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(ca_file.map(crate::tls::certificates).transpose()?.unwrap_or_default());
            let builder =
                ClientConfig::builder_with_provider(crate::tls::provider()).with_safe_default_protocol_versions()?;
            MakeRustlsConnect::new(builder.with_root_certificates(roots).with_no_client_auth())
        };
        Ok(Self { config, tls, runtime: Handle::current() })
    }

    pub async fn connect(&self) -> ConnectionResult<AsyncPgConnection> {
        let (config, tls) = (self.config.clone(), self.tls.clone());
        let failed = |error: anyhow::Error| ConnectionError::BadConnection(format!("{error:#}"));
        let connect = self.runtime.spawn(async move {
            let (client, connection) = config.connect(tls).await.map_err(|error| failed(error.into()))?;
            AsyncPgConnection::try_from_client_and_connection(client, connection).await
        });
        connect.await.map_err(|error| failed(error.into()))?
    }
}

fn is_local(host: &Host) -> bool {
    match host {
        Host::Unix(_) => true,
        Host::Tcp(name) => name == "localhost" || name.parse::<IpAddr>().is_ok_and(|address| address.is_loopback()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn tls_is_required_beyond_this_machine_unless_the_url_turns_it_off() {
        let mode = |url| Connector::new(url, None).unwrap().config.get_ssl_mode();
        assert_eq!(mode("postgres://localhost/grid"), SslMode::Disable);
        assert_eq!(mode("postgres://db.example/grid"), SslMode::Require);
        assert_eq!(mode("postgres://db.example/grid?sslmode=disable"), SslMode::Disable);
    }
}
