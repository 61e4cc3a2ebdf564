//! Reads what the engine's memory is rebuilt from.

use diesel::prelude::*;
use diesel::sql_types::{self, BigInt, Nullable, Text, Timestamptz};
use diesel_async::RunQueryDsl;
use futures_util::TryStreamExt;
use gridmoot_api::Timestamp;
use gridmoot_api::ending::{Ending, Usage};
use gridmoot_api::id::{FederationId, JobId};
use gridmoot_api::job::JobState;
use gridmoot_api::name::{SiteName, UserName, VoName};
use gridmoot_api::spec::JobSpec;
use gridmoot_platform::database::{Json, Parsed, query};
use gridmoot_policy::Job;
use gridmoot_policy::meta::{MetaEvent, Progress};
use uuid::Uuid;

use super::attempts::{self, Attempt};
use super::schema::{self, federation, jobs};
use super::{Connection, Stored, vos};

/// Finished jobs that are replayed, for predictions and fair share.
const PAST_RUNS: i64 = 50_000;

#[derive(Queryable, Selectable)]
#[diesel(table_name = jobs)]
struct Row {
    id: Uuid,
    vo: Parsed<VoName>,
    user_name: Parsed<UserName>,
    submitted_at: Timestamp,
    spec: Json<JobSpec>,
}

impl From<Row> for Job {
    fn from(row: Row) -> Self {
        Self::new(JobId(row.id), row.vo.0, row.user_name.0, row.submitted_at.timestamp(), &row.spec.0)
    }
}

pub async fn federation(db: &mut Connection) -> Stored<FederationId> {
    Ok(FederationId(federation::table.select(federation::id).first(db).await?))
}

/// Passes on the latest runs, oldest first.
pub async fn past_runs(db: &mut Connection, mut each: impl FnMut(MetaEvent)) -> Stored<()> {
    type Columns =
        ((sql_types::Uuid, Text, Text, Timestamptz, Text), Text, Timestamptz, Timestamptz, Text, Nullable<Text>);
    let latest = query::<Columns>(
        "SELECT id, vo, user_name, submitted_at, spec, site, started_at, ended_at, ending, usage FROM jobs
         WHERE started_at IS NOT NULL AND site IS NOT NULL AND id = ANY (array(
             SELECT found.id FROM vos, unnest('{succeeded,failed,cancelled}'::text[]) AS wanted (state), LATERAL (
                 SELECT id FROM jobs WHERE vo = vos.name AND state >= wanted.state AND state <= wanted.state
                 ORDER BY state DESC, id DESC LIMIT $1
             ) AS found ORDER BY found.id DESC LIMIT $1
         ))
         ORDER BY ended_at",
    );
    type Run = (Row, Parsed<SiteName>, Timestamp, Timestamp, Json<Ending>, Option<Json<Usage>>);
    let mut runs = latest.bind::<BigInt>(PAST_RUNS).load_stream::<Run>(db).await?;
    while let Some((job, site, started, ended, ending, usage)) = runs.try_next().await? {
        let (started, ended) = (started.timestamp(), ended.timestamp());
        let usage = usage.map(|usage| usage.0);
        each(MetaEvent::PastRun { job: job.into(), site: site.0, started, ended, ending: ending.0, usage });
    }
    Ok(())
}

/// The attempts that are not over.
pub async fn open_attempts(db: &mut Connection) -> Stored<Vec<Attempt>> {
    let latest = schema::attempts::job.eq(jobs::id).and(schema::attempts::number.eq(jobs::attempts));
    let at_sites = jobs::table
        .filter(jobs::vo.eq_any(vo_names(db).await?))
        .filter(jobs::state.eq_any([JobState::Queued, JobState::Running].map(<&str>::from)))
        .inner_join(schema::attempts::table.on(latest));
    Ok(at_sites.select(attempts::Row::as_select()).load(db).await?.into_iter().map(Into::into).collect())
}

/// Passes on the jobs that the core holds, one at a time, so that their descriptions are never in memory together.
pub async fn open_jobs(db: &mut Connection, mut each: impl FnMut(Job, Progress)) -> Stored<()> {
    let mut rows = jobs::table
        .filter(jobs::vo.eq_any(vo_names(db).await?))
        .filter(jobs::state.eq_any([JobState::Pending, JobState::Queued, JobState::Running].map(<&str>::from)))
        .select((Row::as_select(), jobs::attempts, jobs::retries_used, jobs::cancel_requested))
        .load_stream::<(Row, i32, i32, bool)>(db)
        .await?;
    while let Some((job, attempts, retries_used, cancel_requested)) = rows.try_next().await? {
        let (attempts, retries_used) = (attempts as u32, retries_used as u32);
        each(job.into(), Progress { attempts, retries_used, cancel_requested, open: None });
    }
    Ok(())
}

/// Naming every VO lets a search by state use the index that starts with the VO.
async fn vo_names(db: &mut Connection) -> Stored<Vec<String>> {
    Ok(vos::list(db).await?.into_iter().map(|vo| vo.name.to_string()).collect())
}
