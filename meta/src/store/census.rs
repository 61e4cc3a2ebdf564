//! Counts jobs by state, in a time that does not grow with the table.

use diesel::prelude::*;
use diesel::sql_types::{Array, BigInt, Nullable, Text};
use diesel_async::RunQueryDsl;
use gridmoot_api::job::JobState;
use gridmoot_api::name::{SiteName, VoName};

use super::{Connection, Stored};
use crate::auth::Scope;

/// Counting stops one past this.
pub const MOST: u64 = 10_000;

#[derive(QueryableByName)]
struct Counted {
    #[diesel(sql_type = BigInt)]
    jobs: i64,
}

/// The jobs that are in any of `states`.
pub async fn count(db: &mut Connection, scope: Scope<'_>, states: &[JobState]) -> Stored<u64> {
    // As in a listing, the range and the order keep the planner on an index, however common the state is.
    let counted: Counted = diesel::sql_query(
        "SELECT count(*) AS jobs FROM (
             SELECT FROM vos, unnest($1) AS wanted (state), LATERAL (
                 SELECT FROM jobs
                 WHERE vo = vos.name AND state >= wanted.state AND state <= wanted.state AND ($3 IS NULL OR site = $3)
                 ORDER BY state DESC, id DESC LIMIT $4
             ) AS found
             WHERE $2 IS NULL OR vos.name = $2 LIMIT $4
         ) AS some_jobs",
    )
    .bind::<Array<Text>, _>(states.iter().map(<&str>::from).collect::<Vec<_>>())
    .bind::<Nullable<Text>, _>(scope.vo().map(VoName::as_str))
    .bind::<Nullable<Text>, _>(scope.site().map(SiteName::as_str))
    .bind::<BigInt, _>(MOST as i64 + 1)
    .get_result(db)
    .await?;
    Ok(counted.jobs as u64)
}
