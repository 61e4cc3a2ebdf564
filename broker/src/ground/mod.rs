//! The ground that jobs run on: an account and a spool for each VO, in a work folder that they can reach.

mod accounts;
mod folder;

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use gridmoot_api::name::VoName;
use gridmoot_node::image::Images;
use gridmoot_node::spool::{Spool, Workplace};
use nix::sys::statfs::{
    BTRFS_SUPER_MAGIC, EXT4_SUPER_MAGIC, OVERLAYFS_SUPER_MAGIC, TMPFS_MAGIC, XFS_SUPER_MAGIC, statfs,
};

use self::folder::WorkFolder;
use crate::config::Config;
use crate::files::usable_images;
use crate::scheduler::SchedulerKind;

const THIS_PROGRAM: &str = "/proc/self/exe";
/// Time for a runner to write its record after the scheduler has given its job up.
const LOCAL_FILE_LAG: Duration = Duration::from_secs(8);

pub struct Ground {
    folder: WorkFolder,
    pub workplaces: BTreeMap<VoName, Arc<Workplace>>,
    /// Those of the configuration, if they can be run.
    pub images: Option<Images>,
}

impl Ground {
    pub fn prepare(config: &Config, kind: SchedulerKind, state: &Path) -> Result<Self> {
        let accounts = accounts::assign(&config.vos)?;
        let with_password = config.source.iter().filter(|_| config.database.url.is_some());
        let tls_key = config.cluster.iter().flat_map(|cluster| &cluster.listen.tls_key);
        for secret in config.token_file.iter().chain(with_password).chain(tls_key).chain(config.files.secrets()) {
            accounts.values().try_for_each(|account| accounts::hide(secret, account))?;
        }
        let folder = WorkFolder::open(config.work_dir.as_deref(), state, kind, &accounts)?;
        let mut workplaces = BTreeMap::new();
        for (vo, account) in accounts {
            let workplace = Workplace { spool: Spool::new(folder.path.join(vo.as_str())), account };
            workplace.prepare().with_context(|| format!("cannot set up {}", workplace.spool.root().display()))?;
            workplaces.insert(vo, Arc::new(workplace));
        }
        let images = usable_images(config.images.as_ref(), kind, &workplaces)?;
        Ok(Self { folder, workplaces, images })
    }

    pub fn folder(&self) -> &Path {
        &self.folder.path
    }

    pub fn is_exclusive(&self) -> bool {
        self.folder.is_exclusive
    }

    /// How long an exit record may take to show: `shared`, unless the work folder is on one of this machine's disks.
    pub fn file_lag(&self, shared: Duration) -> Duration {
        let local = [EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC, TMPFS_MAGIC, OVERLAYFS_SUPER_MAGIC];
        let is_local = statfs(self.folder()).is_ok_and(|found| local.contains(&found.filesystem_type()));
        if is_local { shared.min(LOCAL_FILE_LAG) } else { shared }
    }

    /// Puts a copy of this program where compute nodes and job accounts can run it. Each build has its own name,
    /// because replacing a program on a shared file system kills those who run it.
    pub fn install_runner(&self) -> Result<PathBuf> {
        let install = || -> std::io::Result<PathBuf> {
            let mut program = File::open(THIS_PROGRAM)?;
            let build = program.metadata()?;
            let path = self.folder().join(format!("_runner-{:x}-{:x}", build.mtime(), build.len()));
            if self.is_unused() {
                self.runners().filter(|old| *old != path).try_for_each(fs::remove_file)?;
            }
            if !path.exists() {
                let mut copy = tempfile::Builder::new().prefix("_runner-").tempfile_in(self.folder())?;
                std::io::copy(&mut program, copy.as_file_mut())?;
                copy.as_file().set_permissions(Permissions::from_mode(0o755))?;
                copy.persist(&path)?;
            }
            Ok(path)
        };
        install().with_context(|| format!("cannot copy the job runner to {}", self.folder().display()))
    }

    /// Removes a work folder that was made outside the state folder, unless an attempt still needs it.
    pub fn remove_if_unused(&self) {
        if self.folder.is_borrowed
            && self.is_unused()
            && let Err(error) = fs::remove_dir_all(self.folder())
        {
            tracing::warn!(%error, "cannot remove {}", self.folder().display());
        }
    }

    fn runners(&self) -> impl Iterator<Item = PathBuf> {
        let entries = fs::read_dir(self.folder()).into_iter().flatten().flatten();
        entries.filter(|entry| entry.file_name().to_string_lossy().starts_with("_runner-")).map(|entry| entry.path())
    }

    fn is_unused(&self) -> bool {
        self.is_exclusive()
            && self.workplaces.values().all(|workplace| {
                workplace.list().is_ok_and(|files| files.is_empty())
                    && workplace.list_job_folders().is_ok_and(|folders| folders.is_empty())
            })
    }
}
