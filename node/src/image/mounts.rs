//! The parts of a job's folder that its images must see.

use std::collections::BTreeSet;
use std::fs::OpenOptions;
use std::io;
use std::path::{Path, PathBuf};

use gridmoot_api::spec::files::Selector;

use super::{ImageStep, PROGRESS};
use crate::staging::Layout;

/// A file or folder of the node, and where the image sees it.
pub struct Mount {
    pub source: PathBuf,
    pub target: PathBuf,
    pub writable: bool,
}

impl ImageStep<'_> {
    /// The operator's folders, and the progress file.
    pub(super) fn site_mounts(&self) -> impl Iterator<Item = Mount> {
        let mount = |writable| move |path: &PathBuf| Mount { source: path.clone(), target: path.clone(), writable };
        let folders = self.images.read_only.iter().map(mount(false)).chain(self.images.mounts.iter().map(mount(true)));
        folders.chain([Mount { source: self.progress.clone(), target: PROGRESS.into(), writable: true }])
    }

    /// The job's home, `/tmp`, volumes and inputs, and the folders of its outputs. None lies inside another, so no
    /// step can swap the source of one for a link before the next step starts.
    pub(super) fn job_mounts(&self) -> io::Result<Vec<Mount>> {
        let mut folders = BTreeSet::from([Layout::HOME.into(), PathBuf::from("/tmp")]);
        folders.extend(self.spec.volumes.iter().map(|volume| Layout::in_image(volume)));
        let mut targets: BTreeSet<PathBuf> =
            self.spec.inputs.iter().map(|input| Layout::in_image(&input.path)).collect();
        for selector in self.spec.outputs.iter().filter_map(|output| Selector::new(&output.path).ok()) {
            let base = Layout::in_image(selector.base());
            folders.insert(if selector.is_wildcard() { base } else { base.parent().unwrap_or(&base).into() });
        }
        let redirected = self.spec.steps.iter().flat_map(|step| step.stdout.iter().chain(&step.stderr));
        targets.extend(redirected.map(|file| Layout::in_image(file)));
        folders.remove(Path::new("/"));
        targets.extend(folders.iter().cloned());

        let mut mounts: Vec<Mount> = Vec::new();
        for target in targets {
            let source = self.layout.on_node(&target.to_string_lossy());
            if folders.contains(&target) {
                self.layout.fence.make_folder(&source)?;
            }
            if source.exists() && mounts.last().is_none_or(|outer| !target.starts_with(&outer.target)) {
                mounts.push(Mount { source: self.layout.fence.resolve(&source)?, target, writable: true });
            }
        }
        Ok(mounts)
    }

    /// Outputs that lie directly in `/`, which an engine cannot replace: each is made as an empty file.
    pub(super) fn root_file_mounts(&self, others: &[Mount]) -> io::Result<Vec<Mount>> {
        let mut mounts = Vec::new();
        for selector in self.spec.outputs.iter().filter_map(|output| Selector::new(&output.path).ok()) {
            let target = Layout::in_image(selector.text());
            if selector.base() == "/" {
                return Err(io::Error::other(format!("{} needs a folder other than /", selector.text())));
            }
            if target.parent() == Some(Path::new("/"))
                && others.iter().chain(&mounts).all(|other| other.target != target)
            {
                let source = self.layout.make_room(selector.text())?;
                crate::spool::open_plain(&source, OpenOptions::new().create(true).append(true))?;
                mounts.push(Mount { source, target, writable: true });
            }
        }
        Ok(mounts)
    }
}
