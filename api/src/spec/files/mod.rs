//! The files that a job needs and the files that it makes.

mod digest;
mod path;
mod validate;

use serde::{Deserialize, Serialize};
use url::Url;
use utoipa::ToSchema;

pub use self::digest::Digest;
pub use self::path::{Selector, below, check_path, join, tidy};
pub(crate) use self::validate::validate_url;
use super::{JobSpec, is_default};
use crate::id::JobId;

/// A file or folder that is in place before the job starts. It has one source: `content`, `blob`, `url`, or the
/// `output` of a `job` or `task`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Input {
    /// Where it goes in the job's folder. In a job that runs in images, it may be absolute.
    #[schema(required = true)]
    pub path: String,
    /// The file's text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content: Option<String>,
    /// The SHA-256 of a file that the VO has uploaded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blob: Option<Digest>,
    /// An `http`, `https`, `s3` or `file` URL. The last two may name a folder.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<Url>,
    /// The checksum that the file at `url` must have. With it, the site may use its cached copy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sha256: Option<Digest>,
    /// In a workflow, the task that makes `output`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task: Option<String>,
    /// The finished job that made `output`. A workflow fills it in from `task`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<JobId>,
    /// A file, folder or wildcard among the other job's kept outputs. The last two make `path` a folder.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
    /// The job may run the file.
    #[serde(skip_serializing_if = "is_default")]
    pub executable: bool,
}

/// A file or folder that is collected when the job ends.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Output {
    /// A file, a folder or a wildcard such as `plots/*.png`, in the job's folder.
    #[schema(required = true)]
    pub path: String,
    /// Where to send it if the job succeeds; a folder, for a folder or a wildcard. Without it, Gridmoot keeps it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<Url>,
    /// What is cut from a wildcard's matches before they are put under `url`. The default is the folder that the
    /// wildcard starts in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path_prefix: Option<String>,
}

impl JobSpec {
    /// Whether another job can take `output` from this one, going by the outputs that it declares.
    pub fn keeps(&self, output: &str) -> bool {
        let Ok(wanted) = Selector::new(output) else { return false };
        let kept = self.outputs.iter().filter(|kept| kept.url.is_none());
        kept.filter_map(|kept| Selector::new(&kept.path).ok())
            .any(|kept| kept.covers(wanted.text()) || wanted.covers(kept.text()))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn another_job_can_take_only_what_is_kept() {
        let outputs =
            json!([{"path": "a.txt"}, {"path": "plots/*.png"}, {"path": "db"}, {"path": "x", "url": "s3://b/x"}]);
        let spec: JobSpec = serde_json::from_value(json!({"outputs": outputs})).unwrap();
        for output in ["a.txt", "./a.txt", "*.txt", "plots/1.png", "plots/*.png", "plots", "db/", "db/index"] {
            assert!(spec.keeps(output), "{output}");
        }
        for output in ["b.txt", "plots/1.svg", "x", "d", "../a.txt"] {
            assert!(!spec.keeps(output), "{output}");
        }
    }
}
