//! Ships logs to the meta-broker while jobs run. An attempt's end is reported only once all of its logs are stored.

use std::collections::VecDeque;
use std::time::Duration;

use gridmoot_api::id::AttemptId;
use gridmoot_api::job::LogStream;
use gridmoot_api::sync::{LogChunk, MAX_LOG_BYTES, MAX_MESSAGES, Report};
use rustc_hash::{FxHashMap, FxHashSet};
use tokio::time::Instant;

use super::Engine;

const STREAMS: [LogStream; 2] = [LogStream::Stdout, LogStream::Stderr];
/// The most of one log in one call, so that a job that prints without end leaves room for the others.
const CHUNK_BYTES: usize = 1 << 20;
/// The output of running jobs gathers for this long between calls.
const GATHER: Duration = Duration::from_millis(100);

/// Offsets are not stored: after a restart the logs of open attempts are sent again.
#[derive(Default)]
pub struct Shipping {
    acknowledged: FxHashMap<(AttemptId, usize), u64>,
    /// The attempts that may have more to send, in turn.
    queue: VecDeque<AttemptId>,
    queued: FxHashSet<AttemptId>,
    due: Option<Instant>,
}

impl Shipping {
    /// When a call should go out for logs alone.
    pub fn due(&self) -> Option<Instant> {
        self.due
    }

    pub fn has_grown(&mut self, attempt: AttemptId) {
        self.enqueue(attempt, Instant::now() + GATHER);
    }

    pub fn forget(&mut self, attempt: AttemptId) {
        (0..STREAMS.len()).for_each(|stream| _ = self.acknowledged.remove(&(attempt, stream)));
    }

    fn enqueue(&mut self, attempt: AttemptId, due: Instant) {
        if self.queued.insert(attempt) {
            self.queue.push_back(attempt);
        }
        self.due = Some(self.due.map_or(due, |sooner| sooner.min(due)));
    }

    fn offset(&self, attempt: AttemptId, stream: usize) -> u64 {
        self.acknowledged.get(&(attempt, stream)).copied().unwrap_or_default()
    }
}

impl Engine {
    /// Reads the next chunks. They count as sent only after [`Engine::logs_were_stored`].
    pub(super) fn gather_logs(&mut self) -> Vec<LogChunk> {
        let (mut chunks, mut room) = (Vec::new(), MAX_LOG_BYTES);
        while room >= 2 * CHUNK_BYTES && chunks.len() + 2 <= MAX_MESSAGES {
            let Some(id) = self.shipping.queue.pop_front() else { break };
            self.shipping.queued.remove(&id);
            let Some(attempt) = self.attempts.get(&id) else { continue };
            let before = chunks.len();
            for (index, stream) in STREAMS.into_iter().enumerate() {
                let offset = self.shipping.offset(id, index);
                let bytes = attempt.workplace.log(id, stream, offset, CHUNK_BYTES as u64);
                room -= bytes.len();
                chunks.extend((!bytes.is_empty()).then_some(LogChunk { attempt: id, stream, offset, bytes }));
            }
            if chunks.len() == before {
                self.close_if_shipped(id);
            }
        }
        self.shipping.due = (!self.shipping.queue.is_empty()).then(Instant::now);
        chunks
    }

    pub(super) fn logs_were_stored(&mut self, chunks: &[LogChunk]) {
        for chunk in chunks.iter().filter(|chunk| self.attempts.contains_key(&chunk.attempt)) {
            let stream = usize::from(chunk.stream == STREAMS[1]);
            self.shipping.acknowledged.insert((chunk.attempt, stream), chunk.offset + chunk.bytes.len() as u64);
            if chunk.bytes.len() == CHUNK_BYTES {
                self.shipping.enqueue(chunk.attempt, Instant::now());
            }
        }
        chunks.iter().for_each(|chunk| self.close_if_shipped(chunk.attempt));
    }

    pub(super) fn logs_were_lost(&mut self, chunks: &[LogChunk]) {
        chunks.iter().for_each(|chunk| self.shipping.enqueue(chunk.attempt, Instant::now()));
    }

    /// Reports the end of an attempt that has one, unless some of its logs have yet to be sent.
    pub(super) fn close_if_shipped(&mut self, id: AttemptId) {
        let Some((attempt, end)) = self.attempts.get(&id).and_then(|attempt| Some((attempt, attempt.end.clone()?)))
        else {
            return;
        };
        let has_more =
            |(index, stream)| !attempt.workplace.log(id, stream, self.shipping.offset(id, index), 1).is_empty();
        if !end.is_silent && STREAMS.into_iter().enumerate().any(has_more) {
            self.shipping.enqueue(id, Instant::now());
        } else if attempt.transfer.is_none() {
            self.close(id, end.at, Report::Ended { ending: end.ending, usage: end.usage });
        }
    }
}
