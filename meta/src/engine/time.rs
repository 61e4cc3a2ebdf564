//! The engine's time. The core's timers are set by the time of day and presume that somebody is listening, so the
//! engine must notice when the clock is set, and when it has not been running.

use std::time::Duration;

use anyhow::{Result, ensure};
use gridmoot_policy::meta::MetaEvent;
use tokio::time::Instant;

use super::{Engine, TICK};

/// A step of the clock, or a delay between turns, that is worth acting on.
const NOTICEABLE: Duration = Duration::from_secs(3);

impl Engine {
    /// Fails if the clock has jumped: the next engine sets every timer afresh.
    pub(super) fn read_clock(&mut self) -> Result<()> {
        let (now, instant) = (self.host.now(), Instant::now());
        let passed = instant - self.read_at;
        let jump_s = (now - self.now).as_seconds_f64() - passed.as_secs_f64();
        ensure!(jump_s.abs() < NOTICEABLE.as_secs_f64(), "the clock has jumped by {jump_s:.0} s");
        (self.now, self.read_at) = (now, instant);
        if passed > TICK + NOTICEABLE {
            tracing::warn!("scheduling has stalled for {passed:.1?}, which counts against no site");
            self.tell(MetaEvent::Absent { lasted_s: passed.as_secs() as i64 });
        }
        Ok(())
    }
}
