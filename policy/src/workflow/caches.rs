//! The files that a workflow's tasks share, as makers or readers: how large they seem to be, and which sites have them.
//!
//! A site keeps what it has made or fetched, so the first task that reads a file there pays for all. Sites do not list
//! their caches, and a URL has no size until it is fetched, so both are inferred from the workflow's own attempts.

use std::collections::BTreeSet;

use gridmoot_api::Time;
use gridmoot_api::id::JobId;
use gridmoot_api::name::SiteName;
use gridmoot_api::spec::JobSpec;
use gridmoot_api::spec::files::Input;
use rustc_hash::FxHashMap;

use crate::prediction::Label;

pub struct Caches {
    files: Vec<File>,
    /// By task.
    reads: Vec<Vec<usize>>,
    makes: Vec<Vec<usize>>,
    /// The tasks that were the first to read some file at their site, while their attempts are open.
    fetches: FxHashMap<usize, Fetch>,
}

struct File {
    bytes: Option<f64>,
    /// A task's output has no bytes until it is made, and then a share of what its maker sent.
    is_output: bool,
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

/// What an attempt's inputs came to, apart from other tasks' outputs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fetched {
    /// No other task reads them.
    Own(f64),
    /// Others read some of them, which have this mean size.
    Shared(f64),
}

/// An input that a site would keep in its cache.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct CachedInput {
    pub file: Label,
    /// The job whose output it is.
    pub maker: Option<JobId>,
}

/// A site caches a file by its checksum, so not text in the job, nor a URL that comes without one.
pub fn cached_inputs(spec: &JobSpec) -> Vec<CachedInput> {
    let label = |input: &Input| match input.job {
        Some(_) => Some(Label::of(&input.output)),
        None => input.blob.or(input.sha256).map(|digest| Label::of(digest.0)),
    };
    spec.inputs.iter().filter_map(|input| Some(CachedInput { file: label(input)?, maker: input.job })).collect()
}

impl Caches {
    /// Takes each task's inputs, and a way to find the task that has yet to make one. Those that concern only one task
    /// are forgotten, and those that have the same maker and readers, such as the files of a folder, count as one.
    pub fn new<'a>(
        tasks: impl Iterator<Item = &'a [CachedInput]> + Clone,
        task_of: impl Fn(JobId) -> Option<usize>,
    ) -> Self {
        let mut readers = FxHashMap::<CachedInput, Vec<usize>>::default();
        for (task, inputs) in tasks.clone().enumerate() {
            inputs.iter().for_each(|input| readers.entry(*input).or_default().push(task));
        }
        let files = readers.into_iter().map(|(input, readers)| (input.maker.and_then(&task_of), readers));
        let shared: BTreeSet<_> =
            files.filter(|(maker, readers)| maker.is_some() || readers.first() != readers.last()).collect();
        let mut reads: Vec<Vec<usize>> = tasks.map(|_| Vec::new()).collect();
        let (mut makes, mut files) = (reads.clone(), Vec::new());
        for (file, (maker, readers)) in shared.into_iter().enumerate() {
            readers.chunk_by(usize::eq).for_each(|reader| reads[reader[0]].push(file));
            maker.into_iter().for_each(|maker| makes[maker].push(file));
            files.push(File { bytes: maker.map(|_| 0.0), is_output: maker.is_some(), copies: Vec::new() });
        }
        Self { files, reads, makes, fetches: FxHashMap::default() }
    }

    /// Whether its inputs favour any site. Outputs that are yet to be made do not.
    pub fn shares_inputs(&self, task: usize) -> bool {
        self.reads[task].iter().any(|&file| self.files[file].bytes != Some(0.0))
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

    /// The task has been offered to `site`, and should have its inputs by `there`.
    pub fn begin(&mut self, task: usize, site: &SiteName, there: Time) {
        let mut files = self.reads[task].clone();
        files.retain(|&file| self.files[file].copies.iter().all(|(holder, _)| holder != site));
        files.iter().for_each(|&file| self.files[file].copies.push((site.clone(), there)));
        if !files.is_empty() {
            self.fetches.insert(task, Fetch { site: site.clone(), files });
        }
    }

    /// The task's attempt has succeeded. It fetched `bytes`, of which about `own_bytes` were not shared.
    pub fn succeed(&mut self, now: Time, task: usize, bytes: f64, own_bytes: f64) -> Fetched {
        let Some(Fetch { site, files }) = self.fetches.remove(&task) else { return Fetched::Own(bytes) };
        for &file in &files {
            let copies = self.files[file].copies.iter_mut();
            copies.filter(|(holder, _)| *holder == site).for_each(|(_, there)| *there = now);
        }
        let known = |files: &[usize]| files.iter().filter_map(|&file| self.files[file].bytes).sum::<f64>();
        let (outputs, given): (Vec<_>, Vec<_>) = files.iter().partition(|&&file| self.files[file].is_output);
        if given.is_empty() {
            return Fetched::Own((bytes - known(&outputs)).max(0.0));
        }
        let shared = (bytes - known(&outputs) - own_bytes).max(0.0);
        let unknown = given.iter().filter(|&&file| self.files[file].bytes.is_none()).count();
        let each = (shared - known(&given)).max(0.0) / unknown.max(1) as f64;
        given.iter().for_each(|&file| _ = self.files[file].bytes.get_or_insert(each));
        Fetched::Shared(shared / given.len() as f64)
    }

    /// The site where the task has succeeded has its outputs, of `bytes` in all.
    pub fn keep_outputs(&mut self, now: Time, task: usize, site: &SiteName, bytes: f64) {
        for &file in &self.makes[task] {
            self.files[file].bytes = Some(bytes / self.makes[task].len() as f64);
            self.files[file].copies.push((site.clone(), now));
        }
    }

    /// The task's attempt has ended otherwise, or was handed back. What was not there before `until` never arrives.
    pub fn abandon(&mut self, task: usize, until: Time) {
        let Some(Fetch { site, files }) = self.fetches.remove(&task) else { return };
        for file in files {
            self.files[file].copies.retain(|(holder, there)| *holder != site || *there < until);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shared_file_is_fetched_once_for_each_site_and_then_its_size_is_known() {
        let inputs = [0, 1, 2].map(|task| [9, task].map(|file| CachedInput { file: Label::of(file), maker: None }));
        let mut caches = Caches::new(inputs.iter().map(|inputs| &inputs[..]), |_| None);
        let [north, south] = ["north", "south"].map(|name| name.parse::<SiteName>().unwrap());
        caches.begin(0, &north, 50);
        caches.begin(1, &south, 50);
        assert_eq!(caches.lack(20, 2, &north, 7.0), Lack { bytes: 0.0, wait_s: 30.0 });
        caches.abandon(1, 20);
        assert_eq!(caches.lack(20, 2, &south, 7.0), Lack { bytes: 7.0, wait_s: 0.0 });
        assert_eq!(caches.succeed(40, 0, 1000.0, 100.0), Fetched::Shared(900.0));
        assert_eq!([&north, &south].map(|site| caches.lack(40, 2, site, 7.0).bytes), [0.0, 900.0]);
        caches.begin(2, &north, 40);
        assert_eq!(caches.succeed(60, 2, 110.0, 100.0), Fetched::Own(110.0));
    }

    #[test]
    fn an_output_is_at_the_site_that_made_it() {
        let inputs = [vec![], vec![CachedInput { file: Label::of("out"), maker: Some(JobId::from_number(0)) }]];
        let mut caches = Caches::new(inputs.iter().map(|inputs| &inputs[..]), |job| Some(job.number() as usize));
        let [north, south] = ["north", "south"].map(|name| name.parse::<SiteName>().unwrap());
        caches.keep_outputs(10, 0, &north, 500.0);
        assert_eq!([&north, &south].map(|site| caches.lack(10, 1, site, 7.0).bytes), [0.0, 500.0]);
        caches.begin(1, &south, 15);
        assert_eq!(caches.succeed(20, 1, 530.0, 0.0), Fetched::Own(30.0));
    }
}
