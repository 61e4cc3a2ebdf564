//! A private batch system, started by its script in `testbeds/`.

use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use super::{folder, run};

/// Dropping it stops the batch system and its jobs.
pub struct Testbed {
    path: PathBuf,
    /// Missing if another process started it.
    owned: Option<(PathBuf, TempDir)>,
    /// What its clients need in their environment.
    pub variables: Vec<(String, String)>,
}

impl Testbed {
    /// Names the testbed that a test was started within.
    pub const ENTERED: &str = "GRIDMOOT_TESTBED";

    /// `system` is a script's name, and `options` are its `NAME=VALUE` words.
    pub fn up(system: &str, options: &[&str]) -> Self {
        let script = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("testbeds/{system}.sh"));
        let folder = folder(0o755);
        run(Command::new(&script).arg("up").arg(folder.path()).args(options)).ok();
        Self::at(folder.path().into(), Some((script, folder)))
    }

    pub fn entered() -> Option<Self> {
        Some(Self::at(std::env::var_os(Self::ENTERED)?.into(), None))
    }

    fn at(path: PathBuf, owned: Option<(PathBuf, TempDir)>) -> Self {
        let show = r#". "$0"/env && env | grep -E '^(PATH|SLURM_CONF|CONDOR_CONFIG|SGE_[A-Z_]*)='"#;
        let variables = run(Command::new("sh").args(["-c", show]).arg(&path)).ok();
        let variables = variables.lines().filter_map(|line| line.split_once('='));
        let variables = variables.map(|(name, value)| (name.into(), value.into())).collect();
        Self { path, owned, variables }
    }

    /// A one-node Slurm cluster that schedules at once. `conf` holds more words for its slurm.conf.
    pub fn slurm(cpus: u32, conf: &str) -> Self {
        Self::slurm_nodes(1, cpus, conf)
    }

    pub fn slurm_nodes(nodes: u16, cpus: u32, conf: &str) -> Self {
        let timing = "SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1,bf_interval=1";
        let (port, _claim) = claim_ports(nodes + 1);
        let size = [format!("nodes={nodes}"), format!("cpus={cpus}")];
        Self::up("slurm", &[&size[0], &size[1], &format!("port={port}"), &format!("conf={timing} {conf}")])
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Runs shell text as a local user would, and returns its output.
    #[track_caller]
    pub fn shell(&self, script: &str) -> String {
        run(Command::new("sh").args(["-c", script]).envs(self.variables.iter().cloned()).current_dir("/")).ok()
    }

    /// Runs another of the script's commands.
    pub fn control(&self, command: &str) {
        let (script, _) = self.owned.as_ref().unwrap();
        run(Command::new(script).arg(command).arg(self.path())).ok();
    }
}

impl Drop for Testbed {
    fn drop(&mut self) {
        if let Some((script, _)) = &self.owned {
            run(Command::new(script).arg("down").arg(&self.path));
        }
    }
}

/// Free ports in a row, below those that the kernel hands out. The port before them is held as the claim.
pub fn claim_ports(count: u16) -> (u16, TcpListener) {
    const BLOCK: u16 = 40;
    assert!(count < BLOCK);
    let bind = |port| TcpListener::bind(("127.0.0.1", port)).ok();
    let first = 20_000 + (uuid::Uuid::new_v4().as_u128() % 200) as u16 * BLOCK;
    let claim = |port| Some((port + 1, bind(port).filter(|_| (1..=count).all(|next| bind(port + next).is_some()))?));
    (first..32_000).step_by(BLOCK.into()).find_map(claim).expect("free ports")
}
