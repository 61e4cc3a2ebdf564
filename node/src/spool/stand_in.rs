//! A runner's part in a spool, played by the broker for a runner that is on another machine.

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;

use gridmoot_api::id::AttemptId;
use gridmoot_api::limits::{JOB_BYTES, LOG_BYTES};
use gridmoot_api::sync::LogChunk;

use super::{Part, Ticket, TicketState, Workplace, open_plain};

impl Workplace {
    /// The ticket of an attempt that has not started.
    pub fn ticket(&self, attempt: AttemptId) -> io::Result<Ticket> {
        Ok(serde_json::from_slice(&self.read(attempt, Part::Ticket, |_| 0, 8 * JOB_BYTES as u64)?)?)
    }

    /// Makes the start marker, if it is not made yet. False if the attempt was withdrawn first.
    pub fn start(&self, attempt: AttemptId) -> io::Result<bool> {
        if self.account.with_file_access(|| self.spool.take_ticket(attempt, Part::Started))? {
            // This wipes the seal, and dates the marker. Replacing it would let a crash leave none.
            let marker = self.spool.file(attempt, Part::Started);
            self.account.with_file_access(|| open_plain(&marker, OpenOptions::new().write(true)))?.0.set_len(0)?;
            return Ok(true);
        }
        Ok(matches!(self.ticket_state(attempt)?, TicketState::Started(Some(_))))
    }

    pub fn write(&self, attempt: AttemptId, part: Part, bytes: &[u8]) -> io::Result<()> {
        self.account.with_file_access(|| self.spool.create(attempt, part)?.write_all(bytes))
    }

    /// Adds the chunk if it begins where the log ends, and returns the log's length.
    pub fn append(&self, chunk: &LogChunk) -> io::Result<u64> {
        let path = self.spool.file(chunk.attempt, chunk.stream.into());
        let open = || open_plain(&path, OpenOptions::new().append(true).create(true).mode(0o600));
        let (mut file, length) = self.account.with_file_access(open)?;
        if chunk.offset != length {
            return Ok(length);
        }
        let bytes = &chunk.bytes[..chunk.bytes.len().min(LOG_BYTES.saturating_sub(length) as usize)];
        file.write_all(bytes)?;
        Ok(length + bytes.len() as u64)
    }

    pub fn is_cancelled(&self, attempt: AttemptId) -> bool {
        self.account.with_file_access(|| self.spool.is_cancelled(attempt))
    }
}
