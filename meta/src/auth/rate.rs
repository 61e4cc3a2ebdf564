//! The limit on how fast one bearer may call.

use std::num::NonZeroU32;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

const SECOND_NS: u64 = 1_000_000_000;

static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);

/// A leaky bucket that holds one second's worth of requests.
#[derive(Debug, Default)]
pub struct Allowance {
    /// When the bucket will have drained, in nanoseconds from [`EPOCH`].
    empty_at: AtomicU64,
}

impl Allowance {
    /// Counts one request, unless it is over the limit.
    pub fn spend(&self, per_second: NonZeroU32) -> bool {
        self.spend_at(EPOCH.elapsed().as_nanos() as u64, per_second)
    }

    fn spend_at(&self, now: u64, per_second: NonZeroU32) -> bool {
        let cost = SECOND_NS / u64::from(per_second.get());
        let add = |empty_at: u64| Some(empty_at.max(now) + cost).filter(|&later| later <= now + SECOND_NS);
        self.empty_at.try_update(Ordering::Relaxed, Ordering::Relaxed, add).is_ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_of_one_second_passes_and_then_the_rate_holds() {
        let (allowance, ten) = (Allowance::default(), NonZeroU32::new(10).unwrap());
        let passed = |now| (0..100).filter(|_| allowance.spend_at(now, ten)).count();
        assert_eq!([passed(0), passed(SECOND_NS / 2), passed(60 * SECOND_NS)], [10, 5, 10]);
    }
}
