//! Where a service listens, and the rule that tokens never cross a network in the clear.

use std::net::{Ipv4Addr, SocketAddr};
use std::num::NonZeroU32;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use rustls::ServerConfig;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use serde::Deserialize;

const MAX_CONNECTIONS: NonZeroU32 = NonZeroU32::new(20_000).unwrap();
const BUFFER_MB: NonZeroU32 = NonZeroU32::new(256).unwrap();

/// The `[listen]` table of a service's configuration.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ListenConfig {
    pub address: SocketAddr,
    /// The certificate chain, as PEM.
    pub tls_cert: Option<PathBuf>,
    /// Its private key, as PEM.
    pub tls_key: Option<PathBuf>,
    /// The operator's statement that a proxy in front of the service ends TLS.
    pub behind_proxy: bool,
    /// More wait to be accepted.
    pub max_connections: NonZeroU32,
    /// The room for the bodies and answers that are under way, in MiB.
    pub buffer_mb: NonZeroU32,
}

impl Default for ListenConfig {
    fn default() -> Self {
        Self::loopback(Self::DEFAULT_PORT)
    }
}

impl ListenConfig {
    /// The meta-broker's port, unless one is chosen.
    pub const DEFAULT_PORT: u16 = 7470;

    pub fn loopback(port: u16) -> Self {
        Self {
            address: (Ipv4Addr::LOCALHOST, port).into(),
            tls_cert: None,
            tls_key: None,
            behind_proxy: false,
            max_connections: MAX_CONNECTIONS,
            buffer_mb: BUFFER_MB,
        }
    }

    /// The TLS settings, or `None` where plain HTTP is safe.
    pub fn tls(&self) -> Result<Option<ServerConfig>> {
        match (&self.tls_cert, &self.tls_key) {
            (Some(cert), Some(key)) => {
                let key = PrivateKeyDer::from_pem_file(key)
                    .with_context(|| format!("cannot read a private key from {}", key.display()))?;
                let config = ServerConfig::builder_with_provider(crate::tls::provider())
                    .with_safe_default_protocol_versions()?
                    .with_no_client_auth()
                    .with_single_cert(crate::tls::certificates(cert)?, key)
                    .context("the TLS certificate and key cannot be used together")?;
                Ok(Some(config))
            }
            (None, None) if self.behind_proxy || self.address.ip().is_loopback() => Ok(None),
            (None, None) => bail!(
                "listening on {} needs TLS: set tls_cert and tls_key, or behind_proxy if a proxy ends TLS",
                self.address
            ),
            _ => bail!("TLS needs both tls_cert and tls_key"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_http_needs_loopback_or_a_proxy() {
        assert!(ListenConfig::default().tls().unwrap().is_none());
        let open = ListenConfig { address: "0.0.0.0:80".parse().unwrap(), ..ListenConfig::default() };
        assert!(open.tls().unwrap_err().to_string().contains("needs TLS"));
        assert!(ListenConfig { behind_proxy: true, ..open }.tls().unwrap().is_none());
    }
}
