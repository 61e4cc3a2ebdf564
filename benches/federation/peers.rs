//! The systems that Gridmoot is measured against, set up to be as quick as they can.

use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use tempfile::TempDir;
use url::Url;

use crate::CPUS;
use crate::support::{Process, Testbed, eventually, folder, is_root, run};

pub fn slurm() -> Option<Testbed> {
    is_root("Slurm").then(|| Testbed::slurm(CPUS, "MaxArraySize=100000 MaxJobCount=200000"))
}

const REST_PACKAGES: [&str; 2] = ["slurmrestd", "slurm-wlm-jwt-plugin"];

fn is_installed(package: &&str) -> bool {
    run(Command::new("dpkg-query").args(["--status", package])).code == Some(0)
}

/// Slurm with its REST daemon.
pub struct SlurmRest {
    pub submit_url: Url,
    pub headers: String,
    _running: (Process, Testbed, TempDir),
}

impl SlurmRest {
    pub async fn start() -> Option<Self> {
        if !is_root("Slurm") || !REST_PACKAGES.iter().all(is_installed) {
            return None;
        }
        let home = folder(0o700);
        let key = home.path().join("key");
        std::fs::write(&key, uuid::Uuid::new_v4().simple().to_string()).unwrap();
        std::fs::set_permissions(&key, PermissionsExt::from_mode(0o600)).unwrap();
        let settings = format!("MaxJobCount=200000 AuthAltTypes=auth/jwt AuthAltParameters=jwt_key={}", key.display());
        let slurm = Testbed::slurm(CPUS, &settings);
        let token = slurm.shell("scontrol token").trim().replace("SLURM_JWT=", "");

        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let mut daemon = Command::new("/usr/sbin/slurmrestd");
        daemon.args(["-a", "rest_auth/jwt", "-s", "openapi/v0.0.38", "-u", "nobody", &address.to_string()]);
        daemon.envs(slurm.variables.iter().cloned()).env("SLURM_JWT", "daemon");
        let mut daemon = Process::start(daemon, &home.path().join("log"));
        eventually("slurmrestd listens", async || {
            daemon.assert_running();
            std::net::TcpStream::connect(address).ok()
        })
        .await;
        Some(Self {
            submit_url: format!("http://{address}/slurm/v0.0.38/job/submit").parse().unwrap(),
            headers: format!("X-SLURM-USER-NAME: root\r\nX-SLURM-USER-TOKEN: {token}"),
            _running: (daemon, slurm, home),
        })
    }
}

/// A server with its journal on, and one worker.
pub struct HyperQueue {
    _running: [Process; 2],
    home: TempDir,
}

impl HyperQueue {
    pub async fn start() -> Option<Self> {
        Command::new("hq").arg("--version").output().ok()?;
        let home = folder(0o700);
        let start = |arguments: &[&str]| Process::start(hq(&home, arguments), &home.path().join("log"));
        let server = start(&["server", "start", "--host", "127.0.0.1", "--journal", "journal"]);
        eventually("HyperQueue answers", async || {
            (run(&mut hq(&home, &["server", "info"])).code == Some(0)).then_some(())
        })
        .await;
        let worker = start(&["worker", "start", "--cpus", &CPUS.to_string()]);
        run(&mut hq(&home, &["worker", "wait", "1"])).ok();
        Some(Self { _running: [worker, server], home })
    }

    pub fn run(&self, arguments: &[&str]) -> String {
        run(&mut hq(&self.home, arguments)).ok()
    }
}

fn hq(home: &TempDir, arguments: &[&str]) -> Command {
    let mut command = Command::new("hq");
    command.env("HQ_SERVER_DIR", home.path()).current_dir(home.path()).args(arguments);
    command
}
