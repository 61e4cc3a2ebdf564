//! Times messages between two nodes. The listener serves one probe, which must bear its key, and carries no data.

use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use gridmoot_policy::cluster::mapping::Link;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;
use uuid::Uuid;

use super::protocol::Answer;

const PATIENCE: Duration = Duration::from_secs(30);
const SMALL_MESSAGES: usize = 15;
const LARGE_MESSAGES: usize = 5;
const LARGE_BYTES: usize = 128 << 10;

pub async fn listen(address: IpAddr, key: Uuid) -> Result<SocketAddr> {
    let listener = TcpListener::bind((address, 0)).await.with_context(|| format!("cannot listen on {address}"))?;
    let bound = listener.local_addr()?;
    let serve = async move {
        let (mut stream, _) = listener.accept().await?;
        drop(listener);
        stream.set_nodelay(true)?;
        ensure!(stream.read_u128().await? == key.as_u128(), "a stranger called");
        let mut buffer = vec![0; LARGE_BYTES];
        for size in sizes() {
            stream.read_exact(&mut buffer[..size]).await?;
            stream.write_u8(0).await?;
        }
        Ok(())
    };
    tokio::spawn(timeout(PATIENCE, serve));
    Ok(bound)
}

pub async fn measure(address: SocketAddr, key: Uuid) -> Result<Answer> {
    let exchange = async {
        let mut stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        stream.write_u128(key.as_u128()).await?;
        let (zeros, mut round_trips) = (vec![0; LARGE_BYTES], Vec::new());
        for size in sizes() {
            let began = Instant::now();
            stream.write_all(&zeros[..size]).await?;
            stream.read_u8().await?;
            round_trips.push(began.elapsed().as_secs_f64());
        }
        anyhow::Ok(round_trips)
    };
    let round_trips = timeout(PATIENCE, exchange).await.map_err(Into::into).flatten();
    let mut round_trips = round_trips.with_context(|| format!("cannot exchange messages with {address}"))?;
    let (small, large) = round_trips.split_at_mut(SMALL_MESSAGES);
    small.sort_by(f64::total_cmp);
    // The first large messages are slowed by a window that has yet to open.
    let large = large.iter().copied().fold(f64::INFINITY, f64::min);
    let Link { latency_s, seconds_per_byte } = Link::from_round_trips(small[SMALL_MESSAGES / 2], large, LARGE_BYTES);
    Ok(Answer::Link { latency_s, seconds_per_byte })
}

fn sizes() -> impl Iterator<Item = usize> {
    [1; SMALL_MESSAGES].into_iter().chain([LARGE_BYTES; LARGE_MESSAGES])
}
