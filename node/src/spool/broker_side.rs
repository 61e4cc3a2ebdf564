//! The broker's dealings with a spool. Jobs can write there, so each is done with the rights of the job's account,
//! follows no link, waits on nothing and reads a bounded amount.

use std::collections::HashSet;
use std::fs::{self, OpenOptions, Permissions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Stdio;

use gridmoot_api::Timestamp;
use gridmoot_api::id::AttemptId;
use gridmoot_api::job::LogStream;
use gridmoot_api::limits::LOG_BYTES;
use uuid::Uuid;

use super::records::printable;
use super::{ExitRecord, Part, Spool, Ticket, open_plain};
use crate::account::Account;

const RECORD_BYTES: u64 = 1 << 20;
const NOTES_BYTES: u64 = 800;

/// A VO's spool and the account that its jobs run under.
#[derive(Clone, Debug)]
pub struct Workplace {
    pub spool: Spool,
    pub account: Account,
}

/// How far an attempt has come, going by its ticket.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TicketState {
    Waiting,
    Withdrawn,
    /// The time is unknown if the marker has become the exit record, or the job has deleted it.
    Started(Option<Timestamp>),
}

impl Workplace {
    /// Makes the folders that are missing, and undoes what a job may have done to their modes.
    pub fn prepare(&self) -> io::Result<()> {
        fs::create_dir_all(self.spool.root())?;
        fs::set_permissions(self.spool.root(), Permissions::from_mode(0o711))?;
        for folder in [self.spool.control(), self.spool.jobs()] {
            fs::create_dir_all(&folder)?;
            if self.account.is_foreign() {
                std::os::unix::fs::chown(&folder, Some(self.account.uid.as_raw()), Some(self.account.gid.as_raw()))?;
            }
            fs::set_permissions(&folder, Permissions::from_mode(0o700))?;
        }
        Ok(())
    }

    /// Leaves a ticket. Call this only for an attempt that no runner has been sent for.
    pub fn issue(&self, attempt: AttemptId, ticket: &Ticket) -> io::Result<()> {
        let json = serde_json::to_vec(ticket)?;
        self.account.with_file_access(|| self.spool.create(attempt, Part::Ticket)?.write_all(&json))
    }

    /// Takes the ticket back. True if the attempt has not started, and now never will.
    pub fn withdraw(&self, attempt: AttemptId) -> io::Result<bool> {
        self.account.with_file_access(|| self.spool.take_ticket(attempt, Part::Withdrawn))
    }

    /// Asks the attempt's runner to stop it.
    pub fn request_cancel(&self, attempt: AttemptId) -> io::Result<()> {
        self.account.with_file_access(|| self.spool.create(attempt, Part::Cancel)).map(drop)
    }

    pub fn ticket_state(&self, attempt: AttemptId) -> io::Result<TicketState> {
        let find = |part| match fs::symlink_metadata(self.spool.file(attempt, part)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            found => found.map(Some),
        };
        self.account.with_file_access(|| {
            if find(Part::Ticket)?.is_some() {
                return Ok(TicketState::Waiting);
            }
            if let Some(marker) = find(Part::Started)? {
                // Whole seconds are checked because a job can give its marker any time at all.
                let since_epoch = marker.modified()?.duration_since(std::time::UNIX_EPOCH).unwrap_or_default();
                let at = Timestamp::from_timestamp(since_epoch.as_secs() as i64, since_epoch.subsec_nanos());
                return Ok(TicketState::Started(at));
            }
            Ok(if find(Part::Withdrawn)?.is_some() { TicketState::Withdrawn } else { TicketState::Started(None) })
        })
    }

    /// The attempt's exit record, once it is whole and if it bears `seal`.
    pub fn exit_record(&self, attempt: AttemptId, seal: Uuid) -> Option<ExitRecord> {
        let json = self.read(attempt, Part::Exit, |_| 0, RECORD_BYTES).ok()?;
        serde_json::from_slice::<ExitRecord>(&json).ok()?.checked(seal)
    }

    /// Up to `most` bytes of a log from `offset` on, within the log limit. What is no plain file reads as empty.
    pub fn log(&self, attempt: AttemptId, stream: LogStream, offset: u64, most: u64) -> Vec<u8> {
        self.read(attempt, stream.into(), |_| offset, most.min(LOG_BYTES.saturating_sub(offset))).unwrap_or_default()
    }

    /// The last words of the batch system, the prologue or the runner about an attempt.
    pub fn notes(&self, attempt: AttemptId) -> Option<String> {
        let tail = self.read(attempt, Part::Notes, |length| length.saturating_sub(NOTES_BYTES), NOTES_BYTES).ok()?;
        Some(printable(&String::from_utf8_lossy(&tail))).filter(|notes| !notes.is_empty())
    }

    pub(crate) fn read(
        &self,
        attempt: AttemptId,
        part: Part,
        from: impl FnOnce(u64) -> u64,
        most: u64,
    ) -> io::Result<Vec<u8>> {
        let path = self.spool.file(attempt, part);
        let (mut file, length) = self.account.with_file_access(|| open_plain(&path, OpenOptions::new().read(true)))?;
        let start = from(length);
        let mut bytes = vec![0; length.saturating_sub(start).min(most) as usize];
        file.seek(SeekFrom::Start(start))?;
        file.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    /// Every attempt's files, in one listing.
    pub fn list(&self) -> io::Result<Vec<(AttemptId, Part)>> {
        let entries = self.account.with_file_access(|| fs::read_dir(self.spool.control()))?;
        Ok(entries.flatten().filter_map(|entry| Spool::identify(&entry.file_name())).collect())
    }

    /// The attempts that have a job folder.
    pub fn list_job_folders(&self) -> io::Result<Vec<AttemptId>> {
        let entries = self.account.with_file_access(|| fs::read_dir(self.spool.jobs()))?;
        Ok(entries.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect())
    }

    /// Removes all that `attempts` have left. This can take long.
    pub fn clean(&self, attempts: &[AttemptId]) -> io::Result<()> {
        let remains = |removed: io::Result<()>| removed.is_err_and(|error| error.kind() != io::ErrorKind::NotFound);
        if attempts.is_empty() {
            return Ok(());
        }
        // Most attempts have few of the parts, and removing even a missing file locks the runners out of the folder.
        let (present, doomed) = (self.list()?, HashSet::<&AttemptId>::from_iter(attempts));
        let trees: Vec<PathBuf> = self.account.with_file_access(|| {
            let files = present.into_iter().filter(|(attempt, _)| doomed.contains(attempt));
            let files = files.map(|(attempt, part)| self.spool.file(attempt, part));
            let folders = attempts.iter().map(|&attempt| self.spool.job_folder(attempt));
            let files = files.filter(|file| remains(fs::remove_file(file)));
            let folders = folders.filter(|path| remains(fs::remove_dir(path)) && remains(fs::remove_file(path)));
            files.chain(folders).collect()
        });
        // These two cope with trees of any depth. Jobs often leave folders that they made read-only.
        for trees in trees.chunks(500) {
            let run = |program, flags: &[&str]| {
                self.account.command(program).args(flags).arg("--").args(trees).stderr(Stdio::null()).status()
            };
            if !run("rm", &["-rf"])?.success() {
                run("chmod", &["-R", "u+rwX"])?;
                run("rm", &["-rf"])?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use gridmoot_api::ending::Ending;
    use gridmoot_api::id::JobId;
    use nix::sys::stat::Mode;

    use super::*;

    const ATTEMPT: AttemptId = AttemptId { job: JobId::from_number(1), number: 1 };
    const SEAL: Uuid = Uuid::from_u128(7);

    fn issued() -> (tempfile::TempDir, Workplace) {
        let folder = tempfile::tempdir_in("/tmp").unwrap();
        let place = Workplace { spool: Spool::new(folder.path().into()), account: Account::fallback().unwrap() };
        place.prepare().unwrap();
        let (site, vo) = ("north".parse().unwrap(), "demo".parse().unwrap());
        place
            .issue(
                ATTEMPT,
                &Ticket { seal: SEAL, site, vo, prologue: None, permits: Default::default(), spec: Default::default() },
            )
            .unwrap();
        (folder, place)
    }

    #[test]
    fn a_withdrawn_attempt_cannot_start() {
        let (_folder, place) = issued();
        assert_eq!(place.ticket_state(ATTEMPT).unwrap(), TicketState::Waiting);
        assert!(place.withdraw(ATTEMPT).unwrap());
        assert!(!place.spool.take_ticket(ATTEMPT, Part::Started).unwrap());
        assert_eq!(place.ticket_state(ATTEMPT).unwrap(), TicketState::Withdrawn);
    }

    #[test]
    fn deleting_the_marker_allows_neither_a_withdrawal_nor_a_second_start() {
        let (_folder, place) = issued();
        assert!(place.spool.take_ticket(ATTEMPT, Part::Started).unwrap());
        fs::remove_file(place.spool.file(ATTEMPT, Part::Started)).unwrap();
        assert!(!place.withdraw(ATTEMPT).unwrap());
        assert!(!place.spool.take_ticket(ATTEMPT, Part::Started).unwrap());
        assert_eq!(place.ticket_state(ATTEMPT).unwrap(), TicketState::Started(None));
    }

    #[test]
    fn a_remote_start_wipes_the_seal_without_replacing_the_marker() {
        let (_folder, place) = issued();
        let held_open = fs::File::open(place.spool.file(ATTEMPT, Part::Ticket)).unwrap();
        assert!(place.start(ATTEMPT).unwrap() && place.start(ATTEMPT).unwrap());
        let marker = held_open.metadata().unwrap();
        assert_eq!((std::os::unix::fs::MetadataExt::nlink(&marker), marker.len()), (1, 0));
        assert!(!place.withdraw(ATTEMPT).unwrap());
    }

    #[test]
    fn links_and_pipes_read_as_nothing_and_are_cleaned_without_being_followed() {
        let (folder, place) = issued();
        let outside = folder.path().join("outside");
        fs::write(&outside, "not the job's").unwrap();
        std::os::unix::fs::symlink(&outside, place.spool.file(ATTEMPT, Part::Stdout)).unwrap();
        std::os::unix::fs::symlink(folder.path(), place.spool.job_folder(ATTEMPT)).unwrap();
        for part in [Part::Stderr, Part::Exit] {
            nix::unistd::mkfifo(&place.spool.file(ATTEMPT, part), Mode::all()).unwrap();
        }
        assert!(place.log(ATTEMPT, LogStream::Stdout, 0, 100).is_empty());
        assert!(place.log(ATTEMPT, LogStream::Stderr, 0, 100).is_empty());
        assert_eq!(place.exit_record(ATTEMPT, SEAL), None);
        place.clean(&[ATTEMPT]).unwrap();
        assert!(place.list().unwrap().is_empty() && place.list_job_folders().unwrap().is_empty());
        assert!(outside.exists());
    }

    #[test]
    fn only_a_sealed_record_counts_and_its_text_is_tamed() {
        let (_folder, place) = issued();
        let (started_at, ended_at, usage) = Default::default();
        let ending = Ending::Lost { message: "a\0b".into() };
        let json = serde_json::to_vec(&ExitRecord { seal: SEAL, started_at, ended_at, ending, usage, is_silent: true })
            .unwrap();
        place.account.with_file_access(|| place.spool.create(ATTEMPT, Part::Exit)?.write_all(&json)).unwrap();
        assert_eq!(place.exit_record(ATTEMPT, Uuid::nil()), None);
        assert_eq!(place.exit_record(ATTEMPT, SEAL).unwrap().ending, Ending::Lost { message: "a b".into() });
    }

    #[test]
    fn a_read_only_tree_is_cleaned() {
        let (_folder, place) = issued();
        let locked = place.spool.job_folder(ATTEMPT).join("locked");
        place.account.with_file_access(|| {
            fs::create_dir_all(locked.join("inner")).unwrap();
            fs::set_permissions(&locked, Permissions::from_mode(0o000)).unwrap();
        });
        place.clean(&[ATTEMPT]).unwrap();
        assert!(place.list_job_folders().unwrap().is_empty());
    }
}
