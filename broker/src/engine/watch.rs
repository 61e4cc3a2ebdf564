//! Call-backs from the spools. The kernel reports only what is written on this machine; listings catch the rest.

use std::io;
use std::os::fd::{AsFd, AsRawFd, RawFd};

use gridmoot_api::id::AttemptId;
use gridmoot_node::spool::{Part, Spool};
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};
use tokio::io::unix::AsyncFd;

pub enum Signs {
    /// These files have appeared or changed.
    Files(Vec<(AttemptId, Part)>),
    /// The kernel has dropped some.
    Overflow,
}

pub struct Watcher(Option<AsyncFd<Descriptor>>);

struct Descriptor(Inotify);

impl AsRawFd for Descriptor {
    fn as_raw_fd(&self) -> RawFd {
        self.0.as_fd().as_raw_fd()
    }
}

impl Watcher {
    pub fn new() -> Self {
        let inotify = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC).map_err(io::Error::from);
        let inotify = inotify.and_then(|inotify| AsyncFd::new(Descriptor(inotify)));
        Self(inotify.inspect_err(|error| tracing::warn!(%error, "no inotify: jobs are seen up to a second late")).ok())
    }

    /// Safe to repeat.
    pub fn watch(&self, spool: &Spool) {
        let events = AddWatchFlags::IN_MOVED_TO | AddWatchFlags::IN_MODIFY | AddWatchFlags::IN_DONT_FOLLOW;
        if let Some(Err(error)) = self.0.as_ref().map(|inotify| inotify.get_ref().0.add_watch(&spool.control(), events)) {
            tracing::debug!(%error, "cannot watch {}", spool.control().display());
        }
    }

    pub async fn signs(&self) -> Signs {
        let Some(inotify) = &self.0 else { return std::future::pending().await };
        loop {
            let read = inotify.async_io(tokio::io::Interest::READABLE, |inotify| Ok(inotify.0.read_events()?));
            let Ok(events) = read.await else { return std::future::pending().await };
            if events.iter().any(|event| event.mask.contains(AddWatchFlags::IN_Q_OVERFLOW)) {
                return Signs::Overflow;
            }
            let files = events.iter().filter_map(|event| Spool::identify(event.name.as_deref()?));
            let files: Vec<_> = files.filter(|(_, part)| *part != Part::Ticket).collect();
            if !files.is_empty() {
                return Signs::Files(files);
            }
        }
    }
}
