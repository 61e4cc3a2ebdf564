//! Reads arrays' elements, which follow their array in the primary key.

use diesel::prelude::*;
use diesel::sql_types::{self, BigInt, Binary, Text};
use diesel_async::RunQueryDsl;
use gridmoot_api::id::JobId;
use gridmoot_api::job::{Job, JobState, LogStream};
use gridmoot_platform::database::query;
use rustc_hash::FxHashSet;
use uuid::Uuid;

use super::schema::jobs;
use super::{Connection, Stored, logs};

/// Most elements print little, and a row holds at most 64 KiB.
const LOG_ROWS_PER_READ: i64 = 256;

/// The arrays that have not ended, each with its trace.
pub async fn open(db: &mut Connection) -> Stored<Vec<(Job, Option<String>)>> {
    let open = jobs::table.filter(jobs::elements.is_not_null()).filter(jobs::ended_at.is_null());
    let rows: Vec<(super::jobs::Row, _)> =
        open.select((super::jobs::Row::as_select(), jobs::traceparent)).load(db).await?;
    Ok(rows.into_iter().map(|(row, traceparent)| (row.into(), traceparent)).collect())
}

/// The first `limit` elements of `array` that come after the job `after` and are in one of `states`.
pub async fn elements(
    db: &mut Connection,
    array: JobId,
    after: JobId,
    states: &[JobState],
    limit: i64,
) -> Stored<Vec<Uuid>> {
    let found = jobs::table
        .filter(jobs::id.gt(array.max(after).0).and(jobs::id.le(array.last_element().0)))
        .filter(jobs::state.eq_any(states.iter().map(<&str>::from).collect::<Vec<_>>()));
    Ok(found.order(jobs::id).limit(limit).select(jobs::id).load(db).await?)
}

pub async fn succeeded(db: &mut Connection, array: JobId) -> Stored<FxHashSet<JobId>> {
    Ok(elements(db, array, array, &[JobState::Succeeded], i64::MAX).await?.into_iter().map(JobId).collect())
}

/// A place in the logs of an array's elements, read one after another.
pub struct LogCursor {
    array: JobId,
    stream: LogStream,
    element: JobId,
    offset: u64,
}

impl LogCursor {
    pub fn new(array: JobId, stream: LogStream) -> Self {
        Self { array, stream, element: array, offset: 0 }
    }

    /// The next bytes of the elements' latest attempts. None are returned at the end.
    pub async fn read(&mut self, db: &mut Connection) -> Stored<Vec<u8>> {
        let rows: Vec<(Uuid, i64, Vec<u8>)> = query::<(sql_types::Uuid, BigInt, Binary)>(
            "SELECT job, end_offset, bytes FROM log_chunks
             WHERE job >= $1 AND job <= $2 AND (job > $1 OR end_offset > $3) AND stream = $4
               AND attempt = (SELECT attempts FROM jobs WHERE id = job)
             ORDER BY job, attempt, stream, end_offset LIMIT $5",
        )
        .bind::<sql_types::Uuid>(self.element.0)
        .bind::<sql_types::Uuid>(self.array.last_element().0)
        .bind::<BigInt>(self.offset as i64)
        .bind::<Text>(<&str>::from(self.stream))
        .bind::<BigInt>(LOG_ROWS_PER_READ)
        .load(db)
        .await?;
        let mut log = Vec::new();
        for (element, end, bytes) in rows {
            if element != self.element.0 {
                (self.element, self.offset) = (JobId(element), 0);
            }
            log.extend_from_slice(logs::unread(end, &bytes, &mut self.offset));
        }
        Ok(log)
    }
}
