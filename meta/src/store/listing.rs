//! Lists jobs newest first, in a time that does not grow with the table.
//!
//! Every index for listing ends in `(state, id)`. The query takes one page from each VO and state, and merges them.
//! A search by name or tag could walk far that way. It looks among the newest jobs first, and then starts from the
//! jobs that have the tag or name, unless very many do.

use diesel::prelude::*;
use diesel::sql_types::{self, Array, BigInt, Nullable, Text};
use diesel_async::RunQueryDsl;
use gridmoot_api::ending::Reason;
use gridmoot_api::id::JobId;
use gridmoot_api::job::{Job, JobState};
use gridmoot_api::name::{SiteName, UserName, VoName};
use gridmoot_platform::database::json;
use uuid::Uuid;

use super::{Connection, Stored, jobs};
use crate::jobs::digest;

/// A page ends early once its descriptions take this much room, as stored.
const PAGE_BYTES: i64 = 16 << 20;

/// `state` is compared as a range: given an equality, the planner may walk the primary key past every other state.
const PAGE: &str = "
    SELECT id, (SELECT octet_length(spec)::bigint FROM jobs WHERE jobs.id = page.id) AS bytes FROM (
        SELECT found.id FROM vos, unnest($1) AS wanted (state), LATERAL (
            SELECT id FROM jobs
            WHERE vo = vos.name AND state >= wanted.state AND state <= wanted.state AND (state, id) < (wanted.state, $2)
              AND ($5 IS NULL OR user_name = $5) AND ($6 IS NULL OR site = $6) AND ($7 IS NULL OR name ^@ $7)
              AND ($8 IS NULL OR tags @> $8) AND ($9 IS NULL OR ending ^@ ANY ($9))
            ORDER BY state DESC, id DESC LIMIT $3
        ) AS found
        WHERE $4 IS NULL OR vos.name = $4
        ORDER BY found.id DESC LIMIT $3
    ) AS page";

const NEWEST: &str = "WHERE id < $2 ORDER BY id DESC LIMIT 5000";
const NAMED: &str = "WHERE name ^@ $7 ORDER BY name DESC";
const TAGGED: &str = "WHERE tags @> $8";

/// More jobs than this are quicker to meet by walking than to sort.
const MOST_ALIKE: i64 = 150_000;

/// A page out of the jobs that a clause selects. It takes the parameters of [`PAGE`].
fn page_among(clause: &str) -> String {
    format!(
        "SELECT id, (SELECT octet_length(spec)::bigint FROM jobs WHERE jobs.id = page.id) AS bytes FROM (
            SELECT id FROM (SELECT * FROM jobs {clause} OFFSET 0) AS among
            WHERE state = ANY ($1) AND id < $2 AND ($4 IS NULL OR vo = $4)
              AND ($5 IS NULL OR user_name = $5) AND ($6 IS NULL OR site = $6) AND ($7 IS NULL OR name ^@ $7)
              AND ($8 IS NULL OR tags @> $8) AND ($9 IS NULL OR ending ^@ ANY ($9))
            ORDER BY id DESC LIMIT $3
        ) AS page"
    )
}

/// What a job is found under if it has the tag. An empty value stands for any.
pub fn tag_hash(key: &str, value: &str) -> Uuid {
    digest(&[json(&(key, value)).as_bytes()])
}

/// Which jobs to list. Whatever is `None` allows anything.
#[derive(Clone, Debug)]
pub struct Selection {
    pub states: Vec<JobState>,
    pub vo: Option<VoName>,
    pub user: Option<UserName>,
    pub site: Option<SiteName>,
    pub name_prefix: Option<String>,
    /// It must have all of these, from [`tag_hash`].
    pub tags: Option<Vec<Uuid>>,
    /// It must have ended for one of these.
    pub reasons: Option<&'static [Reason]>,
    pub before: Option<JobId>,
    pub limit: u32,
}

#[derive(QueryableByName)]
struct Found {
    #[diesel(sql_type = sql_types::Uuid)]
    id: Uuid,
    #[diesel(sql_type = BigInt)]
    bytes: i64,
}

async fn is_common(db: &mut Connection, clause: &str, selection: &Selection) -> Stored<bool> {
    let beyond = format!("SELECT id, 0::bigint AS bytes FROM jobs {clause} OFFSET {MOST_ALIKE} LIMIT 1");
    Ok(!run(db, &beyond, selection).await?.is_empty())
}

async fn run(db: &mut Connection, sql: &str, selection: &Selection) -> Stored<Vec<Found>> {
    let opening = |reason| format!(r#"{{"reason":{}"#, json(reason));
    Ok(diesel::sql_query(sql)
        .bind::<Array<Text>, _>(selection.states.iter().map(<&str>::from).collect::<Vec<_>>())
        .bind::<sql_types::Uuid, _>(selection.before.map_or(Uuid::max(), |id| id.0))
        .bind::<BigInt, _>(i64::from(selection.limit) + 1)
        .bind::<Nullable<Text>, _>(selection.vo.as_ref().map(VoName::as_str))
        .bind::<Nullable<Text>, _>(selection.user.as_ref().map(UserName::as_str))
        .bind::<Nullable<Text>, _>(selection.site.as_ref().map(SiteName::as_str))
        .bind::<Nullable<Text>, _>(selection.name_prefix.as_deref())
        .bind::<Nullable<Array<sql_types::Uuid>>, _>(&selection.tags)
        .bind::<Nullable<Array<Text>>, _>(selection.reasons.map(|reasons| Vec::from_iter(reasons.iter().map(opening))))
        .load(db)
        .await?)
}

/// A page and one job more, if there are that many.
async fn find(db: &mut Connection, selection: &Selection) -> Stored<Vec<Found>> {
    let clause = match selection {
        // Nearly all jobs have succeeded, and the rest are few enough to walk.
        Selection { tags: Some(_), states, .. } if !states.contains(&JobState::Succeeded) => None,
        Selection { tags: Some(_), .. } => Some(TAGGED),
        Selection { name_prefix, .. } => name_prefix.as_ref().map(|_| NAMED),
    };
    let Some(clause) = clause else { return run(db, PAGE, selection).await };
    let newest = run(db, &page_among(NEWEST), selection).await?;
    if newest.len() > selection.limit as usize {
        return Ok(newest);
    }
    let sql = if is_common(db, clause, selection).await? { PAGE.into() } else { page_among(clause) };
    run(db, &sql, selection).await
}

/// One page, and the `before` of the next if there is one.
pub async fn page(db: &mut Connection, selection: &Selection) -> Stored<(Vec<Job>, Option<JobId>)> {
    let found = find(db, selection).await?;
    let mut room = PAGE_BYTES;
    let fitting = found.iter().take(selection.limit as usize).take_while(|job| {
        let fits = room > 0;
        room -= job.bytes;
        fits
    });
    let ids: Vec<Uuid> = fitting.map(|job| job.id).collect();
    let next = ids.last().filter(|_| ids.len() < found.len()).copied().map(JobId);
    let mut jobs = jobs::get_many(db, &ids).await?;
    // A job may have moved on between the two queries.
    jobs.retain(|job| selection.states.contains(&job.state));
    Ok((jobs, next))
}
