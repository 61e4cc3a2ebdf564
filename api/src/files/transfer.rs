//! Moves files in bounded memory, takes their checksums on the way, and tries again when that may help.

use std::error::Error;
use std::io;
use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, TryStreamExt};
use sha2::{Digest as _, Sha256};
use tokio::io::{AsyncWrite, AsyncWriteExt, BufWriter};
use tokio::time::{sleep, timeout};
use tokio_util::io::ReaderStream;

use super::Blob;
use crate::client::ClientError;
use crate::spec::files::Digest;

/// A transfer that moves nothing for this long has failed.
pub const STALL: Duration = Duration::from_secs(120);
/// Tries for a server that nobody here can mend. They span about a quarter of a minute.
pub const FEW_TRIES: u32 = 7;
pub const CHUNK_BYTES: usize = 256 << 10;
const PAUSES: (Duration, Duration) = (Duration::from_millis(250), Duration::from_secs(10));

/// Why a file was not moved.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cause}")]
pub struct TransferError {
    pub cause: String,
    /// Another try may succeed.
    pub is_transient: bool,
    /// Another try may succeed with another token.
    pub is_unauthorized: bool,
}

pub type Transferred<T> = Result<T, TransferError>;

impl TransferError {
    pub fn lasting(cause: impl ToString) -> Self {
        Self { cause: cause.to_string(), is_transient: false, is_unauthorized: false }
    }

    pub fn transient(cause: impl ToString) -> Self {
        Self { is_transient: true, ..Self::lasting(cause) }
    }

    /// Tells the error with its deepest cause, which is the one that names what went wrong.
    pub fn of(error: &dyn Error, is_transient: bool) -> Self {
        let root = std::iter::successors(error.source(), |&cause| cause.source()).last().map(ToString::to_string);
        let told = error.to_string();
        let root = root.filter(|root| !told.contains(root));
        Self { is_transient, ..Self::lasting(root.map_or_else(|| told.clone(), |root| format!("{told}: {root}"))) }
    }

    /// The same error, naming the file.
    pub fn about(self, file: impl std::fmt::Display) -> Self {
        Self { cause: format!("{file}: {}", self.cause), ..self }
    }
}

impl From<io::Error> for TransferError {
    fn from(error: io::Error) -> Self {
        Self::lasting(error)
    }
}

impl From<ClientError> for TransferError {
    fn from(error: ClientError) -> Self {
        let is_unauthorized = matches!(&error, ClientError::Refused(problem) if problem.status == 401);
        Self { is_unauthorized, ..Self::of(&error, error.is_transient()) }
    }
}

impl From<reqwest::Error> for TransferError {
    fn from(error: reqwest::Error) -> Self {
        let is_busy = |status: reqwest::StatusCode| status.is_server_error() || matches!(status.as_u16(), 408 | 429);
        let is_transient = !error.is_builder() && !error.is_redirect() && error.status().is_none_or(is_busy);
        // A signed URL holds a secret.
        Self::of(&error.without_url(), is_transient)
    }
}

/// A file's bytes, a piece at a time.
pub fn chunks(file: std::fs::File) -> impl Stream<Item = io::Result<Bytes>> + Send + 'static {
    ReaderStream::with_capacity(tokio::fs::File::from_std(file), CHUNK_BYTES)
}

/// Writes all of `source` to `sink`, and tells what it was.
pub async fn copy<E: Into<TransferError>>(
    source: impl Stream<Item = Result<Bytes, E>>,
    sink: impl AsyncWrite + Unpin,
) -> Transferred<Blob> {
    let (mut source, mut sink) = (pin!(source), BufWriter::with_capacity(CHUNK_BYTES, sink));
    let (mut hasher, mut size) = (Sha256::new(), 0);
    while let Some(chunk) = unless_stalled(source.try_next()).await?.map_err(Into::into)? {
        hasher.update(&chunk);
        size += chunk.len() as u64;
        sink.write_all(&chunk).await?;
    }
    sink.flush().await?;
    Ok(Blob { sha256: Digest(hasher.finalize().into()), size })
}

/// [`copy`] into a file.
pub async fn save<E: Into<TransferError>>(
    source: impl Stream<Item = Result<Bytes, E>>,
    file: std::fs::File,
) -> Transferred<Blob> {
    copy(source, tokio::fs::File::from_std(file)).await
}

pub async fn unless_stalled<T>(work: impl Future<Output = T>) -> Transferred<T> {
    timeout(STALL, work).await.map_err(|_| stalled())
}

fn stalled() -> TransferError {
    TransferError::transient(format!("nothing moved for {} s", STALL.as_secs()))
}

/// Sends `source` as a request's body. However long that takes, it fails only if it stalls.
pub async fn send_body<T, Sent: Future<Output = T>>(
    request: reqwest::RequestBuilder,
    size: u64,
    source: impl Stream<Item = io::Result<Bytes>> + Send + 'static,
    send: impl FnOnce(reqwest::RequestBuilder) -> Sent,
) -> Transferred<T> {
    let moved = std::sync::Arc::new(tokio::sync::Notify::new());
    let signal = moved.clone();
    let body = reqwest::Body::wrap_stream(source.inspect_ok(move |_| signal.notify_one()));
    tokio::select! {
        answer = send(request.header(reqwest::header::CONTENT_LENGTH, size).body(body)) => Ok(answer),
        () = async { while unless_stalled(moved.notified()).await.is_ok() {} } => Err(stalled()),
    }
}

impl Blob {
    /// Fails unless the content is the one expected.
    pub fn check(self, expected: Digest) -> Transferred<Self> {
        if self.sha256 == expected {
            return Ok(self);
        }
        Err(TransferError::lasting(format!("its SHA-256 is {}, not {expected}", self.sha256)))
    }
}

/// Runs `work` up to `tries` times, with growing pauses, for as long as it fails in ways that may pass.
pub async fn retry<T, Work: Future<Output = Transferred<T>>>(
    mut tries: u32,
    mut work: impl FnMut() -> Work,
) -> Transferred<T> {
    let mut pause = PAUSES.0;
    loop {
        tries = tries.saturating_sub(1);
        match work().await {
            Err(error) if error.is_transient && tries > 0 => sleep(pause).await,
            outcome => return outcome,
        }
        pause = PAUSES.1.min(pause * 2);
    }
}
