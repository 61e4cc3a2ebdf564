//! Follows a job to its end, through restarts of the meta-broker.

use std::io::Write;
use std::pin::pin;
use std::time::Duration;

use anyhow::Result;
use futures_util::TryStreamExt;
use gridmoot_api::client::{Client, ClientError};
use gridmoot_api::id::JobId;
use gridmoot_api::job::{Job, LogRange, LogStream};

use super::Patience;

pub const OUTAGE: Duration = Duration::from_secs(600);
pub const LONG_POLL_S: u32 = 50;

/// The job as it is, or with `wait` at its end. It fails at once if the meta-broker is down to begin with.
pub async fn job(client: &Client, id: JobId, wait: bool) -> Result<Job> {
    let job = client.job(id).await?;
    if wait && !job.state.is_final() { end(client, id).await } else { Ok(job) }
}

/// Waits for a job's end.
pub async fn end(client: &Client, id: JobId) -> Result<Job> {
    loop {
        let job = Patience::new(OUTAGE).call(async || client.wait(id, LONG_POLL_S).await).await?;
        if job.state.is_final() {
            return Ok(job);
        }
    }
}

/// Copies a log to `sink`: what there is of it, or with `follow` all that there will be.
pub async fn log(client: &Client, id: JobId, stream: LogStream, follow: bool, mut sink: impl Write) -> Result<()> {
    let mut range = LogRange { offset: 0, follow };
    let mut patience = Patience::new(if follow { OUTAGE } else { Duration::ZERO });
    loop {
        let copy = async {
            let mut chunks = pin!(client.log(id, stream, range).await?);
            patience.reset();
            while let Some(chunk) = chunks.try_next().await? {
                sink.write_all(&chunk)?;
                sink.flush()?;
                range.offset += chunk.len() as u64;
            }
            anyhow::Ok(())
        };
        match copy.await {
            Ok(()) => return Ok(()),
            Err(error) => patience.endure(error.downcast::<ClientError>()?).await?,
        }
    }
}
