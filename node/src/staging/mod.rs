//! Moves a job's files into and out of its folder, under the job's account.
//!
//! The runner itself reaches `http` and `file` URLs, which take no secret. What takes the site's token or the
//! operator's S3 keys passes through two flat folders in the spool: the broker fills the inbox and empties the outbox.

mod fence;
mod inputs;
mod layout;
mod outputs;
mod web;

use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use gridmoot_api::files::Blob;
use gridmoot_api::files::transfer::{TransferError, Transferred};
use gridmoot_api::id::AttemptId;
use gridmoot_api::spec::JobSpec;
use serde::{Deserialize, Serialize};
use url::Url;

use self::fence::Fence;
pub use self::fence::too_many;
pub(crate) use self::layout::Layout;
use self::web::Web;
use crate::image::Images;
use crate::spool::Spool;

/// The last file to be written in an inbox or an outbox. The others are named by their place in its list. An inbox's
/// is a [`Shipment`], and an outbox's is the attempt's `Results`.
pub const MANIFEST: &str = "manifest";
const LEAST_ALLOWANCE: Duration = Duration::from_secs(1800);

/// What the operator allows a job, as its ticket tells the runner.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Permits {
    /// The folders that `file` URLs may read.
    pub readable: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
    pub images: Option<Images>,
}

/// What the broker has put in an inbox, or why it could not.
pub type Shipment = Result<Delivery, String>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Delivery {
    pub parcels: Vec<Parcel>,
    /// Of those that were not in the cache.
    pub fetched_bytes: u64,
    pub seconds: f64,
}

/// One file in an inbox.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Parcel {
    /// Where it goes.
    pub path: String,
    pub blob: Blob,
    pub executable: bool,
}

pub fn has_inbox(spec: &JobSpec) -> bool {
    spec.has_stored_inputs() || spec.inputs.iter().any(|input| input.url.as_ref().is_some_and(is_s3))
}

pub fn has_outbox(spec: &JobSpec) -> bool {
    spec.has_results()
}

pub fn is_s3(url: &Url) -> bool {
    url.scheme() == "s3"
}

/// How long inputs may take, and again outputs, beyond the job's walltime.
pub fn allowance(spec: &JobSpec) -> Duration {
    match spec.inputs.is_empty() && spec.outputs.is_empty() {
        true => Duration::ZERO,
        false => LEAST_ALLOWANCE.max(Duration::from_secs(spec.resources.walltime_s.into())),
    }
}

/// Holds one VO's inputs and large outputs under their checksums. Only that VO's account can enter it.
pub fn cache_folder(spool: &Spool) -> PathBuf {
    spool.root().join("cache")
}

/// Gives a file a second name, or copies it on a file system that cannot.
pub fn link(from: &Path, to: &Path) -> io::Result<()> {
    fs::hard_link(from, to).or_else(|_| {
        let (mut source, _) = crate::spool::open_plain(from, OpenOptions::new().read(true))?;
        io::copy(&mut source, &mut create(to, false)?).map(drop)
    })
}

/// Makes a file that is not there yet.
pub fn create(path: &Path, executable: bool) -> io::Result<File> {
    OpenOptions::new().write(true).create_new(true).mode(mode(executable)).open(path)
}

/// Before the umask.
fn mode(executable: bool) -> u32 {
    if executable { 0o777 } else { 0o666 }
}

/// Moves the files of one attempt.
pub(crate) struct Stager<'a> {
    spool: &'a Spool,
    attempt: AttemptId,
    spec: &'a JobSpec,
    permits: &'a Permits,
    layout: &'a Layout,
    web: Web,
    pub fetched_bytes: u64,
    pub sent_bytes: u64,
    pub seconds: f64,
}

impl<'a> Stager<'a> {
    pub fn new(
        (spool, attempt): (&'a Spool, AttemptId),
        spec: &'a JobSpec,
        permits: &'a Permits,
        layout: &'a Layout,
        environment: &crate::runner::Environment,
    ) -> Self {
        Self {
            spool,
            attempt,
            spec,
            permits,
            layout,
            web: Web::new(environment),
            fetched_bytes: 0,
            sent_bytes: 0,
            seconds: 0.0,
        }
    }
}

/// The path of a `file` URL, and the listed folder that it must stay in.
fn open_to_jobs(url: &Url, roots: &[PathBuf]) -> Transferred<(PathBuf, Fence)> {
    let closed = || TransferError::lasting(format!("{url} is not in a folder that the site has opened for this"));
    let path = url.to_file_path().map_err(|()| closed())?;
    let root = roots.iter().filter(|root| path.starts_with(root)).min().ok_or_else(closed)?;
    Ok((path, Fence::new(root).map_err(|error| TransferError::from(error).about(root.display()))?))
}
