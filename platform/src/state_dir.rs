//! A service's state folder, which only one process may use at a time.

use std::fs::{DirBuilder, File, TryLockError};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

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
    pub async fn open(path: &Path) -> Result<Self> {
        let context = || format!("cannot use {} as the state folder", path.display());
        DirBuilder::new().recursive(true).mode(0o711).create(path).with_context(context)?;
        let path = path.canonicalize().with_context(context)?;
        let lock =
            File::options().create(true).append(true).mode(0o600).open(path.join("lock")).with_context(context)?;
        ensure!(
            lock.metadata()?.uid() == nix::unistd::geteuid().as_raw(),
            "{} holds another account's state",
            path.display()
        );
        for _ in 0..LOCK_TRIES {
            match lock.try_lock() {
                Ok(()) => return Ok(Self { path, _lock: lock }),
                Err(TryLockError::WouldBlock) => tokio::time::sleep(LOCK_PAUSE).await,
                Err(TryLockError::Error(error)) => return Err(error).with_context(context),
            }
        }
        bail!("another gridmoot process is using {}", path.display())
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
        drop(first);
        StateDir::open(folder.path()).await.unwrap();
    }
}
