//! The files that several of a workflow's tasks read: how large they seem to be, and which sites have them.
//!
//! A site fetches such a file once, so the first task that reads it there pays for all. Sites do not list their
//! caches, and a URL has no size until it is fetched, so both are inferred from the workflow's own attempts.

use std::collections::BTreeSet;

use gridmoot_api::Time;
use gridmoot_api::name::SiteName;
use gridmoot_api::spec::JobSpec;
use gridmoot_api::spec::files::Input;
use rustc_hash::FxHashMap;

use crate::prediction::Label;

pub struct Caches {
    files: Vec<File>,
    /// By task.
    reads: Vec<Vec<usize>>,
    /// The tasks that were the first to read some file at their site, while they run.
    fetches: FxHashMap<usize, Fetch>,
}

#[derive(Default)]
struct File {
    bytes: Option<f64>,
    /// Each site that has it or is fetching it, and when it is there.
    copies: Vec<(SiteName, Time)>,
}

struct Fetch {
    site: SiteName,
    files: Vec<usize>,
}

/// What stands between a task and its shared inputs at one site.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Lack {
    pub bytes: f64,
    /// Until the files that other tasks are fetching are there.
    pub wait_s: f64,
}

/// What an attempt's bytes were spent on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Moved {
    /// It fetched no shared input.
    Own(f64),
    /// The mean size of the shared inputs that it fetched.
    Shared(f64),
}

/// A site caches a file by its checksum, so not text in the job, nor a URL that comes without one.
pub fn cached_inputs(spec: &JobSpec) -> Vec<Label> {
    let label = |input: &Input| match input.job {
        Some(maker) => Some(Label::of((maker, &input.output))),
        None => input.blob.or(input.sha256).map(|digest| Label::of(digest.0)),
    };
    spec.inputs.iter().filter_map(label).collect()
}

impl Caches {
    /// Takes each task's inputs. Those that only one task reads are forgotten, and those that have the same readers,
    /// such as the files of a folder, count as one.
    pub fn new<'a>(tasks: impl Iterator<Item = &'a [Label]> + Clone) -> Self {
        let mut readers = FxHashMap::<Label, Vec<usize>>::default();
        for (task, inputs) in tasks.clone().enumerate() {
            inputs.iter().for_each(|input| readers.entry(*input).or_default().push(task));
        }
        let shared: BTreeSet<_> = readers.into_values().filter(|readers| readers.first() != readers.last()).collect();
        let mut reads: Vec<Vec<usize>> = tasks.map(|_| Vec::new()).collect();
        for (file, readers) in shared.iter().enumerate() {
            readers.chunk_by(usize::eq).for_each(|reader| reads[reader[0]].push(file));
        }
        Self { files: shared.iter().map(|_| File::default()).collect(), reads, fetches: FxHashMap::default() }
    }

    pub fn shares_inputs(&self, task: usize) -> bool {
        !self.reads[task].is_empty()
    }

    /// A file of unknown size counts as `usual_bytes`.
    pub fn lack(&self, now: Time, task: usize, site: &SiteName, usual_bytes: f64) -> Lack {
        let mut lack = Lack::default();
        for file in self.reads[task].iter().map(|&file| &self.files[file]) {
            match file.copies.iter().find(|(holder, _)| holder == site) {
                Some((_, there)) => lack.wait_s = lack.wait_s.max((there - now) as f64),
                None => lack.bytes += file.bytes.unwrap_or(usual_bytes),
            }
        }
        lack
    }

    /// The task has started at `site`, and should have its inputs by `there`.
    pub fn begin(&mut self, task: usize, site: &SiteName, there: Time) {
        let mut files = self.reads[task].clone();
        files.retain(|&file| self.files[file].copies.iter().all(|(holder, _)| holder != site));
        files.iter().for_each(|&file| self.files[file].copies.push((site.clone(), there)));
        if !files.is_empty() {
            self.fetches.insert(task, Fetch { site: site.clone(), files });
        }
    }

    /// The task's attempt has succeeded and moved `bytes`, of which about `own_bytes` were not shared.
    pub fn succeed(&mut self, now: Time, task: usize, bytes: f64, own_bytes: f64) -> Moved {
        let Some(Fetch { site, files }) = self.fetches.remove(&task) else { return Moved::Own(bytes) };
        let known: f64 = files.iter().filter_map(|&file| self.files[file].bytes).sum();
        let unknown = files.iter().filter(|&&file| self.files[file].bytes.is_none()).count();
        let shared = (bytes - own_bytes).max(0.0);
        for file in &files {
            let file = &mut self.files[*file];
            file.copies.iter_mut().filter(|(holder, _)| *holder == site).for_each(|(_, there)| *there = now);
            file.bytes.get_or_insert((shared - known).max(0.0) / unknown.max(1) as f64);
        }
        Moved::Shared(shared / files.len() as f64)
    }

    /// The task's attempt has ended otherwise. What had yet to arrive never does.
    pub fn fail(&mut self, now: Time, task: usize) {
        let Some(Fetch { site, files }) = self.fetches.remove(&task) else { return };
        for file in files {
            self.files[file].copies.retain(|(holder, there)| *holder != site || *there <= now);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shared_file_is_fetched_once_for_each_site_and_then_its_size_is_known() {
        let inputs = [0, 1, 2].map(|task| [Label::of("reference"), Label::of(task)]);
        let mut caches = Caches::new(inputs.iter().map(|inputs| &inputs[..]));
        let [north, south] = ["north", "south"].map(|name| name.parse::<SiteName>().unwrap());
        caches.begin(0, &north, 50);
        caches.begin(1, &south, 50);
        assert_eq!(caches.lack(20, 2, &north, 7.0), Lack { bytes: 0.0, wait_s: 30.0 });
        caches.fail(20, 1);
        assert_eq!(caches.lack(20, 2, &south, 7.0), Lack { bytes: 7.0, wait_s: 0.0 });
        assert_eq!(caches.succeed(40, 0, 1000.0, 100.0), Moved::Shared(900.0));
        assert_eq!([&north, &south].map(|site| caches.lack(40, 2, site, 7.0).bytes), [0.0, 900.0]);
        caches.begin(2, &north, 40);
        assert_eq!(caches.succeed(60, 2, 110.0, 100.0), Moved::Own(110.0));
    }
}
