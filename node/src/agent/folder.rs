//! An agent's folder: its identity, a private mark for each run that it has started, and the VOs' spools.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use gridmoot_api::id::AttemptId;
use gridmoot_api::name::VoName;
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;
use uuid::Uuid;

use crate::account::Account;
use crate::spool::{Spool, Workplace};

const MARKS: &str = "marks";
const HOST_FILES: &str = "hosts";
const WORK: &str = "work";

/// Says that a run's ticket has been issued here. Unlike the spool, it is out of the job's reach.
#[derive(Serialize, Deserialize)]
pub struct Mark {
    pub job: AttemptId,
    pub vo: VoName,
    pub seal: Uuid,
}

pub struct Folder {
    root: PathBuf,
    pub store: Uuid,
    pub ca_file: Option<PathBuf>,
    program: OnceCell<PathBuf>,
}

impl Folder {
    pub fn open(root: &Path, ca_pem: Option<&str>) -> Result<Self> {
        // Open MPI splits the launcher's path at the first two, and `env` takes it for a variable with the third.
        ensure!(!root.to_string_lossy().contains([' ', ':', '=']), "its path may hold no space, colon or `=`");
        for (name, mode) in [(MARKS, 0o700), (HOST_FILES, 0o711), (WORK, 0o711)] {
            fs::create_dir_all(root.join(name))?;
            fs::set_permissions(root.join(name), Permissions::from_mode(mode))?;
        }
        let identity = root.join(MARKS).join("store");
        if !identity.exists() {
            replace(&identity, 0o600, Uuid::new_v4().to_string().as_bytes())?;
        }
        let ca_file = ca_pem.map(|pem| replace(&root.join("ca.pem"), 0o644, pem.as_bytes())).transpose()?;
        Ok(Self { root: root.into(), store: fs::read_to_string(identity)?.parse()?, ca_file, program: OnceCell::new() })
    }

    pub fn workplace(
        &self,
        vo: &VoName,
        account: Option<&str>,
        others: &BTreeMap<VoName, Arc<Workplace>>,
    ) -> Result<Workplace> {
        let account = account.map_or_else(Account::fallback, Account::named)?;
        if let Some((other, _)) = others.iter().find(|(_, taken)| taken.account.uid == account.uid) {
            bail!("it would share the account {} with the VO {other}", account.name);
        }
        let workplace = Workplace { spool: Spool::new(self.root.join(WORK).join(vo.as_str())), account };
        workplace.prepare()?;
        let (name, root) = (&workplace.account.name, self.root.display());
        ensure!(workplace.list().is_ok(), "the account {name} cannot enter {root}: give the agent another --dir");
        Ok(workplace)
    }

    pub fn marks(&self) -> io::Result<Vec<(AttemptId, Mark)>> {
        let ids =
            fs::read_dir(self.root.join(MARKS))?.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        ids.filter_map(|id| self.mark_of(id).transpose().map(|mark| Ok((id, mark?)))).collect()
    }

    pub fn mark_of(&self, id: AttemptId) -> io::Result<Option<Mark>> {
        match fs::read(self.file(MARKS, id)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            json => Ok(Some(serde_json::from_slice(&json?)?)),
        }
    }

    pub fn mark(&self, id: AttemptId, mark: &Mark) -> io::Result<()> {
        replace(&self.file(MARKS, id), 0o600, &serde_json::to_vec(mark)?[..]).map(drop)
    }

    pub fn write_host_file(&self, id: AttemptId, text: &str) -> io::Result<PathBuf> {
        replace(&self.file(HOST_FILES, id), 0o644, text.as_bytes())
    }

    pub fn forget(&self, id: AttemptId) -> io::Result<()> {
        let files = [HOST_FILES, MARKS].map(|folder| self.file(folder, id));
        files.iter().filter(|file| file.exists()).try_for_each(fs::remove_file)
    }

    /// A copy of this program that jobs' accounts can run, wherever the original is kept.
    pub async fn program(&self) -> io::Result<&PathBuf> {
        let path = self.root.join("gridmoot");
        let copy = move || replace(&path, 0o755, File::open("/proc/self/exe")?);
        self.program.get_or_try_init(|| async { tokio::task::spawn_blocking(copy).await? }).await
    }

    fn file(&self, folder: &str, id: AttemptId) -> PathBuf {
        self.root.join(folder).join(id.to_string())
    }
}

/// Writes a file whole and durably.
fn replace(path: &Path, mode: u32, mut content: impl Read) -> io::Result<PathBuf> {
    let folder = path.parent().unwrap_or(path);
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    io::copy(&mut content, file.as_file_mut())?;
    file.as_file().set_permissions(Permissions::from_mode(mode))?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    File::open(folder)?.sync_all()?;
    Ok(path.into())
}
