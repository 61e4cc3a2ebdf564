//! The files that the meta-broker keeps for VOs: uploads and jobs' outputs, each stored once for a VO, by content.
//! It fetches no URL that a job names; sites do that.

mod download;
pub mod inputs;
pub mod retention;
pub mod upload;

use std::collections::BTreeMap;
use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use gridmoot_api::name::VoName;
use gridmoot_platform::objects::S3Config;
use object_store::ObjectStore;
use object_store::local::LocalFileSystem;
use object_store::prefix::PrefixStore;
use serde::Deserialize;
use url::Url;
use uuid::Uuid;

pub use self::download::serve;

/// The `[files]` table.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FilesConfig {
    /// The folder that holds them: by default `files` in the state folder.
    pub dir: Option<PathBuf>,
    /// In place of a folder, `s3://BUCKET/PREFIX`.
    pub url: Option<Url>,
    pub s3: Option<S3Config>,
    /// What each VO may store.
    pub quota: ByteSize,
    /// Exceptions to `quota`.
    pub quotas: BTreeMap<VoName, ByteSize>,
    /// How long a file is kept after its last use by a job.
    #[serde(with = "humantime_serde")]
    pub keep: Duration,
}

impl Default for FilesConfig {
    fn default() -> Self {
        let (quota, keep) = (ByteSize::gib(100), Duration::from_secs(30 * 86_400));
        Self { dir: None, url: None, s3: None, quota, quotas: BTreeMap::new(), keep }
    }
}

impl FilesConfig {
    pub(crate) fn quota_of(&self, vo: &VoName) -> u64 {
        self.quotas.get(vo).unwrap_or(&self.quota).as_u64()
    }
}

/// Where the objects are.
pub struct Storage {
    objects: Arc<dyn ObjectStore>,
    /// Set unless they are in S3.
    folder: Option<PathBuf>,
}

impl Storage {
    pub fn open(config: &FilesConfig, state: &Path) -> Result<Self> {
        if config.url.is_none() && config.s3.is_none() {
            let folder = config.dir.clone().unwrap_or_else(|| state.join("files"));
            let made = DirBuilder::new().recursive(true).mode(0o700).create(&folder);
            made.with_context(|| format!("cannot make {}", folder.display()))?;
            let objects = LocalFileSystem::new_with_prefix(&folder)?.with_fsync(true);
            return Ok(Self { objects: Arc::new(objects), folder: Some(folder) });
        }
        ensure!(config.dir.is_none(), "files: give either `dir` or `url`");
        let (url, s3) =
            config.url.as_ref().zip(config.s3.as_ref()).context("files: `url` and `[files.s3]` go together")?;
        let bucket = url.host_str().filter(|_| url.scheme() == "s3").context("files.url must be s3://BUCKET/PREFIX")?;
        let objects = PrefixStore::new(s3.open(bucket)?, object_store::path::Path::from_url_path(url.path())?);
        Ok(Self { objects: Arc::new(objects), folder: None })
    }
}

/// Spread over 256 folders for each VO, so that none grows huge.
fn object_path(vo: &VoName, key: Uuid) -> object_store::path::Path {
    format!("{vo}/{:02x}/{}", key.as_bytes()[0], key.simple()).into()
}
