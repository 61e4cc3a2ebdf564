//! The commands of a VO's members.

pub mod cancel;
pub mod explain;
mod follow;
pub mod get;
pub mod jobs;
pub mod logs;
mod meter;
pub mod progress;
pub mod rerun;
mod script;
pub mod sites;
pub mod status;
pub mod storage;
pub mod submit;
pub mod upload;
pub mod usage;

use std::time::{Duration, Instant};

use comfy_table::{Cell, Color};
use gridmoot_api::client::ClientError;
use gridmoot_api::job::JobState;

use crate::output;

/// Tells a command how long to go on when the meta-broker does not answer, as during its restart.
struct Patience {
    limit: Duration,
    failing_since: Option<Instant>,
}

impl Patience {
    const PAUSE: Duration = Duration::from_millis(500);

    fn new(limit: Duration) -> Self {
        Self { limit, failing_since: None }
    }

    /// Pauses before another try, or hands the error back if that would be no use.
    async fn endure(&mut self, error: ClientError) -> Result<(), ClientError> {
        let first = self.failing_since.is_none();
        if !error.is_transient() || self.failing_since.get_or_insert_with(Instant::now).elapsed() >= self.limit {
            return Err(error);
        }
        if first {
            output::note(format!("{error}; trying again for {}", output::duration(self.limit)));
        }
        tokio::time::sleep(Self::PAUSE).await;
        Ok(())
    }

    fn reset(&mut self) {
        self.failing_since = None;
    }

    /// Repeats a call that is safe to repeat.
    async fn call<T>(mut self, call: impl AsyncFn() -> Result<T, ClientError>) -> Result<T, ClientError> {
        loop {
            match call().await {
                Ok(answer) => return Ok(answer),
                Err(error) => self.endure(error).await?,
            }
        }
    }
}

/// Submits under an idempotency key, which makes it safe to send again when the answer is lost.
pub async fn submit_once<T>(
    key: Option<String>,
    submit: impl AsyncFn(&str) -> Result<T, ClientError>,
) -> Result<T, ClientError> {
    let key = key.unwrap_or_else(|| uuid::Uuid::new_v4().to_string());
    Patience::new(Duration::from_secs(3)).call(async || submit(&key).await).await
}

pub fn state_cell(state: JobState) -> Cell {
    let cell = Cell::new(state);
    match state {
        JobState::Running => cell.fg(Color::Cyan),
        JobState::Succeeded => cell.fg(Color::Green),
        JobState::Failed => cell.fg(Color::Red),
        JobState::Cancelled => cell.fg(Color::Yellow),
        JobState::Waiting | JobState::Pending | JobState::Queued => cell,
    }
}

/// A command as it could be typed into a shell.
fn command_line(command: &[String]) -> String {
    output::inert(&shlex::Quoter::new().allow_nul(true).join(command.iter().map(String::as_str)).unwrap_or_default())
}
