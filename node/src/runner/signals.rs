//! A runner's one way to wait: until a descriptor is ready, a child has ended, or the runner is told to stop.

use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::signal::Signal;
use signal_hook::low_level::pipe;

/// Batch systems and operators stop a job with one of these. Grid Engine's is SIGUSR2.
pub const STOP_SIGNALS: [Signal; 5] =
    [Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP, Signal::SIGQUIT, Signal::SIGUSR2];

pub struct Signals {
    /// Each signal writes a byte here.
    bell: UnixStream,
    stopping: Arc<AtomicBool>,
}

impl Signals {
    /// Catching a signal also keeps a job from inheriting it as ignored, as it is under `nohup`.
    pub fn catch() -> io::Result<Self> {
        let ((bell, ringer), stopping) = (UnixStream::pair()?, Arc::default());
        for signal in STOP_SIGNALS {
            signal_hook::flag::register(signal as i32, Arc::clone(&stopping))?;
        }
        for signal in STOP_SIGNALS.into_iter().chain([Signal::SIGCHLD]) {
            pipe::register(signal as i32, ringer.try_clone()?)?;
        }
        Ok(Self { bell, stopping })
    }

    pub fn told_to_stop(&self) -> bool {
        self.stopping.load(Ordering::SeqCst)
    }

    /// Returns what each source is ready for, which may be nothing.
    pub fn wait(&self, sources: [Option<BorrowedFd>; 2], longest: Option<Duration>) -> io::Result<[PollFlags; 2]> {
        // The bell stands in for a source that is missing.
        let bell = self.bell.as_fd();
        let mut watched = [None, sources[0], sources[1]].map(|fd| PollFd::new(fd.unwrap_or(bell), PollFlags::POLLIN));
        match ppoll(&mut watched, longest.map(Into::into), None) {
            Ok(_) | Err(Errno::EINTR) => {}
            Err(error) => return Err(error.into()),
        }
        let [rung, ready @ ..] = watched.map(|fd| fd.revents().unwrap_or(PollFlags::empty()));
        if !rung.is_empty() {
            _ = (&self.bell).read(&mut [0; 64])?;
        }
        Ok([0, 1].map(|source| if sources[source].is_some() { ready[source] } else { PollFlags::empty() }))
    }
}
