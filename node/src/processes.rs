//! Finds, measures and signals process trees through /proc.

use std::collections::HashMap;
use std::path::Path;
use std::sync::LazyLock;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use procfs::process::Process;

/// Most kernels list each thread's children, which spares a walk over every process of the machine.
static LISTS_CHILDREN: LazyLock<bool> = LazyLock::new(|| Path::new("/proc/thread-self/children").exists());

pub fn all() -> impl Iterator<Item = Process> {
    procfs::process::all_processes().into_iter().flatten().flatten()
}

/// Everything below `root`, parents first.
pub fn descendants(root: Pid) -> Vec<Pid> {
    let mut by_parent: HashMap<i32, Vec<i32>> = HashMap::new();
    if !*LISTS_CHILDREN {
        for stat in all().flat_map(|process| process.stat()) {
            by_parent.entry(stat.ppid).or_default().push(stat.pid);
        }
    }
    let mut tree = vec![root.as_raw()];
    let mut next = 0;
    while let Some(&parent) = tree.get(next) {
        tree.extend(if *LISTS_CHILDREN { children(parent) } else { by_parent.remove(&parent).unwrap_or_default() });
        next += 1;
    }
    tree.into_iter().skip(1).map(Pid::from_raw).collect()
}

fn children(parent: i32) -> Vec<i32> {
    let threads = Process::new(parent).and_then(|process| process.tasks()).into_iter().flatten().flatten();
    threads.flat_map(|thread| thread.children()).flatten().map(|pid| pid as i32).collect()
}

pub fn signal_each(pids: &[Pid], signal: Signal) {
    for &pid in pids {
        // It may have ended since it was listed.
        let _ = kill(pid, signal);
    }
}

/// Cheap, but counts a shared page once for each process that maps it.
pub fn resident_mb(pids: &[Pid]) -> u64 {
    let pages: u64 = open(pids).flat_map(|process| process.statm()).map(|memory| memory.resident).sum();
    (pages * procfs::page_size()) >> 20
}

/// Counts each shared page once, at the cost of a walk over the page tables.
pub fn proportional_mb(pids: &[Pid]) -> u64 {
    let maps = open(pids).flat_map(|process| process.smaps_rollup()).flat_map(|rollup| rollup.memory_map_rollup);
    maps.filter_map(|map| map.extension.map.get("Pss").copied()).sum::<u64>() >> 20
}

fn open(pids: &[Pid]) -> impl Iterator<Item = Process> {
    pids.iter().flat_map(|pid| Process::new(pid.as_raw()))
}
