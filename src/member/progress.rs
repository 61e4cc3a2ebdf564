//! Waits for an array or a workflow, with a progress bar if there is a terminal.

use anyhow::Result;
use gridmoot_api::client::ClientError;
use gridmoot_api::job::JobState;
use gridmoot_api::tally::Tally;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::Patience;
use super::follow::{LONG_POLL_S, OUTAGE};

/// `wait` answers at the end, or after the seconds that it is given.
pub async fn until_end<T>(
    wait: impl AsyncFn(u32) -> Result<T, ClientError>,
    progress: impl Fn(&T) -> (JobState, Tally),
) -> Result<T> {
    let style = ProgressStyle::with_template("{bar:30.green/dim} {pos}/{len} in {elapsed}  {wide_msg}")?;
    let bar = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
    let mut wait_s = 0;
    loop {
        let whole = Patience::new(OUTAGE).call(async || wait(wait_s).await).await?;
        let (state, tally) = progress(&whole);
        if state.is_final() {
            return Ok(whole);
        }
        bar.set_length(tally.total().into());
        bar.set_position(tally.ended().into());
        bar.set_message(tally.to_string());
        wait_s = if bar.is_hidden() { LONG_POLL_S } else { 1 };
    }
}
