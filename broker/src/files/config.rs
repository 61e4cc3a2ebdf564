//! The `[files]` and `[images]` tables of a site's configuration, and what they make it publish.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use bytesize::ByteSize;
use gridmoot_api::name::VoName;
use gridmoot_api::spec::capability::{ANY_IMAGE, Capabilities, Engine, Location};
use gridmoot_node::image::{self, Images};
use gridmoot_node::spool::Workplace;
use gridmoot_platform::objects::S3Config;
use object_store::ObjectStore;
use serde::Deserialize;
use url::Url;

use crate::scheduler::SchedulerKind;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FilesConfig {
    /// The inputs kept for each VO.
    pub cache: ByteSize,
    /// The only places that `file` and `s3` URLs may name.
    pub locations: Vec<LocationConfig>,
}

impl Default for FilesConfig {
    fn default() -> Self {
        Self { cache: ByteSize::gib(10), locations: Vec::new() }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LocationConfig {
    /// `file:///FOLDER` or `s3://BUCKET/PREFIX`.
    pub url: Url,
    pub vos: Vec<VoName>,
    #[serde(default)]
    pub writable: bool,
    pub s3: Option<S3Config>,
}

impl LocationConfig {
    fn published(&self) -> Location {
        Location { url: self.url.clone(), writable: self.writable, vos: self.vos.clone() }
    }
}

impl FilesConfig {
    /// The files that no job may read.
    pub(crate) fn secrets(&self) -> impl Iterator<Item = &PathBuf> {
        self.locations.iter().filter_map(|location| Some(&location.s3.as_ref()?.secret_key_file))
    }

    pub(super) fn open_buckets(&self) -> Result<Vec<(Location, Arc<dyn ObjectStore>)>> {
        let mut buckets = Vec::new();
        for location @ LocationConfig { url, s3, .. } in &self.locations {
            match (url.scheme(), url.host_str(), s3) {
                ("file", None, None) => {}
                ("s3", Some(bucket), Some(s3)) => buckets.push((location.published(), s3.open(bucket)?)),
                _ => bail!("files.locations: {url} must be file:///FOLDER, or s3://BUCKET/PREFIX with an `s3` table"),
            }
        }
        Ok(buckets)
    }

    pub(super) fn capabilities(&self, images: Option<&Images>) -> Capabilities {
        Capabilities {
            storage: true,
            engine: images.map(|images| images.engine),
            images: images.map(|images| images.names.clone()).unwrap_or_default(),
            locations: self.locations.iter().map(LocationConfig::published).collect(),
        }
    }
}

/// The images to offer. The `host` engine is tried where jobs may run on this very machine.
pub(crate) fn usable_images(
    images: Option<&Images>,
    scheduler: SchedulerKind,
    workplaces: &BTreeMap<VoName, Arc<Workplace>>,
) -> Result<Option<Images>> {
    let Some(images) = images else { return Ok(None) };
    let are_absolute = images.mounts.iter().chain(&images.read_only).all(|folder| folder.is_absolute());
    ensure!(are_absolute, "images: `mounts` and `read_only` take absolute paths");
    if images.engine != Engine::Host {
        return Ok(Some(images.clone()));
    }
    ensure!(
        !images.names.iter().any(|name| name == ANY_IMAGE),
        "images: the host engine cannot stand in for every image; list those whose programs the nodes have"
    );
    let probed = workplaces.values().next().filter(|_| scheduler == SchedulerKind::Builtin);
    if let Some(Err(error)) = probed.map(|workplace| image::probe_host(&workplace.account)) {
        tracing::warn!("the site offers no images, as bubblewrap does not work here: {error}");
        return Ok(None);
    }
    Ok(Some(images.clone()))
}
