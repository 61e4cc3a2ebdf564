//! Chooses the work folder and keeps other brokers out of it.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions, TryLockError};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use gridmoot_api::name::VoName;
use gridmoot_node::account::Account;
use gridmoot_platform::config::write_secret;
use uuid::Uuid;

use super::accounts::may;
use crate::scheduler::SchedulerKind;

/// Every account can enter it, and it outlasts a reboot.
const COMMON_GROUND: &str = "/var/tmp";
/// In the state folder: the path of a borrowed work folder.
const POINTER: &str = "work-folder";

pub struct WorkFolder {
    pub path: PathBuf,
    /// The broker made it outside the state folder, unasked.
    pub is_borrowed: bool,
    /// No other process of Gridmoot has it open.
    pub is_exclusive: bool,
    _lock: File,
}

impl WorkFolder {
    pub fn open(
        chosen: Option<&Path>,
        state: &Path,
        kind: SchedulerKind,
        accounts: &BTreeMap<VoName, Account>,
    ) -> Result<Self> {
        let recorded = fs::read_to_string(state.join(POINTER)).ok().map(PathBuf::from);
        let (path, is_borrowed) = match (chosen, recorded) {
            (Some(chosen), _) => {
                let path = make(chosen)?;
                if let Some(obstacle) = obstacle(&path, kind, accounts)? {
                    bail!("{} cannot be the work folder: {obstacle}", path.display());
                }
                (path, false)
            }
            (None, Some(recorded)) if is_ours(&recorded) => (recorded, true),
            (None, recorded) => {
                let path = make(&state.join("work"))?;
                match obstacle(&path, kind, accounts)? {
                    None => (path, false),
                    Some(obstacle) => {
                        let _ = fs::remove_dir(&path);
                        let borrowed = borrow(recorded, state)?;
                        tracing::info!("jobs run in {}, not in {}: {obstacle}", borrowed.display(), path.display());
                        (borrowed, true)
                    }
                }
            }
        };
        if is_borrowed && kind != SchedulerKind::Builtin {
            tracing::warn!("other machines cannot see {}: set `work_dir` to a shared folder", path.display());
        }
        let lock = File::options().create(true).append(true).mode(0o600).open(path.join("_lock"));
        let lock = lock.with_context(|| format!("cannot write in {}", path.display()))?;
        // Some parallel file systems have no locks, which is another error.
        let is_exclusive = !matches!(lock.try_lock(), Err(TryLockError::WouldBlock));
        Ok(Self { path, is_borrowed, is_exclusive, _lock: lock })
    }
}

fn make(path: &Path) -> Result<PathBuf> {
    let make = || {
        if !path.exists() {
            fs::create_dir_all(path)?;
            fs::set_permissions(path, Permissions::from_mode(0o711))?;
        }
        path.canonicalize()
    };
    make().with_context(|| format!("cannot make the work folder {}", path.display()))
}

/// Why jobs cannot run in `path`.
fn obstacle(path: &Path, kind: SchedulerKind, accounts: &BTreeMap<VoName, Account>) -> Result<Option<String>> {
    // Each batch system gives some other character a meaning in paths, and not all can escape it.
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "/._-+".contains(letter);
    if kind != SchedulerKind::Builtin && !path.to_string_lossy().chars().all(is_plain) {
        return Ok(Some("batch systems need a path of letters, digits and /._-+ alone".into()));
    }
    for account in accounts.values().filter(|account| account.is_foreign()) {
        if !may(account, "-x", path)? {
            return Ok(Some(format!("the account {} cannot enter it", account.name)));
        }
        if may(account, "-w", path)? {
            return Ok(Some(format!("the account {} can write in it, and so replace the runner", account.name)));
        }
    }
    Ok(None)
}

fn is_ours(path: &Path) -> bool {
    let me = nix::unistd::geteuid().as_raw();
    path.symlink_metadata().is_ok_and(|found| found.is_dir() && found.uid() == me && found.mode() & 0o022 == 0)
}

/// Makes the recorded folder anew, or one with a fresh name if there is none or someone else has taken it.
fn borrow(recorded: Option<PathBuf>, state: &Path) -> Result<PathBuf> {
    let path = match recorded.filter(|path| path.symlink_metadata().is_err()) {
        Some(free) => free,
        None => Path::new(COMMON_GROUND).join(format!("gridmoot-{}", Uuid::new_v4().simple())),
    };
    write_secret(&state.join(POINTER), &path.to_string_lossy())?;
    // This fails if anything has appeared under the name.
    std::os::unix::fs::DirBuilderExt::mode(&mut fs::DirBuilder::new(), 0o700)
        .create(&path)
        .and_then(|()| fs::set_permissions(&path, Permissions::from_mode(0o711)))
        .with_context(|| format!("cannot make {}: set `work_dir` to a folder that jobs can reach", path.display()))?;
    Ok(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_borrowed_folder_keeps_its_name_until_someone_else_takes_it() {
        // The space rules the state folder out for a batch system.
        let state = tempfile::Builder::new().prefix("two words").tempdir().unwrap();
        let open = || WorkFolder::open(None, state.path(), SchedulerKind::Slurm, &BTreeMap::new()).unwrap().path;
        let first = open();
        assert!(first.starts_with(COMMON_GROUND));
        assert_eq!(open(), first);
        fs::remove_dir_all(&first).unwrap();
        assert_eq!(open(), first);

        fs::remove_dir_all(&first).unwrap();
        std::os::unix::fs::symlink(state.path(), &first).unwrap();
        let second = open();
        fs::remove_file(&first).unwrap();
        fs::remove_dir_all(&second).unwrap();
        assert_ne!(second, first);
    }
}
