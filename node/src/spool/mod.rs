//! The files through which a site broker and its runners talk. They need nothing but a shared file system.
//!
//! The broker leaves a ticket for each attempt. A runner renames it to the start marker, and the broker withdraws
//! the attempt by renaming it too. The ticket can be taken once, so exactly one of them wins, and no file that a
//! job deletes can make it start again.

mod broker_side;
mod headway;
mod parcels;
mod patient;
mod records;
mod runner_side;
mod stand_in;

use std::ffi::OsStr;
use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use gridmoot_api::id::AttemptId;
use gridmoot_api::job::LogStream;
use nix::fcntl::OFlag;
use strum::{EnumString, IntoStaticStr};

pub use self::broker_side::{TicketState, Workplace};
pub use self::headway::Headway;
pub(crate) use self::patient::PatientFile;
pub use self::records::{ExitRecord, Ticket};
pub(crate) use self::runner_side::JobFolder;

/// One of an attempt's files. Its name is the attempt's tag, a dot, and this.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Part {
    /// The job, waiting for a runner.
    Ticket,
    /// The start marker: the ticket, taken by a runner.
    Started,
    /// The ticket, taken back by the broker.
    Withdrawn,
    /// Asks the runner to stop the job.
    Cancel,
    /// The GPUs that the built-in scheduler has given it.
    Gpus,
    Stdout,
    Stderr,
    /// The job's own word on how far it has come.
    Progress,
    /// The exit record.
    Exit,
    /// What the batch system, the prologue and the runner itself have to say.
    Notes,
    /// A folder of the inputs that the broker fetches.
    Inbox,
    /// A folder of the outputs that the broker delivers.
    Outbox,
}

impl From<LogStream> for Part {
    fn from(stream: LogStream) -> Self {
        match stream {
            LogStream::Stdout => Self::Stdout,
            LogStream::Stderr => Self::Stderr,
        }
    }
}

/// One VO's folder. Its two subfolders belong to the VO's account.
#[derive(Clone, Debug)]
pub struct Spool {
    root: PathBuf,
}

impl Spool {
    pub fn new(root: PathBuf) -> Self {
        Self { root }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Holds every attempt's files side by side, so that one watch or one listing covers them all.
    pub fn control(&self) -> PathBuf {
        self.root.join("control")
    }

    /// Holds the folders that jobs run in.
    pub fn jobs(&self) -> PathBuf {
        self.root.join("jobs")
    }

    pub fn file(&self, attempt: AttemptId, part: Part) -> PathBuf {
        self.root.join(format!("control/{attempt}.{}", <&str>::from(part)))
    }

    pub fn job_folder(&self, attempt: AttemptId) -> PathBuf {
        self.root.join(format!("jobs/{attempt}"))
    }

    /// The inverse of [`Spool::file`], for a name in the control folder.
    pub fn identify(name: &OsStr) -> Option<(AttemptId, Part)> {
        let (tag, part) = name.to_str()?.split_once('.')?;
        Some((tag.parse().ok()?, part.parse().ok()?))
    }

    pub(crate) fn is_cancelled(&self, attempt: AttemptId) -> bool {
        self.file(attempt, Part::Cancel).symlink_metadata().is_ok()
    }

    /// Takes the ticket by renaming it to `part`. False if it was gone already.
    pub(crate) fn take_ticket(&self, attempt: AttemptId, part: Part) -> io::Result<bool> {
        match std::fs::rename(self.file(attempt, Part::Ticket), self.file(attempt, part)) {
            Ok(()) => Ok(true),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// Makes a new, empty file, in place of anything that a job has put under its name.
    pub(crate) fn create(&self, attempt: AttemptId, part: Part) -> io::Result<File> {
        let path = self.file(attempt, part);
        let create = || OpenOptions::new().write(true).create_new(true).mode(0o600).open(&path);
        create().or_else(|error| match error.kind() {
            io::ErrorKind::AlreadyExists => {
                std::fs::remove_file(&path).or_else(|_| std::fs::remove_dir(&path))?;
                create()
            }
            _ => Err(error),
        })
    }
}

/// Opens a plain file and tells its length, following no link and waiting on no pipe.
pub fn open_plain(path: &Path, options: &mut OpenOptions) -> io::Result<(File, u64)> {
    let file = options.custom_flags((OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK | OFlag::O_NOCTTY).bits()).open(path)?;
    let metadata = file.metadata()?;
    if metadata.is_file() { Ok((file, metadata.len())) } else { Err(io::Error::other("not a plain file")) }
}
