//! Where the paths that a job names lie on the node.

use std::io;
use std::path::{Path, PathBuf};

use gridmoot_api::spec::JobSpec;

use super::fence::Fence;

/// A job with an image has its own `/` in its folder, and starts in [`Layout::HOME`] there. Any other starts in the
/// folder itself.
pub struct Layout {
    pub fence: Fence,
    home: PathBuf,
}

impl Layout {
    /// The job's folder, as seen from inside an image.
    pub const HOME: &str = "/job";

    pub fn new(folder: &Path, spec: &JobSpec) -> io::Result<Self> {
        let fence = Fence::new(folder)?;
        let home = match spec.images().next() {
            Some(_) => fence.make_folder(&fence.folder().join(&Self::HOME[1..]))?,
            None => fence.folder().to_owned(),
        };
        Ok(Self { fence, home })
    }

    pub fn on_node(&self, path: &str) -> PathBuf {
        match path.strip_prefix('/') {
            Some(rest) => self.fence.folder().join(rest.trim_start_matches('/')),
            None => self.home.join(path),
        }
    }

    pub fn in_image(path: &str) -> PathBuf {
        Path::new(Self::HOME).join(path).components().collect()
    }

    pub fn make_folder(&self, path: &str) -> io::Result<PathBuf> {
        self.fence.make_folder(&self.on_node(path))
    }

    pub fn make_room(&self, path: &str) -> io::Result<PathBuf> {
        self.fence.make_room(&self.on_node(path))
    }
}
