//! A meta-broker in this process, on a database of its own.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::sync::{Arc, Weak};

use diesel_async::{AsyncConnection, AsyncPgConnection, SimpleAsyncConnection};
use gridmoot_api::admin::{NewSite, NewToken, NewVo, Role};
use gridmoot_api::client::{Client, ClientError};
use gridmoot_api::id::JobId;
use gridmoot_api::problem::Problem;
use gridmoot_api::spec::JobSpec;
use gridmoot_meta::{ADMIN_TOKEN_FILE, Config, PeerConfig};
use gridmoot_platform::config::{read_secret, write_secret};
use gridmoot_platform::database::PrivatePostgres;
use gridmoot_platform::http::ListenConfig;
use gridmoot_platform::service::Service;
use tempfile::TempDir;
use tokio::sync::Mutex;
use url::Url;

use crate::expect;
pub use crate::expect::eventually;
use crate::site::ScriptedSite;

/// Making a server costs more than most tests do, so tests that overlap share one. The last to end stops it.
struct Server {
    postgres: PrivatePostgres,
    _folder: TempDir,
}

impl Server {
    async fn shared() -> Arc<Self> {
        static LATEST: Mutex<Weak<Server>> = Mutex::const_new(Weak::new());
        let mut latest = LATEST.lock().await;
        if let Some(server) = latest.upgrade() {
            return server;
        }
        let folder = tempfile::tempdir().unwrap();
        std::fs::set_permissions(folder.path(), Permissions::from_mode(0o711)).unwrap();
        let server = Arc::new(Self { postgres: PrivatePostgres::start(folder.path()).await.unwrap(), _folder: folder });
        *latest = Arc::downgrade(&server);
        server
    }
}

impl Drop for Server {
    /// The folder can go only once the server has stopped, and a test's own runtime cannot be blocked on.
    fn drop(&mut self) {
        let stop = || tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(self.postgres.stop());
        std::thread::scope(|scope| _ = scope.spawn(stop));
    }
}

/// It has the VO `demo`. Its processes end with the test's runtime.
pub struct Grid {
    pub admin: Client,
    /// The user `demo` of the VO `demo`.
    pub member: Client,
    pub config: Config,
    services: Vec<Service>,
    folder: TempDir,
    _server: Arc<Server>,
}

impl Grid {
    pub async fn start() -> Self {
        Self::start_with(|_| {}).await
    }

    pub async fn start_with(adjust: impl FnOnce(&mut Config)) -> Self {
        let (folder, server) = (tempfile::tempdir().unwrap(), Server::shared().await);
        let mut config =
            Config { dir: folder.path().join("meta"), listen: ListenConfig::loopback(0), ..Config::default() };
        config.database.url =
            Some(server.postgres.database(&format!("meta_{}", uuid::Uuid::new_v4().simple())).await.unwrap());
        // A scripted site calls only when its test does, however slow the machine is.
        (config.policy.silence_s, config.policy.overdue_s) = (3_600, 3_600);
        adjust(&mut config);
        let (url, service) = gridmoot_meta::start(config.clone()).await.unwrap();
        config.listen.address.set_port(url.port().unwrap());
        let admin = client(&url, &read_secret(&config.dir.join(ADMIN_TOKEN_FILE)).unwrap());
        let member = client(&url, &admin.add_vo(&NewVo { name: named("demo"), user: None }).await.unwrap().token);
        Self { admin, member, config, services: vec![service], folder, _server: server }
    }

    /// Stops the first process.
    pub async fn stop(&mut self) {
        self.services.remove(0).stop().await.unwrap();
    }

    pub async fn restart(&mut self) {
        self.stop().await;
        self.resume().await;
    }

    /// Starts the first process again, on its port.
    pub async fn resume(&mut self) {
        let start = async || gridmoot_meta::start(self.config.clone()).await.ok();
        self.services.insert(0, eventually("the port is free", start).await.1);
        eventually("it answers", async || self.member.whoami().await.ok()).await;
    }

    /// Becomes the site `name` of `upstream`, which may then send jobs of the VO `demo`.
    pub async fn join(&mut self, upstream: &Self, name: &str) {
        let token = upstream.admin.add_peer(&NewSite { name: named(name) }).await.unwrap().token;
        let (url, token_file) = (upstream.admin.url().clone(), self.folder.path().join("peer.token"));
        write_secret(&token_file, &token).unwrap();
        let peer = PeerConfig { url, site: named(name), token_file, ca_file: None, vos: [named("demo")].into() };
        self.config.peers.insert(named("up"), peer);
        self.restart().await;
    }

    /// Starts a second process on the same database.
    pub async fn add_standby(&mut self) -> Url {
        let (dir, listen) = (self.folder.path().join("standby"), ListenConfig::loopback(0));
        let (url, service) = gridmoot_meta::start(Config { dir, listen, ..self.config.clone() }).await.unwrap();
        self.services.push(service);
        url
    }

    pub fn client(&self, token: &str) -> Client {
        client(self.admin.url(), token)
    }

    pub async fn token(&self, bearer: Role) -> String {
        self.admin.issue_token(&NewToken { bearer, expires_in_s: None }).await.unwrap().token
    }

    pub async fn add_vo(&self, name: &str) -> Client {
        self.client(&self.admin.add_vo(&NewVo { name: named(name), user: None }).await.unwrap().token)
    }

    /// A site with one idle node, open to the VOs `demo` and `other`, that has made its first call.
    pub async fn add_site(&self, name: &str, cpus: u32) -> ScriptedSite {
        let token = self.admin.add_site(&NewSite { name: named(name) }).await.unwrap().token;
        let mut site = ScriptedSite::new(self.client(&token), name, cpus);
        site.sync().await;
        site
    }

    pub async fn submit(&self) -> JobId {
        self.member.submit(&job(), None).await.unwrap().id
    }

    /// Goes behind the meta-broker's back.
    pub async fn sql(&self, sql: &str) {
        self.try_sql(sql).await.unwrap();
    }

    pub async fn try_sql(&self, sql: &str) -> diesel::QueryResult<()> {
        let mut db = AsyncPgConnection::establish(self.config.database.url.as_ref().unwrap()).await.unwrap();
        db.batch_execute(sql).await
    }
}

pub fn client(url: &Url, token: &str) -> Client {
    Client::new(url.clone(), token, None).unwrap()
}

pub fn named<T: std::str::FromStr<Err: std::fmt::Debug>>(name: &str) -> T {
    name.parse().unwrap()
}

pub fn job() -> JobSpec {
    JobSpec { command: vec!["true".into()], ..JobSpec::default() }
}

/// The status and field of a call that must be refused.
#[track_caller]
pub fn refusal<T>(answer: Result<T, ClientError>) -> (u16, String) {
    let Problem { status, field, .. } = expect::refusal(answer);
    (status, field.unwrap_or_default())
}
