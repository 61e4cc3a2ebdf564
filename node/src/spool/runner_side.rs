//! A runner's dealings with a spool. Making and removing files is most of what a short job costs, so the ticket's
//! file goes on to be the start marker and the exit record, and a folder that a job left empty serves the next.

use std::fs::{self, File, Metadata, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use gridmoot_api::id::AttemptId;

use super::{ExitRecord, Part, Spool, Ticket, open_plain};

/// What changes when a job replaces a file or tampers with it.
#[derive(PartialEq)]
struct Likeness([u64; 6]);

impl Likeness {
    fn of(it: &Metadata) -> Self {
        Self([it.ino(), it.mode().into(), it.gid().into(), it.len(), it.ctime() as u64, it.ctime_nsec() as u64])
    }

    fn holds_for(&self, path: &Path) -> bool {
        path.symlink_metadata().is_ok_and(|found| Self::of(&found) == *self)
    }
}

/// A ticket that has been read, and that the broker may still take back.
pub(crate) struct TicketFile<'a> {
    spool: &'a Spool,
    attempt: AttemptId,
    file: File,
    length: usize,
}

/// The start marker of the attempt in hand.
pub(crate) struct Marker<'a> {
    ticket: TicketFile<'a>,
    blank: Likeness,
}

impl Spool {
    /// `None` if the ticket has been taken.
    pub(crate) fn read_ticket(&self, attempt: AttemptId) -> io::Result<Option<(Ticket, TicketFile<'_>)>> {
        let opened = open_plain(&self.file(attempt, Part::Ticket), OpenOptions::new().read(true).write(true));
        let (mut file, length) = match opened {
            Err(error) if error.kind() == io::ErrorKind::NotFound && self.control().is_dir() => return Ok(None),
            opened => opened?,
        };
        let mut json = vec![0; length as usize];
        file.read_exact(&mut json)?;
        Ok(Some((serde_json::from_slice(&json)?, TicketFile { spool: self, attempt, file, length: json.len() })))
    }
}

impl<'a> TicketFile<'a> {
    /// `None` if the broker, or another runner, has been quicker.
    pub fn take(self) -> io::Result<Option<Marker<'a>>> {
        if !self.spool.take_ticket(self.attempt, Part::Started)? {
            return Ok(None);
        }
        // This wipes the seal, and dates the marker. Emptying it would make ext4 flush it when it is closed.
        if self.overwrite(Vec::new()).is_err() {
            // A copy-on-write file system that is full.
            self.file.set_len(0)?;
        }
        Ok(Some(Marker { blank: Likeness::of(&self.file.metadata()?), ticket: self }))
    }

    fn overwrite(&self, mut json: Vec<u8>) -> io::Result<()> {
        json.resize(json.len().max(self.length), b' ');
        self.file.write_all_at(&json, 0)
    }
}

impl Marker<'_> {
    pub fn record(self, record: &ExitRecord) -> io::Result<()> {
        let (TicketFile { spool, attempt, .. }, json) = (&self.ticket, serde_json::to_vec(record)?);
        let marker = spool.file(*attempt, Part::Started);
        let is_written = self.blank.holds_for(&marker)
            && fs::rename(marker, spool.file(*attempt, Part::Exit)).is_ok()
            && self.ticket.overwrite(json.clone()).is_ok();
        if is_written { Ok(()) } else { spool.create_patiently(*attempt, Part::Exit)?.write_all(&json) }
    }
}

/// The folder that a job runs in.
pub(crate) struct JobFolder {
    pub path: PathBuf,
    fresh: Likeness,
}

impl JobFolder {
    /// Makes the attempt's folder, out of the `last` job's if that job never touched it and it is still there.
    pub fn make(spool: &Spool, attempt: AttemptId, last: Option<Self>) -> io::Result<Self> {
        let path = spool.job_folder(attempt);
        if !last.is_some_and(|last| last.is_untouched() && fs::rename(last.path, &path).is_ok()) {
            fs::create_dir_all(&path)?;
        }
        Ok(Self { fresh: Likeness::of(&path.metadata()?), path })
    }

    /// File times can be too coarse to show a quick job's doings, so the folder is listed as well.
    fn is_untouched(&self) -> bool {
        self.fresh.holds_for(&self.path) && fs::read_dir(&self.path).is_ok_and(|mut files| files.next().is_none())
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use gridmoot_api::id::JobId;

    use super::*;

    #[test]
    fn a_folder_is_passed_on_only_as_it_was_made() {
        let root = tempfile::tempdir().unwrap();
        let spool = Spool::new(root.path().into());
        let make = |job, last| JobFolder::make(&spool, AttemptId { job: JobId::from_number(job), number: 1 }, last);
        let folders = || fs::read_dir(spool.jobs()).unwrap().count();

        let second = make(2, make(1, None).ok()).unwrap();
        assert_eq!(folders(), 1);
        fs::write(second.path.join("result"), "").unwrap();
        let third = make(3, Some(second)).unwrap();
        assert_eq!((folders(), fs::read_dir(&third.path).unwrap().count()), (2, 0));
        fs::set_permissions(&third.path, PermissionsExt::from_mode(0o500)).unwrap();
        let fourth = make(4, Some(third)).unwrap();
        assert_eq!(folders(), 3);
        fs::remove_dir(&fourth.path).unwrap();
        assert!(make(5, Some(fourth)).unwrap().path.is_dir());
    }
}
