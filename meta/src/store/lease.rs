//! Chooses the one process that decides, among those that share a database.
//!
//! The decider holds a session lock, and writes on that session alone. That is the fence: a process that has lost
//! the lock has lost the only connection on which it could write a decision. A decider that freezes keeps its
//! session, so it also beats, and the others end the session of one whose beat has stopped.

use std::time::Duration;

use diesel::sql_types::{self, BigInt, Double, Integer};
use diesel::{OptionalExtension, Queryable};
use diesel_async::RunQueryDsl;
use gridmoot_platform::database::{query, statement};
use uuid::Uuid;

use super::{Connection, Stored};

/// "gridmoot" in ASCII, plus one.
const LOCK: i64 = 0x6772_6964_6d6f_6f75;

/// One process's spell as decider.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Queryable)]
pub struct Term {
    pub id: Uuid,
    pub process: Uuid,
}

/// Makes `db` the deciding session, unless there is one. Returns whether it now is.
pub async fn acquire(db: &mut Connection, term: Term) -> Stored<bool> {
    let claim = statement(
        "INSERT INTO decider (term, process, pid, beat_at)
         SELECT $1, $2, pg_backend_pid(), clock_timestamp() WHERE pg_try_advisory_lock($3)
         ON CONFLICT (only_row) DO UPDATE
         SET term = excluded.term, process = excluded.process, pid = excluded.pid, beat_at = excluded.beat_at",
    );
    let claim = claim.bind::<sql_types::Uuid>(term.id).bind::<sql_types::Uuid>(term.process).bind::<BigInt>(LOCK);
    Ok(claim.execute(db).await? == 1)
}

/// The latest term to have begun.
pub async fn current(db: &mut Connection) -> Stored<Option<Term>> {
    let latest = query::<(sql_types::Uuid, sql_types::Uuid)>("SELECT term, process FROM decider");
    Ok(latest.get_result(db).await.optional()?)
}

/// Shows that the decider is alive. Returns whether its term still runs.
pub async fn beat(db: &mut Connection, term: Term) -> Stored<bool> {
    let beat = statement(
        "UPDATE decider SET beat_at = clock_timestamp()
         WHERE term = $1 AND EXISTS (SELECT FROM pg_stat_get_activity(decider.pid))",
    );
    Ok(beat.bind::<sql_types::Uuid>(term.id).execute(db).await? == 1)
}

/// Ends the session of a decider that has not beaten for `patience`. Returns whether there was one.
pub async fn depose_silent(db: &mut Connection, patience: Duration) -> Stored<bool> {
    let depose = query::<Integer>(
        "SELECT pg_terminate_backend(pid)::integer FROM decider JOIN pg_locks USING (pid)
         WHERE beat_at < clock_timestamp() - make_interval(secs => $2) AND locktype = 'advisory' AND granted
           AND (classid::bigint << 32 | objid::bigint) = $1
           AND database = (SELECT oid FROM pg_database WHERE datname = current_database())",
    );
    let ended: Vec<i32> = depose.bind::<BigInt>(LOCK).bind::<Double>(patience.as_secs_f64()).load(db).await?;
    Ok(!ended.is_empty())
}
