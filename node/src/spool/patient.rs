//! A spool file that sits out a full disk, so that a passing shortage costs no finished job its result.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::time::{Duration, Instant};

use gridmoot_api::id::AttemptId;

use super::{Part, Spool};

/// It is short because the runner enforces no limit meanwhile, and the job itself may be what fills the disk.
const PATIENCE: Duration = Duration::from_secs(60);
const PAUSE: Duration = Duration::from_millis(200);

pub struct PatientFile(File);

impl Spool {
    pub(crate) fn create_patiently(&self, attempt: AttemptId, part: Part) -> io::Result<PatientFile> {
        until_there_is_room(|| self.create(attempt, part)).map(PatientFile)
    }
}

impl Write for PatientFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        until_there_is_room(|| self.0.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

fn until_there_is_room<T>(mut write: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match write() {
            Err(error)
                if matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
                    && Instant::now() < deadline =>
            {
                std::thread::sleep(PAUSE)
            }
            outcome => return outcome,
        }
    }
}
