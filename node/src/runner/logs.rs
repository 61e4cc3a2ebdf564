//! Copies a job's output from its pipes to the spool, up to the log limit.

use std::fs::File;
use std::io::{self, Write};

use gridmoot_api::ending::Ending;
use gridmoot_api::id::AttemptId;
use gridmoot_api::job::LogStream;
use gridmoot_api::limits::LOG_BYTES;
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::spool::Spool;

const PIPE_BYTES: usize = 64 * 1024;

/// Copies until every writer has closed the pipe. The error is the reason to stop the job.
pub async fn copy(
    mut pipe: impl AsyncRead + Unpin,
    spool: &Spool,
    attempt: AttemptId,
    stream: LogStream,
) -> Result<(), Ending> {
    let lost = |error: io::Error| Ending::Lost { message: format!("cannot keep the job's output: {error}") };
    // Many jobs print nothing, and then cost no file.
    let mut file: Option<File> = None;
    let mut buffer = Vec::with_capacity(PIPE_BYTES);
    let mut room = LOG_BYTES as usize;
    while pipe.read_buf(&mut buffer).await.map_err(lost)? > 0 {
        let file = match &mut file {
            Some(file) => file,
            None => file.insert(spool.create(attempt, stream.into()).map_err(lost)?),
        };
        file.write_all(&buffer[..buffer.len().min(room)]).map_err(lost)?;
        room = room.checked_sub(buffer.len()).ok_or(Ending::LogLimit)?;
        buffer.clear();
    }
    Ok(())
}
