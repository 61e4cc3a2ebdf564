//! Which of this machine's accounts a request comes from.
//!
//! A browser sends a host's cookies to all of its ports, and so to any web server that a job starts there. Under TLS
//! the job lacks the certificate. Plain HTTP is served only on loopback, where the kernel knows who is calling.

use std::net::SocketAddr;

use actix_web::{HttpRequest, web};
use procfs::net::{TcpNetEntry, TcpState};

use super::cookie::is_secure;

/// The owner of the socket at the other end, where a cookie alone proves too little.
pub async fn account(request: &HttpRequest) -> Option<u32> {
    let ends = (request.peer_addr().filter(|_| !is_secure(request))?, request.app_config().local_addr());
    // The table can miss a socket while others come and go.
    web::block(move || owner(ends).or_else(|| owner(ends))).await.ok()?
}

fn owner(ends: (SocketAddr, SocketAddr)) -> Option<u32> {
    let plain = |address: SocketAddr| SocketAddr::new(address.ip().to_canonical(), address.port());
    // A socket that has been closed shows as root's.
    let is_caller = |socket: &TcpNetEntry| {
        (plain(socket.local_address), plain(socket.remote_address)) == ends && socket.state == TcpState::Established
    };
    let mut sockets = [procfs::net::tcp, procfs::net::tcp6].into_iter().flat_map(|table| table().unwrap_or_default());
    sockets.find(is_caller).map(|socket| socket.uid)
}
