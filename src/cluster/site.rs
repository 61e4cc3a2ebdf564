//! Which site broker an operator's command talks to, and the calls to it.

use std::path::PathBuf;

use anyhow::{Context, Result};
use gridmoot_api::client::Client;
use gridmoot_node::agent::explain;
use gridmoot_platform::config::{read_secret, read_text};
use serde::Serialize;
use serde::de::DeserializeOwned;
use url::Url;

#[derive(clap::Args)]
#[command(next_help_heading = "Connection")]
pub struct Connection {
    /// Where the site broker listens for nodes and operators
    #[arg(long, env = "GRIDMOOT_SITE_URL", value_name = "URL", value_parser = crate::units::url, global = true)]
    site: Option<Url>,
    /// A file that holds an operator's token, such as operator.token in the site broker's folder
    #[arg(long, env = "GRIDMOOT_OPERATOR_TOKEN_FILE", value_name = "FILE", global = true)]
    token_file: Option<PathBuf>,
    /// The authority of the site broker's certificate, as PEM [default: this machine's authorities]
    #[arg(long, env = "GRIDMOOT_SITE_CA_FILE", value_name = "FILE", global = true)]
    ca_file: Option<PathBuf>,
}

impl Connection {
    pub fn site(&self) -> Result<Site> {
        let url = self.site.clone().context("no site is known: give --site, or set GRIDMOOT_SITE_URL")?;
        let file = self.token_file.as_deref().context("give --token-file, or set GRIDMOOT_OPERATOR_TOKEN_FILE")?;
        let ca = self.ca_file.as_deref().map(read_text).transpose()?;
        Ok(Site(Client::new(url, &read_secret(file)?, ca.as_ref().map(String::as_bytes))?))
    }
}

pub struct Site(Client);

impl Site {
    pub async fn get<T: DeserializeOwned>(&self, path: &[&str]) -> Result<T> {
        self.0.cluster_get(path).await.map_err(explain)
    }

    pub async fn post<T: DeserializeOwned>(&self, route: &str, body: &impl Serialize) -> Result<T> {
        self.0.cluster_post(route, body).await.map_err(explain)
    }
}
