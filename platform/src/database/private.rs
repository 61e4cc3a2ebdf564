//! A private PostgreSQL server: durable, in a state folder, on a socket that no other account can reach.
//!
//! The server knows its folder only as an inherited descriptor, `/proc/self/fd/N`. That path is short enough for a
//! socket, and works when the server's account may not enter the folders above. The descriptor also carries a lock,
//! which is free only when no process of an earlier server is left.

use std::fs::{self, DirBuilder, File};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, User};
use tokio_postgres::NoTls;
use tokio_postgres::error::SqlState;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::binaries;

/// The account that runs the server when the service is root. No job may run under it.
pub const ACCOUNT: &str = "postgres";

const SETTINGS: [&str; 7] = [
    "listen_addresses=",
    "cluster_name=gridmoot",
    "unix_socket_permissions=0700",
    "max_connections=500",
    "max_wal_size=2GB",
    "jit=off",
    "log_checkpoints=off",
];
/// Crash recovery replays up to `max_wal_size`.
const START_TIMEOUT: Duration = Duration::from_secs(180);
const POLL: Duration = Duration::from_millis(10);
const RESTART_PAUSE: Duration = Duration::from_millis(500);

/// The server is restarted if it dies, and stops when this is dropped or the process is killed.
pub struct PrivatePostgres {
    /// This process's own short path to the socket. Unlike the server's descriptor, it holds no lock.
    folder: File,
    stop: CancellationToken,
    stopped: CancellationToken,
    _stop_on_drop: DropGuard,
}

impl PrivatePostgres {
    /// Starts the server in `state_dir/postgres`, creating it the first time, and waits until it answers.
    pub async fn start(state_dir: &Path) -> Result<Self> {
        let state_dir = state_dir.to_owned();
        let launcher = tokio::task::spawn_blocking(move || Launcher::prepare(&state_dir)).await??;
        let (folder, log) = (File::open(&launcher.data)?, launcher.log.clone());
        let (stop, ready, stopped) = (CancellationToken::new(), CancellationToken::new(), CancellationToken::new());
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let signals = (stop.clone(), ready.clone(), stopped.clone().drop_guard());
        // The server is signalled when the thread that started it ends, so that must not be a pool's thread.
        std::thread::Builder::new().name("postgres".into()).spawn(move || {
            let (stop, ready, _stopped_on_exit) = signals;
            runtime.block_on(launcher.supervise(stop, ready));
        })?;

        let server = Self { folder, _stop_on_drop: stop.clone().drop_guard(), stop, stopped };
        let deadline = Instant::now() + START_TIMEOUT;
        while tokio_postgres::connect(&server.url("postgres"), NoTls).await.is_err() {
            if server.stopped.is_cancelled() || Instant::now() > deadline {
                bail!("PostgreSQL did not start: {}", last_lines(&log));
            }
            tokio::time::sleep(POLL).await;
        }
        ready.cancel();
        Ok(server)
    }

    /// Creates the database unless it exists, and returns its URL, which is good while `self` lives.
    pub async fn database(&self, name: &str) -> Result<String> {
        ensure!(name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_'), "bad database name {name}");
        let (client, connection) = tokio_postgres::connect(&self.url("postgres"), NoTls).await?;
        tokio::spawn(connection);
        match client.batch_execute(&format!("CREATE DATABASE \"{name}\"")).await {
            Err(error) if error.code() != Some(&SqlState::DUPLICATE_DATABASE) => Err(error.into()),
            _ => Ok(self.url(name)),
        }
    }

    /// Shuts the server down cleanly, and waits for that.
    pub async fn stop(&self) {
        self.stop.cancel();
        self.stopped.cancelled().await;
    }

    fn url(&self, database: &str) -> String {
        format!("host=/proc/{}/fd/{} user=gridmoot dbname={database}", std::process::id(), self.folder.as_raw_fd())
    }
}

/// Runs PostgreSQL's programs on one data folder.
struct Launcher {
    programs: PathBuf,
    data: PathBuf,
    log: PathBuf,
    /// PostgreSQL refuses to run as root.
    account: Option<User>,
}

impl Launcher {
    /// Leaves a data folder that exists and that no earlier server is using.
    fn prepare(state_dir: &Path) -> Result<Self> {
        let data = state_dir.join("postgres");
        let major = fs::read_to_string(data.join("PG_VERSION")).ok().and_then(|text| text.trim().parse().ok());
        let account = match nix::unistd::geteuid().is_root() {
            true => Some(User::from_name(ACCOUNT)?.with_context(|| {
                format!("PostgreSQL cannot run as root and has no account: run `useradd --system {ACCOUNT}`")
            })?),
            false => None,
        };
        let launcher = Self { programs: binaries::find(major)?, data, log: state_dir.join("postgres.log"), account };
        if !launcher.data.exists() {
            launcher.initialize().context("cannot create the private database")?;
        }
        locked(&launcher.data)?;
        Ok(launcher)
    }

    /// Works beside the final folder, so that a half-made one is never taken for data.
    fn initialize(&self) -> Result<()> {
        let draft = self.data.with_extension("new");
        if draft.exists() {
            locked(&draft)?;
            fs::remove_dir_all(&draft)?;
        }
        DirBuilder::new().recursive(true).mode(0o700).create(&draft)?;
        if let Some(account) = &self.account {
            nix::unistd::chown(&draft, Some(account.uid), Some(account.gid))?;
        }
        let (mut initdb, _) = self.command("initdb", locked(&draft)?)?;
        initdb.args(["--username=gridmoot", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-instructions"]);
        ensure!(initdb.status()?.success(), "initdb failed: {}", last_lines(&self.log));
        fs::rename(&draft, &self.data)?;
        Ok(File::open(self.data.join(".."))?.sync_all()?)
    }

    /// Once the server has been `ready`, it is started again whenever it dies.
    async fn supervise(&self, stop: CancellationToken, ready: CancellationToken) {
        loop {
            let Err(error) = self.serve(&stop).await else { return };
            tracing::error!("the private PostgreSQL stopped: {error:#}");
            if !ready.is_cancelled() || stop.run_until_cancelled(tokio::time::sleep(RESTART_PAUSE)).await.is_none() {
                return;
            }
        }
    }

    async fn serve(&self, stop: &CancellationToken) -> Result<()> {
        let folder = locked(&self.data)?;
        // The lock proves these stale. PostgreSQL's own test is fooled by a zombie or a reused process id.
        for stale in ["postmaster.pid", ".s.PGSQL.5432.lock"] {
            fs::remove_file(self.data.join(stale)).ok();
        }
        let (mut postgres, path) = self.command("postgres", folder)?;
        postgres.args(["-k", &path]).args(SETTINGS.iter().flat_map(|setting| ["-c", setting]));
        let mut server = tokio::process::Command::from(postgres).spawn()?;
        if let Some(status) = stop.run_until_cancelled(server.wait()).await {
            bail!("{}", status?);
        }
        if let Some(pid) = server.id() {
            kill(Pid::from_raw(pid.cast_signed()), Signal::SIGINT)?;
        }
        server.wait().await?;
        Ok(())
    }

    /// A program on the data in `folder`, and the path by which it knows that folder.
    #[expect(unsafe_code, reason = "only pre_exec can pass a descriptor on and ask for a signal at our death")]
    fn command(&self, program: &str, folder: File) -> Result<(Command, String)> {
        let path = format!("/proc/self/fd/{}", folder.as_raw_fd());
        let log = File::options().create(true).append(true).mode(0o600).open(&self.log)?;
        let mut command = Command::new(self.programs.join(program));
        command.args(["-D", &path]).env_clear().current_dir("/");
        // In a group of its own, it outlasts a Ctrl-C until the service has finished with it.
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).process_group(0);
        if let Some(account) = &self.account {
            command.uid(account.uid.as_raw()).gid(account.gid.as_raw());
        }
        // SAFETY: both calls are plain system calls, which neither allocate nor lock.
        unsafe {
            command.pre_exec(move || {
                fcntl(folder.as_fd(), FcntlArg::F_SETFD(FdFlag::empty()))?;
                Ok(nix::sys::prctl::set_pdeathsig(Signal::SIGINT)?)
            });
        }
        Ok((command, path))
    }
}

/// Opens a data folder once every process of its last server has ended.
fn locked(data: &Path) -> Result<File> {
    let folder = File::open(data).with_context(|| format!("cannot open {}", data.display()))?;
    let deadline = Instant::now() + START_TIMEOUT;
    while folder.try_lock().is_err() {
        ensure!(Instant::now() < deadline, "an earlier PostgreSQL is still running in {}", data.display());
        std::thread::sleep(POLL);
    }
    Ok(folder)
}

fn last_lines(log: &Path) -> String {
    let text = fs::read_to_string(log).unwrap_or_default();
    let mut lines: Vec<_> = text.lines().rev().take(4).collect();
    lines.reverse();
    format!("{} ends with:\n{}", log.display(), lines.join("\n"))
}
