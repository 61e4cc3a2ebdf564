//! A running service, as its starter holds it.

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinHandle;
pub use tokio_util::sync::CancellationToken;

/// A task that runs until it is told to stop, or fails.
pub struct Service {
    stop: CancellationToken,
    task: JoinHandle<Result<()>>,
}

impl Service {
    /// `run` must tidy up and return once `stop` is cancelled.
    pub fn spawn(stop: CancellationToken, run: impl Future<Output = Result<()>> + Send + 'static) -> Self {
        Self { stop, task: tokio::spawn(run) }
    }

    /// Runs until `signal` resolves or the service fails, and waits for it to tidy up.
    pub async fn run_until(mut self, signal: impl Future<Output = ()>) -> Result<()> {
        tokio::select! {
            outcome = &mut self.task => outcome?,
            () = signal => self.stop().await,
        }
    }

    pub async fn stop(self) -> Result<()> {
        self.stop.cancel();
        self.task.await?
    }
}

/// Resolves at SIGTERM or SIGINT. From this call on, neither ends the process.
pub fn termination() -> Result<impl Future<Output = ()> + Send> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
