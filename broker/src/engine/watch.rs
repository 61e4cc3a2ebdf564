//! Call-backs from the spools. The kernel reports only what is written on this machine; listings catch the rest.

use std::io;
use std::os::fd::AsFd;

use gridmoot_api::id::AttemptId;
use gridmoot_node::spool::{Part, Spool};
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};
use tokio::net::unix::pipe;

pub enum Signs {
    /// These files have appeared or changed.
    Files(Vec<(AttemptId, Part)>),
    /// The kernel has dropped some.
    Overflow,
}

/// The pipe is the same descriptor, and serves only to wait on it.
pub struct Watcher(Option<(Inotify, pipe::Receiver)>);

impl Watcher {
    pub fn new() -> Self {
        let inotify = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC).map_err(io::Error::from);
        let inotify = inotify.and_then(|inotify| {
            let readiness = pipe::Receiver::from_owned_fd_unchecked(inotify.as_fd().try_clone_to_owned()?)?;
            Ok((inotify, readiness))
        });
        Self(inotify.inspect_err(|error| tracing::warn!(%error, "no inotify: jobs are seen up to a second late")).ok())
    }

    /// Safe to repeat.
    pub fn watch(&self, spool: &Spool) {
        let events = AddWatchFlags::IN_MOVED_TO | AddWatchFlags::IN_MODIFY | AddWatchFlags::IN_DONT_FOLLOW;
        if let Some(Err(error)) = self.0.as_ref().map(|(inotify, _)| inotify.add_watch(&spool.control(), events)) {
            tracing::debug!(%error, "cannot watch {}", spool.control().display());
        }
    }

    pub async fn signs(&self) -> Signs {
        let Some((inotify, readiness)) = &self.0 else { return std::future::pending().await };
        loop {
            let events = match readiness.readable().await.and_then(|()| readiness.try_io(|| Ok(inotify.read_events()?)))
            {
                Ok(events) => events,
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => continue,
                Err(_) => return std::future::pending().await,
            };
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
