//! The local account that a VO's jobs run under, and the ways of acting as it.

use std::ffi::{CString, OsStr};
use std::io;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use nix::unistd::{self, Gid, Uid, User};

/// Where programs are looked for in a clean environment.
pub const CLEAN_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// Why an account cannot run jobs.
#[derive(Debug, thiserror::Error)]
pub enum AccountError {
    #[error("this machine has no account named {0:?}")]
    Unknown(String),
    #[error("jobs never run as root, which the account {0:?} is")]
    Root(String),
    #[error("only root can run jobs as {0:?}")]
    NotPermitted(String),
    #[error("cannot look up accounts")]
    Lookup(#[from] nix::Error),
}

/// An account other than root, which this process is or may become.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Account {
    pub name: String,
    pub uid: Uid,
    pub gid: Gid,
    pub home: PathBuf,
    /// Whether this process is someone else, and so has to switch.
    foreign: bool,
}

impl Account {
    pub fn named(name: &str) -> Result<Self, AccountError> {
        let user = User::from_name(name)?.ok_or_else(|| AccountError::Unknown(name.into()))?;
        let me = unistd::geteuid();
        if user.uid.is_root() {
            return Err(AccountError::Root(user.name));
        }
        if user.uid != me && !me.is_root() {
            return Err(AccountError::NotPermitted(user.name));
        }
        Ok(Self { name: user.name, uid: user.uid, gid: user.gid, home: user.dir, foreign: user.uid != me })
    }

    /// This process's own account, or `nobody` under root.
    pub fn fallback() -> Result<Self, AccountError> {
        let uid = unistd::geteuid();
        if uid.is_root() {
            return Self::named("nobody");
        }
        // A container may run under a number that has no name.
        let (name, home) = User::from_uid(uid)?.map_or_else(|| (uid.to_string(), "/".into()), |me| (me.name, me.dir));
        Ok(Self { name, uid, gid: unistd::getegid(), home, foreign: false })
    }

    pub fn is_foreign(&self) -> bool {
        self.foreign
    }

    /// Runs `work` with this thread's file access reduced to the account's. Whatever a job has planted, `work` then
    /// reaches nothing that the job could not, and it works on file systems that distrust root.
    pub fn with_file_access<T>(&self, work: impl FnOnce() -> T) -> T {
        struct Restore(Uid, Gid);
        impl Drop for Restore {
            fn drop(&mut self) {
                unistd::setfsuid(self.0);
                unistd::setfsgid(self.1);
            }
        }
        let _restore = self.foreign.then(|| Restore(unistd::setfsuid(self.uid), unistd::setfsgid(self.gid)));
        work()
    }

    /// A command that runs under the account, in a clean environment.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.clean_command(program);
        if self.foreign {
            command.uid(self.uid.as_raw()).gid(self.gid.as_raw());
        }
        command
    }

    /// A command with the account's clean environment, which has yet to switch to the account.
    pub(crate) fn clean_command(&self, program: impl AsRef<OsStr>) -> Command {
        // The shell that started this process may have left it descriptors, which no job should inherit.
        close_fds::set_fds_cloexec_threadsafe(3, &[]);
        let mut command = Command::new(program);
        command.env_clear().env("PATH", CLEAN_PATH).env("HOME", &self.home);
        command.env("USER", &self.name).env("LOGNAME", &self.name).current_dir("/").stdin(Stdio::null());
        command
    }

    /// Turns this process into the account for good, with all of the account's groups.
    pub(crate) fn assume(&self) -> io::Result<()> {
        if self.foreign {
            unistd::initgroups(&CString::new(&*self.name)?, self.gid)?;
            unistd::setgid(self.gid)?;
            unistd::setuid(self.uid)?;
            // The switch hid this process's entry in /proc, where a restarted executor looks for it.
            nix::sys::prctl::set_dumpable(true)?;
        }
        Ok(())
    }
}
