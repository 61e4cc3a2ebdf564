//! What a running job's own reports imply: how it scales, and when it will end.

use gridmoot_api::{Seconds, Time};

/// A malleable job keeps the most CPUs at which it is at least this efficient.
const TARGET_EFFICIENCY: f64 = 0.7;

/// Amdahl's law. The default is a perfect speed-up.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Scaling {
    pub serial: f64,
}

impl Scaling {
    /// The Karp-Flatt metric. An efficiency on one CPU says nothing.
    pub fn from_efficiency(efficiency: f64, cpus: u32) -> Option<Self> {
        let serial = (1.0 / efficiency - 1.0) / (f64::from(cpus) - 1.0);
        (cpus > 1 && !serial.is_nan()).then(|| Self { serial: serial.clamp(0.0, 1.0) })
    }

    pub fn speedup(self, cpus: u32) -> f64 {
        1.0 / (self.serial + (1.0 - self.serial) / f64::from(cpus.max(1)))
    }

    /// The most CPUs at which the efficiency meets the target.
    pub fn efficient_cpus(self) -> u32 {
        (1.0 + (1.0 / TARGET_EFFICIENCY - 1.0) / self.serial + 1e-9) as u32
    }
}

/// When a job will end that had done the share `done` of its work at `at`, if it keeps its pace.
pub fn projected_end(start: Time, at: Time, done: f64, walltime: Seconds) -> Option<Time> {
    let run = ((at - start).max(1) as f64 / done.min(1.0)).ceil() as Seconds;
    (done > 0.0).then(|| start + run.min(walltime))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_efficiency_gives_the_width_that_meets_the_target() {
        let width = |efficiency, cpus| Scaling::from_efficiency(efficiency, cpus).map(Scaling::efficient_cpus);
        assert_eq!(width(0.7, 8), Some(8));
        assert_eq!(width(0.5, 8), Some(4));
        assert_eq!(width(0.0, 2), Some(1));
        assert_eq!(width(1.2, 2), Some(u32::MAX));
        assert_eq!((width(0.5, 1), width(f64::NAN, 2)), (None, None));
    }

    #[test]
    fn an_end_is_projected_within_the_walltime() {
        assert_eq!(projected_end(100, 110, 0.25, 3600), Some(140));
        assert_eq!(projected_end(100, 110, 1e-300, 3600), Some(3700));
        assert_eq!(projected_end(100, 110, 0.0, 3600), None);
    }
}
