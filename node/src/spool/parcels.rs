//! The files of an inbox or an outbox, as they pass between a broker's spool and an agent's.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::path::PathBuf;

use gridmoot_api::id::AttemptId;

use super::{Part, Workplace, open_plain};
use crate::staging::{MANIFEST, create};

/// An attempt's inbox or outbox. Jobs can write there, so all is done with the rights of the job's account.
pub struct Parcels<'a> {
    workplace: &'a Workplace,
    folder: PathBuf,
}

impl Workplace {
    pub fn parcels(&self, attempt: AttemptId, part: Part) -> Parcels<'_> {
        Parcels { workplace: self, folder: self.spool.file(attempt, part) }
    }
}

impl Parcels<'_> {
    pub fn make(&self) -> io::Result<()> {
        self.as_job(|| fs::create_dir_all(&self.folder))
    }

    /// Whether it is there, and has no manifest yet.
    pub fn is_filling(&self) -> bool {
        self.as_job(|| self.folder.is_dir() && !self.folder.join(MANIFEST).exists())
    }

    /// Its files with the manifest last, or `None` until it has a manifest.
    pub fn names(&self) -> Option<Vec<String>> {
        let entries =
            self.as_job(|| fs::read_dir(&self.folder).ok().filter(|_| self.folder.join(MANIFEST).exists()))?;
        let files = entries.flatten().filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file()));
        let names = files.filter_map(|entry| entry.file_name().into_string().ok()).filter(|name| is_number(name));
        Some(names.chain([MANIFEST.into()]).collect())
    }

    pub fn open(&self, name: &str) -> io::Result<(File, u64)> {
        self.as_job(|| open_plain(&self.path(name)?, OpenOptions::new().read(true)))
    }

    /// An empty file, which gets the name once [`Parcels::keep`] is called.
    pub fn draft(&self, name: &str) -> io::Result<File> {
        let draft = self.path(name)?.with_extension("draft");
        self.as_job(|| {
            fs::remove_file(&draft).ok();
            create(&draft, false)
        })
    }

    pub fn keep(&self, name: &str) -> io::Result<()> {
        let path = self.path(name)?;
        self.as_job(|| fs::rename(path.with_extension("draft"), &path))
    }

    fn path(&self, name: &str) -> io::Result<PathBuf> {
        (is_number(name) || name == MANIFEST)
            .then(|| self.folder.join(name))
            .ok_or(io::ErrorKind::InvalidFilename.into())
    }

    fn as_job<T>(&self, work: impl FnOnce() -> T) -> T {
        self.workplace.account.with_file_access(work)
    }
}

fn is_number(name: &str) -> bool {
    name.parse::<u32>().is_ok()
}
