//! Copies a job's output from its pipes to the spool, up to the log limit.

use std::io::{self, Write};

use gridmoot_api::ending::Ending;
use gridmoot_api::id::AttemptId;
use gridmoot_api::job::LogStream;
use gridmoot_api::limits::LOG_BYTES;
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::spool::{PatientFile, Spool};

const PIPE_BYTES: usize = 64 * 1024;

/// One log of a job, over all of its steps.
#[derive(Default)]
pub struct Log {
    /// Many jobs print nothing, and then cost no file.
    file: Option<PatientFile>,
    length: u64,
}

impl Log {
    pub fn length(&self) -> u64 {
        self.length
    }
}

/// Copies until every writer has closed the pipe, if there is one. The error is the reason to stop the job.
pub async fn copy(
    pipe: Option<impl AsyncRead + Unpin>,
    Log { file, length }: &mut Log,
    spool: &Spool,
    attempt: AttemptId,
    stream: LogStream,
) -> Result<(), Ending> {
    let lost = |error: io::Error| Ending::Lost { message: format!("cannot keep the job's output: {error}") };
    let Some(mut pipe) = pipe else { return Ok(()) };
    let mut buffer = Vec::with_capacity(PIPE_BYTES);
    while pipe.read_buf(&mut buffer).await.map_err(lost)? > 0 {
        let file = match &mut *file {
            Some(file) => file,
            None => file.insert(spool.create_patiently(attempt, stream.into()).map_err(lost)?),
        };
        let kept = buffer.len().min((LOG_BYTES - *length) as usize);
        file.write_all(&buffer[..kept]).map_err(lost)?;
        *length += kept as u64;
        if kept < buffer.len() {
            return Err(Ending::LogLimit);
        }
        buffer.clear();
    }
    Ok(())
}
