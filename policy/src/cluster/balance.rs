//! Shares one job's CPUs on a node among its processes.

/// What one process did over the last interval.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Worker {
    /// CPU time used.
    pub work: f64,
    /// It cannot use more CPUs than this.
    pub threads: u32,
}

/// The CPUs for each worker, or `None` if they cannot have one each. From an even split, CPUs move from the least
/// loaded worker to the most loaded while that makes the slowest faster.
pub fn share(cpus: u32, workers: &[Worker]) -> Option<Vec<u32>> {
    let count = u32::try_from(workers.len()).ok().filter(|count| (1..=cpus).contains(count))?;
    let mut shares: Vec<u32> = (0..count).map(|index| cpus / count + u32::from(index < cpus % count)).collect();
    let time = |index: usize, cpus: u32| workers[index].work / f64::from(cpus.min(workers[index].threads.max(1)));
    loop {
        let slowest = (0..workers.len()).max_by(|&a, &b| time(a, shares[a]).total_cmp(&time(b, shares[b])))?;
        let longest = time(slowest, shares[slowest]);
        let donors = (0..workers.len()).filter(|&index| index != slowest && shares[index] > 1);
        match donors.map(|index| (time(index, shares[index] - 1), index)).min_by(|a, b| a.0.total_cmp(&b.0)) {
            Some((slowed, donor)) if slowed < longest && time(slowest, shares[slowest] + 1) < longest => {
                shares[donor] -= 1;
                shares[slowest] += 1;
            }
            _ => return Some(shares),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cpus_go_to_the_loaded_process_as_far_as_it_has_threads() {
        let workers = |threads| [(6.0, threads), (1.0, 8), (1.0, 8)].map(|(work, threads)| Worker { work, threads });
        assert_eq!(share(8, &workers(8)), Some(vec![6, 1, 1]));
        assert_eq!(share(8, &workers(4)), Some(vec![4, 2, 2]));
        assert_eq!(share(2, &workers(8)), None);
    }
}
