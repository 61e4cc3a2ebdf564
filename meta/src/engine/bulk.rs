//! Jobs that take much of the scheduler's memory. Each counts as several against its VO's limit.

use gridmoot_api::id::JobId;
use gridmoot_api::name::VoName;
use gridmoot_api::spec::capability::Need;
use gridmoot_policy::Job;
use rustc_hash::FxHashMap;

/// About what a plain job takes.
const JOB_BYTES: usize = 512;
/// What an entry of a list takes beside its text.
const ENTRY_BYTES: usize = 48;

#[derive(Default)]
pub struct Bulk {
    jobs: FxHashMap<JobId, (VoName, u64)>,
    vos: FxHashMap<VoName, u64>,
}

impl Bulk {
    /// How many jobs the VO's count as, beyond their number.
    pub fn of(&self, vo: &VoName) -> u64 {
        self.vos.get(vo).copied().unwrap_or(0)
    }

    pub fn add(&mut self, job: &Job) {
        let params = job.params.iter().flat_map(|params| params.keys().map(String::len));
        let required = job.requires.iter().flat_map(|requires| {
            let needs = requires.needs.iter().map(|need| match need {
                Need::Image(image) => image.len(),
                Need::Read(url) | Need::Write(url) => url.as_str().len(),
                Need::Storage => 0,
            });
            let sites = requires.sites.iter().map(|site| site.as_str().len());
            needs.chain(sites).chain(requires.features.iter().map(String::len))
        });
        self.add_bytes(job.id, &job.vo, params.chain(required).map(|text| ENTRY_BYTES + text).sum());
    }

    /// Only a job's first call counts.
    pub fn add_bytes(&mut self, job: JobId, vo: &VoName, bytes: usize) {
        let extra = (bytes / JOB_BYTES) as u64;
        if extra > 0 && !self.jobs.contains_key(&job) {
            self.jobs.insert(job, (vo.clone(), extra));
            *self.vos.entry(vo.clone()).or_default() += extra;
        }
    }

    pub fn remove(&mut self, job: JobId) {
        if let Some((vo, extra)) = self.jobs.remove(&job) {
            self.vos.entry(vo).and_modify(|total| *total -= extra);
        }
    }
}
