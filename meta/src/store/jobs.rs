//! Reads single jobs. Only the engine writes them, through [`super::batch`].

use diesel::prelude::*;
use diesel::sql_types::{self, Array, BigInt, Nullable, Text, Timestamptz};
use diesel_async::RunQueryDsl;
use gridmoot_api::Timestamp;
use gridmoot_api::ending::{Ending, Reason, Usage};
use gridmoot_api::id::{AttemptId, JobId};
use gridmoot_api::job::{Job, JobState};
use gridmoot_api::name::{SiteName, UserName, VoName};
use gridmoot_api::spec::JobSpec;
use gridmoot_api::tally::Tally;
use gridmoot_platform::database::{Json, Parsed, query};
use uuid::Uuid;

use super::schema::jobs;
use super::{Connection, Stored};

#[derive(Queryable, Selectable)]
#[diesel(table_name = jobs)]
pub(super) struct Row {
    id: Uuid,
    state: Parsed<JobState>,
    vo: Parsed<VoName>,
    user_name: Parsed<UserName>,
    site: Option<Parsed<SiteName>>,
    cancel_requested: bool,
    attempts: i32,
    submitted_at: Timestamp,
    started_at: Option<Timestamp>,
    ended_at: Option<Timestamp>,
    ending: Option<Json<Ending>>,
    usage: Option<Json<Usage>>,
    elements: Option<Json<Tally>>,
    spec: Json<JobSpec>,
}

impl From<Row> for Job {
    fn from(row: Row) -> Self {
        let ending = row.ending.as_ref().map(|ending| &ending.0);
        Self {
            id: JobId(row.id),
            state: row.state.0,
            vo: row.vo.0,
            user: row.user_name.0,
            site: row.site.map(|site| site.0),
            exit_code: ending.and_then(Ending::exit_code),
            signal: ending.and_then(Ending::signal),
            reason: ending.map(Reason::from),
            message: ending.map(Ending::to_string),
            cancel_requested: row.cancel_requested,
            attempts: row.attempts as u32,
            submitted_at: row.submitted_at,
            started_at: row.started_at,
            ended_at: row.ended_at,
            usage: row.usage.map(|usage| usage.0),
            elements: row.elements.map(|elements| elements.0),
            spec: row.spec.0,
        }
    }
}

pub async fn get(db: &mut Connection, id: JobId) -> Stored<Option<Job>> {
    Ok(jobs::table.find(id.0).select(Row::as_select()).first(db).await.optional()?.map(Into::into))
}

/// Those of `ids` that exist, newest first.
pub async fn get_many(db: &mut Connection, ids: &[Uuid]) -> Stored<Vec<Job>> {
    let found = jobs::table.filter(jobs::id.eq_any(ids)).order(jobs::id.desc());
    Ok(found.select(Row::as_select()).load(db).await?.into_iter().map(Into::into).collect())
}

/// A job's state and latest attempt, without the cost of its description.
pub async fn progress(db: &mut Connection, id: JobId) -> Stored<Option<(JobState, AttemptId)>> {
    let row = jobs::table.find(id.0).select((jobs::state, jobs::attempts));
    let row: Option<(Parsed<JobState>, i32)> = row.first(db).await.optional()?;
    Ok(row.map(|(state, attempts)| (state.0, AttemptId { job: id, number: attempts as u32 })))
}

/// What an offer of a job carries, beyond what the engine keeps in memory.
#[derive(Queryable)]
pub struct Description {
    pub id: Uuid,
    pub vo: Parsed<VoName>,
    pub user: Parsed<UserName>,
    pub submitted_at: Timestamp,
    pub spec: Json<JobSpec>,
    pub traceparent: Option<String>,
}

/// The descriptions of the first few of `ids`: reading stops once it has passed `bytes`.
pub async fn descriptions(db: &mut Connection, ids: &[Uuid], bytes: i64) -> Stored<Vec<Description>> {
    let first = query::<(sql_types::Uuid, Text, Text, Timestamptz, Text, Nullable<Text>)>(
        "SELECT id, vo, user_name, submitted_at, spec, traceparent FROM (
             SELECT id, vo, user_name, submitted_at, spec, traceparent,
                    sum(octet_length(spec)) OVER (ORDER BY place) - octet_length(spec) AS bytes_before
             FROM unnest($1) WITH ORDINALITY AS wanted (id, place) JOIN jobs USING (id)
         ) AS found WHERE bytes_before < $2",
    );
    Ok(first.bind::<Array<sql_types::Uuid>>(ids).bind::<BigInt>(bytes).load(db).await?)
}
