//! Passes guests' logs on to their peer.

use std::collections::BTreeMap;

use gridmoot_api::id::AttemptId;
use gridmoot_api::job::LogStream;
use gridmoot_api::sync::{LogChunk, MAX_LOG_BYTES};
use strum::VariantArray;

use crate::store::Stored;
use crate::store::records::PeerPost;

/// How much of each log the peer has. It is not stored: after a restart, logs are sent again from their starts.
#[derive(Default)]
pub struct Sent(BTreeMap<(AttemptId, LogStream), u64>);

/// The chunks of one call.
#[derive(Default)]
pub struct Parcel {
    pub chunks: Vec<LogChunk>,
    bytes: usize,
}

impl Sent {
    pub fn note(&mut self, chunks: &[LogChunk]) {
        self.0.extend(
            chunks.iter().map(|chunk| ((chunk.attempt, chunk.stream), chunk.offset + chunk.bytes.len() as u64)),
        );
    }

    pub fn forget(&mut self, origin: AttemptId) {
        for &stream in LogStream::VARIANTS {
            self.0.remove(&(origin, stream));
        }
    }
}

impl Parcel {
    /// Adds what `local` has printed and the peer lacks, as the output of `origin`. Returns whether it all fitted.
    pub async fn add(&mut self, post: &dyn PeerPost, sent: &Sent, origin: AttemptId, local: AttemptId) -> Stored<bool> {
        for &stream in LogStream::VARIANTS {
            let mut next = sent.0.get(&(origin, stream)).copied().unwrap_or(0);
            loop {
                let (offset, room) = (next, MAX_LOG_BYTES - self.bytes);
                if room == 0 {
                    return Ok(false);
                }
                let mut bytes = post.read_log(local, stream, &mut next).await?;
                if bytes.is_empty() {
                    break;
                }
                bytes.truncate(room);
                self.bytes += bytes.len();
                self.chunks.push(LogChunk { attempt: origin, stream, offset, bytes });
            }
        }
        Ok(true)
    }
}
