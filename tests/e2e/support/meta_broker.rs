//! A meta-broker under `gridmoot meta`, for tests that need several or a configuration file.

use std::process::Command;

use gridmoot_api::admin::{NewSite, NewToken, NewVo, Role};
use gridmoot_api::client::Client;
use gridmoot_platform::config::{read_secret, write_secret};
use tempfile::TempDir;
use url::Url;

use super::{Process, eventually, folder, gridmoot};

/// Declare it before the sites joined to it, so that they stop first.
pub struct MetaBroker {
    pub process: Process,
    pub admin: Client,
    home: TempDir,
}

impl MetaBroker {
    /// `config` is TOML, and may hold any table but `listen`.
    pub async fn start(config: &str) -> Self {
        let home = folder(0o711);
        let (file, dir) = (home.path().join("meta.toml"), home.path().join("meta"));
        let write = |port| std::fs::write(&file, format!("listen.address = '127.0.0.1:{port}'\n{config}\n")).unwrap();
        write(0);
        let mut command = gridmoot(&["meta"]);
        command.arg("--config").arg(&file).arg("--dir").arg(&dir);
        let mut process = Process::start(command, &home.path().join("meta.log"));
        let url: Url = eventually("the meta-broker listens", async || {
            process.assert_running();
            process.log().split_once("listening on ")?.1.split_once('\n')?.0.parse().ok()
        })
        .await;
        write(url.port().unwrap());
        let admin = Client::new(url, &read_secret(&dir.join("admin.token")).unwrap(), None).unwrap();
        Self { process, admin, home }
    }

    /// A member of `vo`, which is registered if it is new.
    pub async fn member(&self, vo: &str) -> Client {
        self.user(vo, "ada").await
    }

    pub async fn user(&self, vo: &str, user: &str) -> Client {
        self.admin.add_vo(&NewVo { name: vo.parse().unwrap(), user: None }).await.ok();
        let bearer = Role::Member { vo: vo.parse().unwrap(), user: user.parse().unwrap() };
        let token = self.admin.issue_token(&NewToken { bearer, expires_in_s: None }).await.unwrap().token;
        Client::new(self.admin.url().clone(), &token, None).unwrap()
    }

    /// Starts a site of the VO `demo` on the built-in scheduler.
    pub async fn add_site(&self, name: &str, cpus: u32) -> Process {
        self.add_site_with(name, |site| _ = site.args(["--scheduler", "builtin", "--cpus", &cpus.to_string()])).await
    }

    /// The same, on the scheduler that `adjust` chooses.
    pub async fn add_site_with(&self, name: &str, adjust: impl FnOnce(&mut Command)) -> Process {
        let token = self.admin.add_site(&NewSite { name: name.parse().unwrap() }).await.unwrap().token;
        let dir = self.home.path().join(name);
        write_secret(&dir.with_extension("token"), &token).unwrap();
        let mut command = gridmoot(&["site", "--meta", self.admin.url().as_str(), "--name", name, "--vo", "demo"]);
        adjust(&mut command);
        command.arg("--token-file").arg(dir.with_extension("token")).arg("--dir").arg(&dir);
        Process::start(command, &dir.with_extension("log"))
    }

    /// Restarts as the site `name` of `upstream`, which it calls `up` and grants the VO `demo`.
    pub async fn join(&mut self, upstream: &Client, name: &str) {
        let token = upstream.add_peer(&NewSite { name: name.parse().unwrap() }).await.unwrap().token;
        let (file, token_file) = (self.home.path().join("meta.toml"), self.home.path().join("up.token"));
        write_secret(&token_file, &token).unwrap();
        let (config, url) = (std::fs::read_to_string(&file).unwrap(), upstream.url());
        let peer = format!("[peers.up]\nurl = '{url}'\nsite = '{name}'\ntoken_file = {token_file:?}\nvos = ['demo']");
        std::fs::write(&file, config + &peer).unwrap();
        self.restart().await;
    }

    /// SIGKILL, then the same command again. Returns once it answers.
    pub async fn restart(&mut self) {
        self.process.restart();
        eventually("the meta-broker is back", async || {
            self.process.assert_running();
            self.admin.sites().await.ok()
        })
        .await;
    }
}
