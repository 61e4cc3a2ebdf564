//! Progress bars for files on the move. They show only on a terminal.

use futures_util::{Stream, TryStreamExt};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// Files moved at the same time, which hides the wait for each of many small ones.
pub const AT_ONCE: usize = 4;

pub fn bar(doing: &'static str, bytes: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes} {bytes_per_sec} {eta}");
    let bar = ProgressBar::new(bytes).with_style(style.expect("the template is valid"));
    bar.with_message(doing).with_finish(ProgressFinish::AndClear)
}

/// Moves `bar` on as `chunks` pass.
pub fn count<C: AsRef<[u8]>, E, S: Stream<Item = Result<C, E>>>(
    chunks: S,
    bar: &ProgressBar,
) -> impl Stream<Item = Result<C, E>> + use<C, E, S> {
    let bar = bar.clone();
    chunks.inspect_ok(move |chunk| bar.inc(chunk.as_ref().len() as u64))
}
