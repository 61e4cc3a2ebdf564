//! A site's spool in memory. Taking a ticket is atomic, as a rename is.

use std::io;
use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use gridmoot_api::Timestamp;
use gridmoot_api::id::AttemptId;
use gridmoot_api::job::LogStream;
use gridmoot_api::name::VoName;
use gridmoot_broker::parts::{Caretaker, Signs, SpoolFiles};
use gridmoot_node::account::Account;
use gridmoot_node::spool::{ExitRecord, Headway, Part, Spool, Ticket, TicketState, Workplace};
use tokio::sync::{Mutex, mpsc};
use uuid::Uuid;

use super::{Access, Site};
use crate::plan::Outage;
use crate::process::{READ, WRITE};

/// Only a name for the scheduler: nothing is read or written there.
static PLACE: LazyLock<Arc<Workplace>> =
    LazyLock::new(|| Arc::new(Workplace { spool: Spool::new("spool".into()), account: Account::fallback().unwrap() }));

/// One attempt's.
#[derive(Default)]
pub struct Files {
    pub ticket: Option<Ticket>,
    pub started: Option<Timestamp>,
    is_withdrawn: bool,
    pub has_cancel: bool,
    pub stdout: Vec<u8>,
    pub headway: Option<Headway>,
    pub exit: Option<ExitRecord>,
    pub notes: Option<String>,
}

impl Files {
    fn parts(&self) -> impl Iterator<Item = Part> {
        let parts = [
            (Part::Ticket, self.ticket.is_some()),
            (Part::Started, self.started.is_some()),
            (Part::Withdrawn, self.is_withdrawn),
            (Part::Cancel, self.has_cancel),
            (Part::Stdout, !self.stdout.is_empty()),
            (Part::Progress, self.headway.is_some()),
            (Part::Exit, self.exit.is_some()),
            (Part::Notes, self.notes.is_some()),
        ];
        parts.into_iter().filter_map(|(part, exists)| exists.then_some(part))
    }
}

impl Site {
    /// A runner's change to one of an attempt's files.
    pub(super) fn write(&mut self, attempt: AttemptId, part: Part, change: impl FnOnce(&mut Files)) {
        change(self.spool.entry(attempt).or_default());
        self.watcher.iter().for_each(|watcher| _ = watcher.send(Signs::Files(vec![(attempt, part)])));
    }
}

impl Access {
    /// Fails while the spool does.
    fn touch<T>(&self, weight: f64, act: impl FnOnce(&mut Site) -> T) -> io::Result<T> {
        let outcome = self.process.step(weight, |state| {
            (!state.is_out(self.process.machine, Outage::SpoolFails)).then(|| act(&mut state.sites[self.site]))
        });
        outcome.flatten().ok_or_else(|| io::Error::other("the file system fails"))
    }

    fn read<T>(&self, attempt: AttemptId, read: impl FnOnce(&Files) -> Option<T>) -> Option<T> {
        self.process.step(READ, |state| state.sites[self.site].spool.get(&attempt).and_then(read)).flatten()
    }
}

impl SpoolFiles for Access {
    fn place(&self) -> &Arc<Workplace> {
        &PLACE
    }

    fn prepare(&self) -> io::Result<()> {
        self.touch(READ, |_| ())
    }

    fn issue(&self, attempt: AttemptId, ticket: &Ticket) -> io::Result<()> {
        self.touch(WRITE, |site| site.spool.entry(attempt).or_default().ticket = Some(ticket.clone()))
    }

    fn withdraw(&self, attempt: AttemptId) -> io::Result<bool> {
        self.touch(WRITE, |site| {
            let files = site.spool.get_mut(&attempt).filter(|files| files.ticket.is_some());
            files.map(|files| (files.ticket, files.is_withdrawn) = (None, true)).is_some()
        })
    }

    fn request_cancel(&self, attempt: AttemptId) -> io::Result<()> {
        self.touch(WRITE, |site| site.spool.entry(attempt).or_default().has_cancel = true)
    }

    fn ticket_state(&self, attempt: AttemptId) -> io::Result<TicketState> {
        self.touch(READ, |site| match site.spool.get(&attempt) {
            Some(Files { ticket: Some(_), .. }) => TicketState::Waiting,
            Some(Files { started: None, is_withdrawn: true, .. }) => TicketState::Withdrawn,
            files => TicketState::Started(files.and_then(|files| files.started)),
        })
    }

    fn headway(&self, attempt: AttemptId) -> Option<Headway> {
        self.read(attempt, |files| files.headway)
    }

    fn exit_record(&self, attempt: AttemptId, seal: Uuid) -> Option<ExitRecord> {
        self.read(attempt, |files| files.exit.clone()).filter(|record| record.seal == seal)
    }

    fn log(&self, attempt: AttemptId, stream: LogStream, offset: u64, most: u64) -> Vec<u8> {
        let part = |files: &Files| files.stdout.iter().copied().skip(offset as usize).take(most as usize).collect();
        self.read(attempt, |files| (stream == LogStream::Stdout).then(|| part(files))).unwrap_or_default()
    }

    fn notes(&self, attempt: AttemptId) -> Option<String> {
        self.read(attempt, |files| files.notes.clone())
    }

    fn list(&self) -> io::Result<Vec<(AttemptId, Part)>> {
        self.touch(READ, |site| {
            site.spool.iter().flat_map(|(&attempt, files)| files.parts().map(move |part| (attempt, part))).collect()
        })
    }

    fn list_job_folders(&self) -> io::Result<Vec<AttemptId>> {
        Ok(Vec::new())
    }

    fn clean(&self, attempts: &[AttemptId]) -> io::Result<()> {
        attempts.iter().try_for_each(|attempt| self.touch(WRITE, |site| _ = site.spool.remove(attempt)))
    }
}

pub struct Watcher {
    access: Access,
    signs: Mutex<mpsc::UnboundedReceiver<Signs>>,
}

impl Watcher {
    pub(super) fn new(access: Access) -> Self {
        let ((watcher, signs), world) = (mpsc::unbounded_channel(), &access.process.world);
        world.lock().sites[access.site].watcher = world.plan.sites[access.site].has_call_backs.then_some(watcher);
        Self { access, signs: Mutex::new(signs) }
    }
}

#[async_trait]
impl Caretaker for Watcher {
    fn watch(&self, _spool: &Spool) {}

    async fn signs(&self) -> Signs {
        match self.signs.lock().await.recv().await {
            Some(signs) => signs,
            None => std::future::pending().await,
        }
    }

    /// Either at once or a little later, since the real one has a thread of its own.
    fn sweep(&self, attempts: Vec<(VoName, AttemptId)>) {
        for (_, attempt) in attempts {
            let access = self.access.clone();
            if rand::RngExt::random_bool(&mut access.process.world.lock().dice, 0.5) {
                access.clean(&[attempt]).ok();
                continue;
            }
            tokio::spawn(async move {
                access.process.world.pause(0..500).await;
                access.clean(&[attempt]).ok();
            });
        }
    }
}
