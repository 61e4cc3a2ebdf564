//! Which of a node's GPUs each job has. A run's are listed in its spool, where its runner and a restart find them.

use std::collections::{HashMap, HashSet};
use std::io;

use gridmoot_api::id::AttemptId;

use crate::spool::{Part, Spool, Workplace};

/// NVIDIA's, AMD's OpenCL's and Intel's. AMD's HIP reads the first, and would apply it on top of a list in
/// `ROCR_VISIBLE_DEVICES`.
const VARIABLES: [&str; 3] = ["CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", "ZE_AFFINITY_MASK"];
/// No variable can hold more.
const LIST_BYTES: u64 = gridmoot_api::limits::ARGUMENT_BYTES as u64;

/// One node's devices, numbered from 0.
pub struct Gpus {
    count: u32,
    held: HashMap<AttemptId, Vec<u32>>,
}

impl Gpus {
    pub fn new(count: u32) -> Self {
        Self { count, held: HashMap::new() }
    }

    /// Sets devices aside for a job, unless it has them. False while too few are free.
    pub fn assign(&mut self, job: AttemptId, wanted: u32) -> bool {
        if wanted == 0 || self.held.contains_key(&job) {
            return true;
        }
        let taken: HashSet<&u32> = self.held.values().flatten().collect();
        let free: Vec<u32> = (0..self.count).filter(|gpu| !taken.contains(gpu)).take(wanted as usize).collect();
        let is_enough = free.len() == wanted as usize;
        self.held.extend(is_enough.then_some((job, free)));
        is_enough
    }

    /// Tells one of the job's runs its devices, before it starts. On a node that offers none, nothing is said.
    pub fn announce(&self, job: AttemptId, run: AttemptId, workplace: &Workplace) -> io::Result<()> {
        if self.count == 0 {
            return Ok(());
        }
        let numbers: Vec<String> = self.held.get(&job).into_iter().flatten().map(u32::to_string).collect();
        workplace.write(run, Part::Gpus, numbers.join(",").as_bytes())
    }

    /// Takes up what a run was told before a restart.
    pub fn recall(&mut self, job: AttemptId, run: AttemptId, workplace: &Workplace) {
        let list = workplace.read(run, Part::Gpus, |_| 0, LIST_BYTES).unwrap_or_default();
        let numbers: Vec<u32> =
            String::from_utf8_lossy(&list).split(',').filter_map(|number| number.parse().ok()).collect();
        self.held.extend((!numbers.is_empty()).then_some((job, numbers)));
    }

    /// Frees the devices of all other jobs.
    pub fn retain(&mut self, is_present: impl Fn(&AttemptId) -> bool) {
        self.held.retain(|job, _| is_present(job));
    }
}

/// The variables that hold a run to the devices that it was told of.
pub(crate) fn variables(spool: &Spool, run: AttemptId) -> Vec<(&'static str, String)> {
    let Ok(list) = std::fs::read_to_string(spool.file(run, Part::Gpus)) else { return Vec::new() };
    // CUDA's own order may differ from that of `nvidia-smi` and the container engines.
    let order = ("CUDA_DEVICE_ORDER", "PCI_BUS_ID".into());
    VARIABLES.map(|name| (name, list.clone())).into_iter().chain([order]).collect()
}

#[cfg(test)]
mod tests {
    use gridmoot_api::id::JobId;

    use super::*;

    #[test]
    fn a_job_waits_until_enough_devices_are_given_back() {
        let [first, second, third] = [1, 2, 3].map(|number| AttemptId { job: JobId::from_number(number), number: 1 });
        let mut gpus = Gpus::new(3);
        assert!(gpus.assign(first, 1) && gpus.assign(second, 1) && !gpus.assign(third, 2));
        gpus.retain(|&job| job != first);
        assert!(gpus.assign(third, 2) && gpus.assign(second, 1));
        assert_eq!((&gpus.held[&second], &gpus.held[&third]), (&vec![1], &vec![0, 2]));
    }
}
