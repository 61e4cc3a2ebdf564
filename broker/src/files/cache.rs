//! One VO's inputs and outputs, kept by content. It lies in the VO's own spool, so no other VO can read it or
//! tell what it holds.

use std::collections::HashMap;
use std::fs::{self, DirBuilder, OpenOptions};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::{Duration, SystemTime};

use gridmoot_api::files::Blob;
use gridmoot_api::spec::files::Digest;
use gridmoot_node::spool::{Workplace, open_plain};
use gridmoot_node::staging::{cache_folder, link};
use tokio::sync::{Notify, OwnedMutexGuard};

/// Runners add to it too, unannounced.
const TRIM_EVERY: Duration = Duration::from_secs(600);
const LEAST_BETWEEN_TRIMS: Duration = Duration::from_secs(5);
const KEEP_UNUSED: Duration = Duration::from_secs(7 * 86_400);

pub struct Cache {
    workplace: Arc<Workplace>,
    folder: PathBuf,
    limit: u64,
    turns: Mutex<HashMap<Digest, Weak<tokio::sync::Mutex<()>>>>,
    grown: Notify,
}

impl Cache {
    pub fn open(workplace: Arc<Workplace>, limit: u64) -> io::Result<Self> {
        let (folder, account) = (cache_folder(&workplace.spool), &workplace.account);
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        if account.is_foreign() {
            std::os::unix::fs::lchown(&folder, Some(account.uid.as_raw()), Some(account.gid.as_raw()))?;
        }
        Ok(Self { workplace, folder, limit, turns: Mutex::default(), grown: Notify::new() })
    }

    /// Of many jobs that want one file, the first fetches it while the others wait here.
    pub async fn turn(&self, sha256: Digest) -> OwnedMutexGuard<()> {
        let lock = {
            let mut turns = self.turns.lock().unwrap_or_else(PoisonError::into_inner);
            turns.retain(|_, lock| lock.strong_count() > 0);
            let lock = turns.get(&sha256).and_then(Weak::upgrade).unwrap_or_default();
            turns.insert(sha256, Arc::downgrade(&lock));
            lock
        };
        lock.lock_owned().await
    }

    /// Links the file to `target`, where no trim can take it away. The runner checks its content.
    pub fn take(&self, blob: Blob, target: &Path) -> bool {
        let cached = self.folder.join(blob.sha256.to_string());
        self.workplace.account.with_file_access(|| is_whole(&cached, blob) && link(&cached, target).is_ok())
    }

    /// The cache can do without the file, so a failure is ignored.
    pub fn add(&self, blob: Blob, source: &Path) {
        let cached = self.folder.join(blob.sha256.to_string());
        let _ = self.workplace.account.with_file_access(|| {
            if blob.size > self.limit || is_whole(&cached, blob) {
                return Ok(());
            }
            // A job may give its output any date, and trims go by that.
            open_plain(source, OpenOptions::new().read(true))?.0.set_modified(SystemTime::now())?;
            let _ = fs::remove_file(&cached);
            link(source, &cached).map(|()| self.grown.notify_one())
        });
    }

    pub async fn keep_trimmed(&self) {
        loop {
            if let Err(error) = tokio::task::block_in_place(|| self.workplace.account.with_file_access(|| self.trim()))
            {
                tracing::warn!(%error, "cannot trim {}", self.folder.display());
            }
            tokio::time::sleep(LEAST_BETWEEN_TRIMS).await;
            let _ = tokio::time::timeout(TRIM_EVERY, self.grown.notified()).await;
        }
    }

    /// Keeps the most recently used files that fit.
    fn trim(&self) -> io::Result<()> {
        let described = |entry: fs::DirEntry| {
            let metadata = entry.metadata().ok()?;
            let unused_for = SystemTime::now().duration_since(metadata.modified().ok()?).unwrap_or_default();
            Some((unused_for, metadata.len(), entry.path()))
        };
        let mut files: Vec<_> = fs::read_dir(&self.folder)?.flatten().filter_map(described).collect();
        files.sort();
        let mut room = self.limit;
        for (unused_for, size, path) in files {
            match room.checked_sub(size).filter(|_| unused_for < KEEP_UNUSED) {
                Some(left) => room = left,
                None => _ = fs::remove_file(path),
            }
        }
        Ok(())
    }
}

fn is_whole(cached: &Path, blob: Blob) -> bool {
    cached.symlink_metadata().is_ok_and(|found| found.is_file() && found.len() == blob.size)
}

#[cfg(test)]
mod tests {
    use gridmoot_node::account::Account;
    use gridmoot_node::spool::Spool;

    use super::*;

    #[test]
    fn a_trim_keeps_what_was_used_last() {
        let root = tempfile::tempdir().unwrap();
        let workplace = Workplace { spool: Spool::new(root.path().into()), account: Account::fallback().unwrap() };
        let cache = Cache::open(Arc::new(workplace), 25).unwrap();
        for (name, size, hours) in [("new", 10, 1), ("recent", 10, 2), ("older", 10, 3), ("forgotten", 1, 200)] {
            let file = fs::File::create(cache.folder.join(name)).unwrap();
            file.set_len(size).unwrap();
            file.set_modified(SystemTime::now() - Duration::from_secs(hours * 3600)).unwrap();
        }
        cache.trim().unwrap();
        let kept = ["new", "recent", "older", "forgotten"].map(|name| cache.folder.join(name).exists());
        assert_eq!(kept, [true, true, false, false]);
    }
}
