//! A runner that this executor started, and the socket to it.

use std::io;
use std::os::fd::OwnedFd;
use std::process::Stdio;

use gridmoot_api::id::AttemptId;
use nix::sys::signal::Signal;
use nix::unistd::Pid;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::process::{Child, Command};

use crate::processes;
use crate::runner::PROCESS_NAME;
use crate::spool::Workplace;

/// Dropping it closes the socket, upon which the runner finishes its job, if it has one, and exits.
pub struct RunnerProcess {
    pub pid: Pid,
    child: Child,
    socket: UnixStream,
}

impl RunnerProcess {
    pub fn spawn(workplace: &Workplace) -> io::Result<Self> {
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        // This path holds after an upgrade. The runner switches account itself, so the account need not reach it.
        let mut command = Command::from(workplace.account.clean_command("/proc/self/exe"));
        command.arg0(&*PROCESS_NAME.to_string_lossy()).arg("runner").arg(workplace.spool.root());
        if workplace.account.is_foreign() {
            command.args(["--account", &workplace.account.name]);
        }
        let child = command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        let pid = Pid::from_raw(child.id().expect("it has not been waited for") as i32);
        ours.set_nonblocking(true)?;
        Ok(Self { pid, child, socket: UnixStream::from_std(ours)? })
    }

    pub fn is_alive(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    /// Returns when the attempt is over, with an error if the runner is gone too.
    pub async fn run(&mut self, attempt: AttemptId) -> io::Result<()> {
        self.socket.write_all(format!("{attempt}\n").as_bytes()).await?;
        self.socket.read_u8().await.map(drop)
    }
}

pub fn kill_tree(runner: Pid) {
    processes::signal_each(&processes::descendants(runner), Signal::SIGKILL);
    processes::signal_each(&[runner], Signal::SIGKILL);
}
