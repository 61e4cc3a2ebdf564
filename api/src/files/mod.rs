//! Stored files, and what an attempt leaves behind.

#[cfg(feature = "client")]
pub mod transfer;

use serde::{Deserialize, Serialize};
use url::Url;
use utoipa::{IntoParams, ToSchema};
use uuid::Uuid;

use crate::problem::FieldError;
use crate::spec::capability::Engine;
use crate::spec::files::{Digest, check_path, validate_url};
use crate::spec::validate::at_most;
use crate::{Timestamp, limits};

/// A file's content, without its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
pub struct Blob {
    pub sha256: Digest,
    /// In bytes.
    pub size: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct BlobList {
    pub blobs: Vec<Blob>,
}

/// What goes with an upload.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct UploadQuery {
    /// The upload is refused unless it has this checksum.
    pub sha256: Option<Digest>,
    /// For a site: the tag of the attempt that made the file.
    pub attempt: Option<String>,
}

/// One file that a job made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct OutputFile {
    pub path: String,
    #[serde(flatten)]
    pub blob: Blob,
    pub executable: bool,
    /// Where it was sent. Without it, Gridmoot keeps the file.
    pub url: Option<Url>,
}

/// What one attempt left behind.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Results {
    /// With folders and wildcards spelt out, by path.
    pub files: Vec<OutputFile>,
    /// Those that ran, for a job with `steps` or an `image`.
    pub steps: Vec<StepRecord>,
}

impl Results {
    /// Results come from a job's own account, so each who receives them checks them.
    pub fn validate(&self) -> Result<(), FieldError> {
        at_most("files", self.files.len(), limits::FILES)?;
        at_most("steps", self.steps.len(), limits::STEPS)?;
        for file in &self.files {
            check_path(&file.path).map_err(|error| FieldError::new("files.path", error))?;
            file.url.iter().try_for_each(validate_url).map_err(|error| error.under("files"))?;
        }
        Ok(())
    }
}

/// How one step went.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct StepRecord {
    #[schema(value_type = String, format = DateTime)]
    pub started_at: Timestamp,
    #[schema(value_type = String, format = DateTime)]
    pub ended_at: Timestamp,
    /// As a shell reports it: 128 more than the signal for a step that was killed, and 127 if it could not start.
    pub exit_code: i32,
    /// What ran its image.
    pub engine: Option<Engine>,
    /// The length of the job's standard output when the step ended.
    pub stdout_end: u64,
    pub stderr_end: u64,
}

/// A stored file that an attempt needs, as its site is told.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct StoredInput {
    /// Where it goes.
    pub path: String,
    pub blob: Blob,
    pub executable: bool,
    /// Fetches it. It cannot be guessed, so a site reads no other file of the VO.
    pub key: Uuid,
}

/// How much of its quota a VO uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct StorageUse {
    pub used_bytes: u64,
    pub quota_bytes: u64,
    /// How long a file is kept after its last use.
    pub keep_s: u64,
}

/// Asks to delete the caller's files early. Those that another member has used, or an unfinished job may need, stay.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Prune {
    pub unused_for_s: u32,
}
