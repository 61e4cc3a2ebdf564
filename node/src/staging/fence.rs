//! Keeps file access inside one folder, whatever links lie in it.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use gridmoot_api::files::transfer::{TransferError, Transferred};
use gridmoot_api::limits;
use gridmoot_api::spec::files::{Selector, check_path, join};
use walkdir::WalkDir;

use crate::spool::open_plain;

/// A folder. Links are followed as long as they end inside it.
pub struct Fence(PathBuf);

/// A plain file inside a fence.
pub struct Found {
    /// Its path from where the search began. It is empty if the search began at the file.
    pub name: String,
    pub path: PathBuf,
    pub executable: bool,
}

impl Found {
    pub fn open(&self) -> io::Result<(File, u64)> {
        open_plain(&self.path, OpenOptions::new().read(true))
    }
}

impl Fence {
    pub fn new(folder: &Path) -> io::Result<Self> {
        folder.canonicalize().map(Self)
    }

    pub fn folder(&self) -> &Path {
        &self.0
    }

    /// Where an existing path really is.
    pub fn resolve(&self, path: &Path) -> io::Result<PathBuf> {
        let real = path.canonicalize()?;
        if real.starts_with(&self.0) {
            Ok(real)
        } else {
            Err(io::Error::other("a link leads out of the allowed folder"))
        }
    }

    /// Makes a folder and those above it, and tells where it really is.
    pub fn make_folder(&self, folder: &Path) -> io::Result<PathBuf> {
        let existing = folder.ancestors().find(|above| above.symlink_metadata().is_ok());
        self.resolve(existing.unwrap_or(folder))?;
        fs::create_dir_all(folder)?;
        self.resolve(folder)
    }

    /// Makes the folder of a file that is to be written, and tells where the file really goes.
    pub fn make_room(&self, file: &Path) -> io::Result<PathBuf> {
        let (folder, name) = file.parent().zip(file.file_name()).ok_or(io::ErrorKind::IsADirectory)?;
        Ok(self.make_folder(folder)?.join(name))
    }

    /// The files at and below `start`, in order, each found or with the reason why it cannot be had. `start` is the
    /// base of `wildcard`, if there is one.
    pub async fn search(&self, start: &Path, wildcard: Option<&Selector>) -> Vec<Transferred<Found>> {
        let mut found = Vec::new();
        let mut walk = WalkDir::new(start).follow_links(true).sort_by_file_name().into_iter();
        while let Some(entry) = walk.next() {
            // A search of millions of files must not keep a cancel waiting.
            tokio::task::coop::consume_budget().await;
            let path = entry.as_ref().map_or_else(|error| error.path().unwrap_or(start), |entry| entry.path());
            let name = path.strip_prefix(start).unwrap_or(path).to_string_lossy().into_owned();
            let is_wanted = wildcard.is_none_or(|wildcard| wildcard.covers(&join(wildcard.base(), &name)));
            let is_folder = entry.as_ref().is_ok_and(|entry| entry.file_type().is_dir());
            let real = self.resolve(path);
            if is_folder && (real.is_err() || !(is_wanted || wildcard.is_some_and(|wild| wild.goes_deeper(&name)))) {
                walk.skip_current_dir();
            }
            if !is_wanted || (is_folder && real.is_ok()) {
                continue;
            }
            if found.len() == limits::FILES {
                return vec![Err(too_many())];
            }
            let file = real.map_err(TransferError::from).and_then(|real| describe(entry, real, &name));
            found.push(
                file.map_err(|error| if name.is_empty() { error } else { error.about(format_args!("{name:?}")) }),
            );
        }
        found
    }
}

pub fn too_many() -> TransferError {
    TransferError::lasting(format!("more than the limit of {} files; pack them with tar", limits::FILES))
}

fn describe(entry: Result<walkdir::DirEntry, walkdir::Error>, real: PathBuf, name: &str) -> Transferred<Found> {
    let entry = entry.map_err(TransferError::lasting)?;
    if !entry.file_type().is_file() {
        return Err(TransferError::lasting("neither a plain file nor a folder"));
    }
    if name.contains(char::REPLACEMENT_CHARACTER) && entry.path().to_str().is_none() {
        return Err(TransferError::lasting("its name is not UTF-8"));
    }
    if !name.is_empty() {
        check_path(name).map_err(|error| TransferError::lasting(format!("its name {error}")))?;
    }
    let executable = fs::metadata(&real)?.permissions().mode() & 0o100 != 0;
    Ok(Found { name: name.to_owned(), path: real, executable })
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[tokio::test]
    async fn links_are_followed_inside_and_refused_outside() {
        let outer = tempfile::tempdir().unwrap();
        let inner = outer.path().join("inner");
        fs::create_dir_all(inner.join("sub")).unwrap();
        for file in ["secret.txt", "inner/a.txt", "inner/sub/b.txt"] {
            fs::write(outer.path().join(file), file).unwrap();
        }
        for (target, link) in [("a.txt", "alias.txt"), ("../secret.txt", "leak.txt"), ("..", "up"), (".", "sub/loop")] {
            symlink(target, inner.join(link)).unwrap();
        }
        let fence = Fence::new(&inner).unwrap();
        let names = async |wildcard| {
            let found = fence.search(&inner, Some(&Selector::new(wildcard).unwrap())).await.into_iter();
            found.map(|file| file.map_or("refused".into(), |file| file.name)).collect::<Vec<_>>()
        };
        assert_eq!(names("*.txt").await, ["a.txt", "alias.txt", "refused"]);
        assert_eq!(names("*/*.txt").await, ["sub/b.txt"]);
        assert_eq!(names("u?").await, ["refused"]);
        assert!(fence.make_room(&inner.join("up/new/file")).is_err() && !outer.path().join("new").exists());
    }
}
