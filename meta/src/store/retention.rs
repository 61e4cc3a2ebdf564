//! Deletes what is old.

use diesel::sql_types::{self, BigInt, Timestamptz};
use diesel_async::RunQueryDsl;
use gridmoot_api::Timestamp;
use gridmoot_api::id::JobId;
use gridmoot_platform::database::{query, statement};
use uuid::{Builder, Uuid};

use super::{Connection, Stored};

/// Small enough that no transaction is long.
const JOBS_AT_ONCE: i64 = 2_000;

/// Deletes the next few jobs after `from` that ended before `cutoff`, with their attempts and logs, and returns them.
/// A task stays as long as its workflow does, and an element as long as its array.
pub async fn delete_jobs(db: &mut Connection, cutoff: Timestamp, from: JobId) -> Stored<Vec<JobId>> {
    // A job ends after it is submitted, and its id says when that was: the primary key bounds the search.
    let newest = Builder::from_unix_timestamp_millis(cutoff.timestamp_millis().max(0) as u64, &[0xff; 10]).into_uuid();
    let deleted: Vec<Uuid> = query::<sql_types::Uuid>(
        "WITH old AS (
             SELECT array(
                 SELECT id FROM jobs WHERE id > $1 AND id <= $2 AND ended_at < $3
                   AND NOT EXISTS (SELECT FROM (SELECT unnest(jobs) AS task FROM workflows WHERE submitted_at < $3) AS kept
                                   WHERE task = id)
                   AND NOT EXISTS (SELECT FROM jobs AS whole WHERE whole.elements IS NOT NULL AND jobs.elements IS NULL
                                   AND whole.id = (left(jobs.id::text, 31) || '00000')::uuid)
                 ORDER BY id LIMIT $4
             ) AS ids
         ),
         logs AS (DELETE FROM log_chunks WHERE job = ANY ((SELECT ids FROM old)::uuid[])),
         attempts AS (DELETE FROM attempts WHERE job = ANY ((SELECT ids FROM old)::uuid[]))
         DELETE FROM jobs WHERE id = ANY ((SELECT ids FROM old)::uuid[]) RETURNING id",
    )
    .bind::<sql_types::Uuid>(from.0)
    .bind::<sql_types::Uuid>(newest)
    .bind::<Timestamptz>(cutoff)
    .bind::<BigInt>(JOBS_AT_ONCE)
    .load(db)
    .await?;
    Ok(deleted.into_iter().map(JobId).collect())
}

/// Deletes old audit entries, peers' attempts that are long over, and mail for processes that died.
pub async fn delete_records(db: &mut Connection, audit_cutoff: Timestamp) -> Stored<()> {
    let delete = statement(
        "WITH unclaimed AS (DELETE FROM mail WHERE sent_at < now() - interval '1 minute'),
              departed AS (DELETE FROM guests WHERE closed_at < now() - interval '30 days')
         DELETE FROM audit WHERE at < $1",
    );
    delete.bind::<Timestamptz>(audit_cutoff).execute(db).await?;
    Ok(())
}
