//! A service's state folder, which only one process may use at a time.

use std::fs::{DirBuilder, File, TryLockError};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use nix::unistd::Pid;

const LOCK: &str = "lock";
/// A process that has just been killed takes a moment to let go of its lock.
const LOCK_TRIES: u32 = 40;
const LOCK_PAUSE: Duration = Duration::from_millis(50);

/// Holds the folder's lock until it is dropped, or the process dies.
#[derive(Debug)]
pub struct StateDir {
    path: PathBuf,
    _lock: File,
}

impl StateDir {
    /// Creates the folder if need be. Other accounts can pass through a new one but cannot list it.
    pub fn create(path: &Path) -> Result<PathBuf> {
        let created = DirBuilder::new().recursive(true).mode(0o711).create(path).and_then(|()| path.canonicalize());
        created.with_context(|| format!("cannot use {} as the state folder", path.display()))
    }

    /// Creates the folder if need be, and takes its lock.
    pub async fn open(path: &Path) -> Result<Self> {
        let path = Self::create(path)?;
        let context = || format!("cannot lock {}", path.display());
        let mut lock =
            File::options().create(true).append(true).mode(0o600).open(path.join(LOCK)).with_context(context)?;
        ensure!(
            lock.metadata()?.uid() == nix::unistd::geteuid().as_raw(),
            "{} holds another account's state",
            path.display()
        );
        for _ in 0..LOCK_TRIES {
            match lock.try_lock() {
                Ok(()) => {
                    lock.set_len(0)?;
                    writeln!(lock, "{}", std::process::id())?;
                    return Ok(Self { path, _lock: lock });
                }
                Err(TryLockError::WouldBlock) => tokio::time::sleep(LOCK_PAUSE).await,
                Err(TryLockError::Error(error)) => return Err(error).with_context(context),
            }
        }
        bail!("another gridmoot process is using {}", path.display())
    }

    /// The process that is using a folder, if any.
    pub fn holder(path: &Path) -> Option<Pid> {
        let lock = File::open(path.join(LOCK)).ok()?;
        lock.try_lock_shared().err()?;
        std::io::read_to_string(lock).ok()?.trim().parse().ok().filter(|&pid| pid > 0).map(Pid::from_raw)
    }

    /// Absolute, and free of links.
    pub fn path(&self) -> &Path {
        &self.path
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_folder_in_use_is_refused_until_it_is_released() {
        let folder = tempfile::tempdir().unwrap();
        let first = StateDir::open(folder.path()).await.unwrap();
        let error = StateDir::open(folder.path()).await.unwrap_err();
        assert!(error.to_string().contains("another gridmoot process"), "{error}");
        assert_eq!(StateDir::holder(folder.path()), Some(Pid::this()));
        drop(first);
        StateDir::open(folder.path()).await.unwrap();
    }
}
