//! Holds jobs to their CPUs while a malleable job is on the node. Without one, no process is ever pinned.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use gridmoot_api::id::AttemptId;
use gridmoot_policy::cluster::balance::{self, Worker};
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;
use procfs::process::Process;
use tokio::sync::watch;

use crate::executor::Executor;
use crate::processes;

/// Between looks for new processes, and at how loaded each is.
const PERIOD: Duration = Duration::from_millis(500);
/// A process that used fewer clock ticks in a period is a shell or a launcher, and not a worker.
const LEAST_TICKS: u64 = 3;

/// What one job has of the node.
#[derive(Clone, Debug, PartialEq)]
pub struct Share {
    pub job: AttemptId,
    /// The attempts by which the executor knows its processes.
    pub runs: Vec<AttemptId>,
    pub cpus: u32,
    pub malleable: bool,
}

/// Keeps the affinity masks of an executor's jobs in step with their shares.
pub struct Pinner(watch::Sender<Vec<Share>>);

impl Pinner {
    pub fn new(executor: Executor) -> Self {
        let (sender, mut shares) = watch::channel(Vec::<Share>::new());
        let mut masks = Masks { executor, all: cpus_of(Pid::this()), seats: HashMap::new(), ticks: HashMap::new() };
        tokio::spawn(async move {
            loop {
                let current = shares.borrow_and_update().clone();
                let is_pinning = current.iter().any(|share| share.malleable);
                if is_pinning {
                    masks.pin(&current)
                } else {
                    masks.release(&current)
                }
                tokio::select! {
                    changed = shares.changed() => if changed.is_err() { return },
                    () = tokio::time::sleep(PERIOD), if is_pinning => {}
                }
            }
        });
        Self(sender)
    }

    /// Replaces the list of all the node's jobs.
    pub fn set(&self, shares: Vec<Share>) {
        self.0.send_if_modified(|old| std::mem::replace(old, shares) != *old);
    }
}

struct Masks {
    executor: Executor,
    /// The CPUs that jobs may use. A node that offers more than it has seats several jobs on each.
    all: Vec<usize>,
    seats: HashMap<AttemptId, Vec<usize>>,
    /// The CPU time of each process at the last look.
    ticks: HashMap<Pid, u64>,
}

impl Masks {
    fn pin(&mut self, shares: &[Share]) {
        reseat(&mut self.seats, shares);
        let before = std::mem::take(&mut self.ticks);
        for share in shares {
            let (cpus, tree) = (self.cpus(share.job), self.tree(share));
            let own = if share.malleable { self.split(&cpus, &tree, &before) } else { HashMap::new() };
            for pid in tree {
                // A rigid job may bind its own threads, within its CPUs.
                let needs_it = |mask: &[usize]| share.malleable || mask.iter().any(|cpu| !cpus.contains(cpu));
                set_mask(pid, own.get(&pid).unwrap_or(&cpus), needs_it);
            }
        }
    }

    fn release(&mut self, shares: &[Share]) {
        for share in shares.iter().filter(|share| self.seats.contains_key(&share.job)) {
            let cpus = self.cpus(share.job);
            self.tree(share).into_iter().for_each(|pid| set_mask(pid, &self.all, |mask| mask == cpus));
        }
        self.seats.clear();
    }

    /// Shares a job's CPUs out among its workers, if it has several and they are not short-lived.
    fn split(&mut self, cpus: &[usize], tree: &[Pid], before: &HashMap<Pid, u64>) -> HashMap<Pid, Vec<usize>> {
        let (mut pids, mut workers) = (Vec::new(), Vec::new());
        for &pid in tree {
            let Ok(stat) = Process::new(pid.as_raw()).and_then(|process| process.stat()) else { continue };
            self.ticks.insert(pid, stat.utime + stat.stime);
            let work = before.get(&pid).map_or(0, |before| (stat.utime + stat.stime).saturating_sub(*before));
            if work >= LEAST_TICKS {
                pids.push(pid);
                workers.push(Worker { work: work as f64, threads: stat.num_threads as u32 });
            }
        }
        let is_settled = tree.iter().all(|pid| before.contains_key(pid));
        let counts = balance::share(cpus.len() as u32, &workers).filter(|_| is_settled).unwrap_or_default();
        let mut rest = cpus.iter().copied();
        pids.into_iter().zip(counts).map(|(pid, count)| (pid, rest.by_ref().take(count as usize).collect())).collect()
    }

    fn cpus(&self, job: AttemptId) -> Vec<usize> {
        let seats = self.seats.get(&job).into_iter().flatten();
        let mut cpus: Vec<usize> =
            seats.filter_map(|seat| self.all.get(seat.checked_rem(self.all.len())?)).copied().collect();
        cpus.sort_unstable();
        cpus.dedup();
        cpus
    }

    /// The runners are left out, as their next jobs would inherit the mask.
    fn tree(&self, share: &Share) -> Vec<Pid> {
        share.runs.iter().filter_map(|&run| self.executor.runner(run)).flat_map(processes::descendants).collect()
    }
}

/// Gives each job as many seats as it has CPUs. It keeps those that it has, and with them its warm caches.
fn reseat(seats: &mut HashMap<AttemptId, Vec<usize>>, shares: &[Share]) {
    let kept = |share: &Share| seats.remove(&share.job).into_iter().flatten().take(share.cpus as usize).collect();
    let kept: Vec<Vec<usize>> = shares.iter().map(kept).collect();
    let taken: HashSet<usize> = kept.iter().flatten().copied().collect();
    let mut free = (0..).filter(|seat| !taken.contains(seat));
    let fill = |(share, kept): (&Share, Vec<usize>)| {
        (share.job, kept.into_iter().chain(&mut free).take(share.cpus as usize).collect())
    };
    *seats = shares.iter().zip(kept).map(fill).collect();
}

/// Sets the mask of each thread whose present mask `needs_it`.
fn set_mask(pid: Pid, cpus: &[usize], needs_it: impl Fn(&[usize]) -> bool) {
    let mut mask = CpuSet::new();
    cpus.iter().for_each(|&cpu| mask.set(cpu).unwrap_or_default());
    let threads = Process::new(pid.as_raw()).and_then(|process| process.tasks()).into_iter().flatten().flatten();
    for thread in threads.map(|thread| Pid::from_raw(thread.tid)) {
        let present = cpus_of(thread);
        if present != cpus && needs_it(&present) {
            // It may have ended since it was listed.
            sched_setaffinity(thread, &mask).ok();
        }
    }
}

/// The CPUs that a thread may run on.
pub(crate) fn cpus_of(pid: Pid) -> Vec<usize> {
    let Ok(mask) = sched_getaffinity(pid) else { return Vec::new() };
    (0..CpuSet::count()).filter(|&cpu| mask.is_set(cpu) == Ok(true)).collect()
}

#[cfg(test)]
mod tests {
    use gridmoot_api::id::JobId;

    use super::*;

    #[test]
    fn a_newcomer_gets_the_seats_that_a_shrinking_job_gives_up() {
        let job = |number| AttemptId { job: JobId::from_number(number), number: 1 };
        let share = |number, cpus| Share { job: job(number), runs: Vec::new(), cpus, malleable: true };
        let mut seats = HashMap::new();
        reseat(&mut seats, &[share(1, 3), share(2, 1)]);
        reseat(&mut seats, &[share(3, 2), share(1, 1), share(2, 1)]);
        assert_eq!([1, 2, 3].map(|number| seats[&job(number)].clone()), [vec![0], vec![3], vec![1, 2]]);
    }
}
