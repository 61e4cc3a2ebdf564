//! Finds PostgreSQL's programs, which distributions keep off the `PATH`.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

/// Names the folder that holds `postgres` and `initdb`, and ends the search.
const OVERRIDE: &str = "GRIDMOOT_POSTGRES_BIN";

/// The folder of the newest installed release, or of the given major version: data opens only in its own.
pub fn find(major: Option<u32>) -> Result<PathBuf> {
    let installed = candidates().into_iter().filter_map(|folder| Some((major_version(&folder)?, folder)));
    let (_, folder) =
        installed.filter(|(found, _)| major.is_none_or(|major| major == *found)).max().with_context(|| {
            let version = major.map(|major| format!(" {major}")).unwrap_or_default();
            format!(
                "PostgreSQL{version} is not installed: install the postgresql package, \
             set {OVERRIDE} to the folder of its initdb, or give a database URL"
            )
        })?;
    Ok(folder)
}

fn candidates() -> Vec<PathBuf> {
    if let Some(folder) = std::env::var_os(OVERRIDE) {
        return vec![folder.into()];
    }
    let on_path = which::which("initdb").ok().and_then(|initdb| Some(initdb.canonicalize().ok()?.parent()?.into()));
    let unpacked = std::env::home_dir().map(|home| home.join(".local/share/gridmoot/postgresql/bin"));
    let debian = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let mut folders: Vec<_> = debian.map(|release| release.path().join("bin")).chain(on_path).chain(unpacked).collect();
    folders.dedup();
    folders
}

/// From a line such as `initdb (PostgreSQL) 15.18 (Debian 15.18-0+deb12u1)`.
fn major_version(folder: &Path) -> Option<u32> {
    let output = Command::new(folder.join("initdb")).arg("--version").output().ok()?;
    let version = std::str::from_utf8(&output.stdout).ok()?.split_whitespace().nth(2)?;
    version.split(|letter: char| !letter.is_ascii_digit()).next()?.parse().ok()
}
