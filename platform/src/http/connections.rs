//! A server's sockets: how many there may be, and when one is not kept open.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use socket2::{Domain, Socket, Type};

const BACKLOG: i32 = 4_096;
/// The kernel drops a client that takes none of its answer for this long.
const STALL: Duration = Duration::from_secs(300);

/// Accepted sockets inherit the listener's options.
pub(super) fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    socket.set_tcp_user_timeout(Some(STALL))?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    Ok(socket.into())
}

/// Counts a server's open connections.
#[derive(Clone)]
pub(super) struct Connections {
    pub most: usize,
    /// Each connection keeps a clone.
    open: Arc<()>,
}

impl Connections {
    /// Raises the process's limit on open files towards what `wanted` need, and leaves a quarter of it for other use.
    pub fn within_file_limit(wanted: usize) -> io::Result<Self> {
        let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
        let files = soft.max(hard.min(2 * wanted as u64));
        setrlimit(Resource::RLIMIT_NOFILE, files, hard)?;
        Ok(Self { most: wanted.min((files - files / 4) as usize), open: Arc::default() })
    }

    /// Counts one for as long as the result is kept.
    pub fn count(&self) -> Arc<()> {
        self.open.clone()
    }

    /// Connections are then closed after each answer, so idle ones never take more than half.
    pub fn are_scarce(&self) -> bool {
        Arc::strong_count(&self.open) > self.most / 2
    }
}
