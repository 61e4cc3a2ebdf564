//! A job's logs in the spool, up to the log limit.

use std::io::{self, Write};

use gridmoot_api::ending::Ending;
use gridmoot_api::id::AttemptId;
use gridmoot_api::limits::LOG_BYTES;

use crate::spool::{Part, PatientFile, Spool};

/// One log of a job, over all of its steps.
pub struct Log<'a> {
    spool: &'a Spool,
    attempt: AttemptId,
    part: Part,
    /// Many jobs print nothing, and then cost no file.
    file: Option<PatientFile>,
    length: u64,
}

impl<'a> Log<'a> {
    /// Of standard output and standard error.
    pub fn pair(spool: &'a Spool, attempt: AttemptId) -> [Self; 2] {
        [Part::Stdout, Part::Stderr].map(|part| Self { spool, attempt, part, file: None, length: 0 })
    }

    pub fn length(&self) -> u64 {
        self.length
    }

    /// The error is the reason to stop the job.
    pub fn append(&mut self, bytes: &[u8]) -> Result<(), Ending> {
        let lost = |error: io::Error| Ending::Lost { message: format!("cannot keep the job's output: {error}") };
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(self.spool.create_patiently(self.attempt, self.part).map_err(lost)?),
        };
        let kept = bytes.len().min((LOG_BYTES - self.length) as usize);
        self.length += kept as u64;
        file.write_all(&bytes[..kept]).map_err(lost)?;
        if kept < bytes.len() { Err(Ending::LogLimit) } else { Ok(()) }
    }
}
