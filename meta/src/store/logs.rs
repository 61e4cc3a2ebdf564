//! Jobs' logs, as chunks keyed by where they end.
//!
//! A site may send a range twice, cut differently. Every chunk starts where a stored one ends, so reading chunks
//! in order of their ends and skipping what was already read gives each byte once.

use diesel::prelude::*;
use diesel::sql_types::{self, Array, BigInt, Binary, Integer, Text};
use diesel_async::RunQueryDsl;
use gridmoot_api::id::AttemptId;
use gridmoot_api::job::LogStream;
use gridmoot_api::limits;
use gridmoot_api::name::SiteName;
use gridmoot_api::sync::LogChunk;

use super::schema::log_chunks;
use super::{Connection, Stored};

const ROW_BYTES: usize = 64 << 10;
/// With [`ROW_BYTES`], this bounds the memory that one reader takes.
const ROWS_PER_READ: i64 = 32;

/// Stores the chunks that belong to `site`'s open attempts, up to the limit on a log's size.
pub async fn append(db: &mut Connection, site: &SiteName, chunks: &[LogChunk]) -> Stored<()> {
    let (mut jobs, mut attempts, mut streams, mut ends, mut pieces) = (vec![], vec![], vec![], vec![], vec![]);
    for chunk in chunks {
        let room = limits::LOG_BYTES.saturating_sub(chunk.offset) as usize;
        let mut end = chunk.offset;
        for piece in chunk.bytes[..chunk.bytes.len().min(room)].chunks(ROW_BYTES) {
            end += piece.len() as u64;
            jobs.push(chunk.attempt.job.0);
            attempts.push(chunk.attempt.number as i32);
            streams.push(<&str>::from(chunk.stream));
            ends.push(end as i64);
            pieces.push(piece);
        }
    }
    diesel::sql_query(
        "INSERT INTO log_chunks (job, attempt, stream, end_offset, bytes)
         SELECT * FROM unnest($1, $2, $3, $4, $5) AS chunk (job, attempt, stream, end_offset, bytes)
         WHERE (SELECT site = $6 AND closed_at IS NULL FROM attempts WHERE job = chunk.job AND number = chunk.attempt)
         ON CONFLICT DO NOTHING",
    )
    .bind::<Array<sql_types::Uuid>, _>(jobs)
    .bind::<Array<Integer>, _>(attempts)
    .bind::<Array<Text>, _>(streams)
    .bind::<Array<BigInt>, _>(ends)
    .bind::<Array<Binary>, _>(pieces)
    .bind::<Text, _>(site.as_str())
    .execute(db)
    .await?;
    Ok(())
}

/// How many bytes of a log are stored.
pub async fn length(db: &mut Connection, attempt: AttemptId, stream: LogStream) -> Stored<u64> {
    let chunks = log_chunks::table
        .filter(log_chunks::job.eq(attempt.job.0))
        .filter(log_chunks::attempt.eq(attempt.number as i32))
        .filter(log_chunks::stream.eq(<&str>::from(stream)));
    let end: Option<i64> = chunks.select(diesel::dsl::max(log_chunks::end_offset)).get_result(db).await?;
    Ok(end.unwrap_or(0) as u64)
}

/// The next bytes of a log from `offset`, which moves past them. None are returned at the log's present end.
pub async fn read(db: &mut Connection, attempt: AttemptId, stream: LogStream, offset: &mut u64) -> Stored<Vec<u8>> {
    let rows: Vec<(i64, Vec<u8>)> = log_chunks::table
        .filter(log_chunks::job.eq(attempt.job.0))
        .filter(log_chunks::attempt.eq(attempt.number as i32))
        .filter(log_chunks::stream.eq(<&str>::from(stream)))
        .filter(log_chunks::end_offset.gt(i64::try_from(*offset).unwrap_or(i64::MAX)))
        .order(log_chunks::end_offset)
        .limit(ROWS_PER_READ)
        .select((log_chunks::end_offset, log_chunks::bytes))
        .load(db)
        .await?;
    let mut log = Vec::new();
    for (end, bytes) in rows {
        log.extend_from_slice(unread(end, &bytes, offset));
    }
    Ok(log)
}

/// The part past `offset` of a chunk that ends at `end`, to where `offset` then moves.
pub(super) fn unread<'a>(end: i64, bytes: &'a [u8], offset: &mut u64) -> &'a [u8] {
    let unread = (end as u64 - std::mem::replace(offset, end as u64)) as usize;
    &bytes[bytes.len().saturating_sub(unread)..]
}
