//! A federation under `gridmoot up`, and the sites that a test joins to it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;

use gridmoot_api::admin::{NewSite, NewVo};
use gridmoot_api::client::Client;
use gridmoot_api::site::SiteState;
use tempfile::TempDir;

use super::{Process, Ran, eventually, folder, gridmoot, run};

/// Declare it before the processes joined to it, so that they stop first.
pub struct Federation {
    pub process: Process,
    /// A member of the VO `demo`.
    pub member: Client,
    pub admin: Client,
    /// Closed to other accounts, as a home folder is.
    home: TempDir,
    scratch: TempDir,
}

impl Federation {
    /// With `sites` built-in sites of `cpus` each. With none, its process is a meta-broker alone.
    pub async fn up(sites: u32, cpus: u32) -> Self {
        Self::up_with(sites, cpus, |_| {}).await
    }

    /// `adjust` may add arguments and variables to `gridmoot up`.
    pub async fn up_with(sites: u32, cpus: u32, adjust: impl FnOnce(&mut Command)) -> Self {
        let home = folder(0o700);
        let mut command = gridmoot(&["up", "--port=0", "--sites", &sites.to_string(), "--cpus", &cpus.to_string()]);
        command.env("XDG_STATE_HOME", home.path());
        adjust(&mut command);
        let mut process = Process::start(command, &home.path().join("up.log"));
        let text = eventually("the federation is up", async || {
            process.assert_running();
            std::fs::read_to_string(home.path().join("gridmoot/env")).ok()
        })
        .await;
        let exports = text.lines().filter_map(|line| line.strip_prefix("export ")?.split_once('='));
        let env: BTreeMap<_, _> = exports.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
        let client = |token: &str| Client::new(env["GRIDMOOT_URL"].parse().unwrap(), &env[token], None).unwrap();
        let (member, admin) = (client("GRIDMOOT_TOKEN"), client("GRIDMOOT_ADMIN_TOKEN"));
        Self { process, member, admin, home, scratch: folder(0o1777) }
    }

    /// A path that only the services can reach. `gridmoot` is the state folder of `up`.
    pub fn private(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    /// A path that both the test and its jobs can write.
    pub fn shared(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    pub fn client(&self, token: &str) -> Client {
        Client::new(self.member.url().clone(), token, None).unwrap()
    }

    /// A command that finds this federation as it would after `gridmoot up`, with no set-up.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = gridmoot(arguments);
        command.env("XDG_STATE_HOME", self.home.path());
        command
    }

    pub fn cli(&self, arguments: &[&str]) -> Ran {
        run(&mut self.command(arguments))
    }

    /// SIGKILL, then the same command again. Returns once it answers.
    pub async fn restart(&mut self) {
        self.process.restart();
        eventually("the federation is back", async || {
            self.process.assert_running();
            self.member.sites().await.ok()
        })
        .await;
    }

    /// Registers a VO, and returns its first member.
    pub async fn add_vo(&self, name: &str) -> Client {
        self.client(&self.admin.add_vo(&NewVo { name: name.parse().unwrap(), user: None }).await.unwrap().token)
    }

    /// Registers a site and starts its broker, with its state in `private(name)` and its token in
    /// `private("NAME.token")`. `adjust` adds `--vo` and the rest. Returns once the site is online.
    pub async fn add_site(&self, name: &str, adjust: impl FnOnce(&mut Command)) -> Process {
        self.add_site_through(self.member.url().as_str(), name, adjust).await
    }

    /// The same, for a site that reaches the meta-broker at `url`.
    pub async fn add_site_through(&self, url: &str, name: &str, adjust: impl FnOnce(&mut Command)) -> Process {
        let token = self.admin.add_site(&NewSite { name: name.parse().unwrap() }).await.unwrap().token;
        let token_file = self.private(&format!("{name}.token"));
        gridmoot_platform::config::write_secret(&token_file, &token).unwrap();
        let mut command = gridmoot(&["site", "--meta", url, "--name", name]);
        command.arg("--token-file").arg(token_file).arg("--dir").arg(self.private(name));
        adjust(&mut command);
        let mut process = Process::start(command, &self.private(&format!("{name}.log")));
        eventually(&format!("{name} is online"), async || {
            process.assert_running();
            let sites = self.admin.sites().await.ok()?.sites;
            sites.into_iter().find(|site| site.name.as_str() == name && site.state == SiteState::Online)
        })
        .await;
        process
    }
}
