//! Which meta-broker a command talks to, and as whom.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use gridmoot_api::client::Client;
use gridmoot_platform::config;
use gridmoot_platform::state_dir::StateDir;
use url::Url;

pub const URL: &str = "GRIDMOOT_URL";
pub const TOKEN: &str = "GRIDMOOT_TOKEN";
pub const ADMIN_TOKEN: &str = "GRIDMOOT_ADMIN_TOKEN";

/// Tokens are never arguments, which every account on the machine can read.
#[derive(clap::Args)]
#[command(next_help_heading = "Connection")]
pub struct Connection {
    /// The meta-broker [default: the one that `gridmoot up` runs]
    #[arg(long, env = URL, value_parser = crate::units::url, global = true)]
    url: Option<Url>,
    /// A file that holds the token [default: $GRIDMOOT_TOKEN; admin commands prefer $GRIDMOOT_ADMIN_TOKEN]
    #[arg(long, value_name = "FILE", global = true)]
    token_file: Option<PathBuf>,
    /// The authority of the meta-broker's certificate, as PEM [default: this machine's authorities]
    #[arg(long, env = "GRIDMOOT_CA_FILE", value_name = "FILE", global = true)]
    ca_file: Option<PathBuf>,
}

impl Connection {
    /// A client for a VO's member, or for an admin who has no member's token.
    pub fn member(&self) -> Result<Client> {
        self.client([TOKEN, ADMIN_TOKEN])
    }

    pub fn admin(&self) -> Result<Client> {
        self.client([ADMIN_TOKEN, TOKEN])
    }

    fn client(&self, variables: [&str; 2]) -> Result<Client> {
        let given = match &self.token_file {
            Some(file) => Some(config::read_secret(file)?),
            None => variables.iter().find_map(|name| std::env::var(name).ok().filter(|token| !token.is_empty())),
        };
        let (url, token) = match (&self.url, given) {
            (Some(url), Some(token)) => (url.clone(), token),
            // The local federation's token must not go to any other address.
            (Some(url), None) => bail!("no token for {url}: set {} or give --token-file", variables[0]),
            (None, given) => {
                let env = local_env()?;
                (exported(&env, URL)?.parse()?, given.map_or_else(|| exported(&env, variables[0]), Ok)?)
            }
        };
        let ca = self.ca_file.as_deref().map(config::read_text).transpose()?;
        Ok(Client::new(url, &token, ca.as_ref().map(String::as_bytes))?)
    }
}

/// Where `gridmoot up` keeps its state unless told otherwise.
pub fn default_dir() -> Result<PathBuf> {
    let state = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|state| state.is_absolute());
    let state = state.or_else(|| Some(std::env::home_dir()?.join(".local/state")));
    Ok(state.context("this account has no home folder")?.join("gridmoot"))
}

/// The shell file in which `gridmoot up` exports its address and tokens.
pub fn env_file(dir: &Path) -> PathBuf {
    dir.join("env")
}

fn local_env() -> Result<String> {
    let dir = default_dir()?;
    let file = env_file(&dir);
    ensure!(file.exists(), "no meta-broker is known: set {URL} and {TOKEN}, or start one with `gridmoot up`");
    ensure!(StateDir::holder(&dir).is_some(), "this machine's federation is stopped: resume it with `gridmoot up`");
    config::read_text(&file)
}

fn exported(env: &str, name: &str) -> Result<String> {
    let value = env.lines().find_map(|line| line.strip_prefix("export ")?.strip_prefix(name)?.strip_prefix('='));
    value.map(str::to_owned).with_context(|| format!("the file that `gridmoot up` wrote has no {name}"))
}
