//! Everything that one turn of the engine changes, and the one commit that stores it.
//!
//! Changed rows travel as one JSON array for each table, so the number of statements does not grow with the batch.

use std::collections::BTreeMap;
use std::sync::Arc;

use chrono::NaiveDate;
use diesel::sql_types::Text;
use diesel_async::{RunQueryDsl, SimpleAsyncConnection};
use gridmoot_api::Timestamp;
use gridmoot_api::id::{AttemptId, JobId};
use gridmoot_api::job::JobState;
use gridmoot_api::name::{SiteName, VoName};
use gridmoot_api::workflow::WorkflowId;
use gridmoot_platform::database::{Parsed, json, query, statement};
use serde::Serialize;
use uuid::Uuid;

use super::attempts::Attempt;
use super::submissions::{self, NewJob};
use super::workflows::{self, NewWorkflow, WorkflowChange};
use super::{Connection, Stored, peering};

#[derive(Default)]
pub struct Batch {
    pub new_jobs: Vec<Arc<NewJob>>,
    pub jobs: BTreeMap<JobId, JobChange>,
    pub new_workflows: Vec<Arc<NewWorkflow>>,
    pub workflows: BTreeMap<WorkflowId, WorkflowChange>,
    pub attempts: BTreeMap<AttemptId, Attempt>,
    pub runs: Vec<Run>,
    pub sites: BTreeMap<SiteName, SiteChange>,
    pub peering: peering::Changes,
}

/// What is `None` stays as it is, except that `site` and `started_at` are always set along with `state`.
#[derive(Debug, Default, Serialize)]
pub struct JobChange {
    pub id: Uuid,
    pub state: Option<JobState>,
    pub site: Option<SiteName>,
    pub started_at: Option<Timestamp>,
    pub attempts: Option<u32>,
    pub retries_used: Option<u32>,
    pub cancel_requested: Option<bool>,
    pub ended_at: Option<Timestamp>,
    pub ending: Option<String>,
    pub usage: Option<String>,
    pub elements: Option<String>,
}

/// An attempt that started and is over, for the usage totals.
#[derive(Debug, Serialize)]
pub struct Run {
    pub job: JobId,
    pub site: SiteName,
    pub day: NaiveDate,
    pub failed: bool,
    pub wall_s: f64,
    pub cpu_s: f64,
}

#[derive(Debug, Default, Serialize)]
pub struct SiteChange {
    pub id: Uuid,
    pub stores: Vec<Uuid>,
    pub acknowledged: u64,
    pub last_seen_at: Option<Timestamp>,
    /// `None` keeps the stored one.
    pub summary: Option<String>,
}

/// A job that the batch ended.
pub struct Ended {
    pub vo: VoName,
    pub state: JobState,
}

/// Readies the session that will commit batches. Its plans are made once, perhaps while the tables are still
/// empty, so they must not depend on the tables' sizes.
pub async fn prepare_session(db: &mut Connection) -> Stored<()> {
    let settings = "SET plan_cache_mode = force_generic_plan; SET jit = off;
                    SET enable_seqscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off;
                    SELECT set_config('synchronous_commit', 'on', false)
                    WHERE current_setting('synchronous_commit') = 'off'";
    Ok(db.batch_execute(settings).await?)
}

impl Batch {
    pub fn job(&mut self, id: JobId) -> &mut JobChange {
        self.jobs.entry(id).or_insert_with(|| JobChange { id: id.0, ..JobChange::default() })
    }

    pub fn is_empty(&self) -> bool {
        self.statements() == 0
    }

    fn statements(&self) -> usize {
        let rows = [
            self.new_jobs.len(),
            self.jobs.len(),
            self.new_workflows.len(),
            self.workflows.len(),
            self.attempts.len(),
            self.runs.len(),
            self.sites.len(),
        ];
        rows.into_iter().chain(self.peering.rows()).filter(|&rows| rows > 0).count()
    }

    /// After an error, `db` must be dropped: that is the rollback.
    pub async fn commit(&self, db: &mut Connection) -> Stored<Vec<Ended>> {
        // A lone statement is its own transaction, which saves two round trips.
        let several = self.statements() > 1;
        if several {
            super::begin(db).await?;
        }
        if !self.new_jobs.is_empty() {
            submissions::insert(db, &self.new_jobs).await?;
        }
        let ended = self.update_jobs(db).await?;
        for workflow in &self.new_workflows {
            workflows::upsert(db, workflow).await?;
        }
        write(db, workflows::UPDATE, self.workflows.values()).await?;
        write(db, UPSERT_ATTEMPTS, self.attempts.values().map(AttemptRow::from)).await?;
        write(db, ADD_USAGE, &self.runs).await?;
        write(db, UPDATE_SITES, self.sites.values()).await?;
        self.peering.write(db).await?;
        if several {
            super::commit(db).await?;
        }
        Ok(ended)
    }

    async fn update_jobs(&self, db: &mut Connection) -> Stored<Vec<Ended>> {
        if self.jobs.is_empty() {
            return Ok(Vec::new());
        }
        let update = query::<(Text, Text)>(UPDATE_JOBS).bind::<Text>(json(&Vec::from_iter(self.jobs.values())));
        let ended: Vec<(Parsed<VoName>, Parsed<JobState>)> = update.load(db).await?;
        Ok(ended.into_iter().map(|(vo, state)| Ended { vo: vo.0, state: state.0 }).collect())
    }
}

/// Runs a statement whose one parameter is `rows` as a JSON array, unless there are none.
pub(super) async fn write(
    db: &mut Connection,
    sql: &'static str,
    rows: impl IntoIterator<Item: Serialize>,
) -> Stored<()> {
    let rows = Some(Vec::from_iter(rows)).filter(|rows| !rows.is_empty()).map(|rows| json(&rows));
    if let Some(rows) = rows {
        statement(sql).bind::<Text>(rows).execute(db).await?;
    }
    Ok(())
}

#[derive(Serialize)]
struct AttemptRow<'a> {
    job: JobId,
    number: u32,
    site: &'a SiteName,
    placement: String,
    terms: String,
    accepted: bool,
    withdrawing: bool,
    offered_at: Timestamp,
    started_at: Option<Timestamp>,
    closed_at: Option<Timestamp>,
    outcome: Option<String>,
}

impl<'a> From<&'a Attempt> for AttemptRow<'a> {
    fn from(attempt: &'a Attempt) -> Self {
        Self {
            job: attempt.id.job,
            number: attempt.id.number,
            site: &attempt.site,
            placement: json(&attempt.placement),
            terms: json(&attempt.terms),
            accepted: attempt.accepted,
            withdrawing: attempt.withdrawing,
            offered_at: attempt.offered_at,
            started_at: attempt.started_at,
            closed_at: attempt.closed_at,
            // A site words part of this, and PostgreSQL's text cannot hold a NUL.
            outcome: attempt.outcome.as_ref().map(|outcome| outcome.replace('\0', "\u{fffd}")),
        }
    }
}

/// Given a plain equality, the planner may read every job once for each batch, and the batch once for each job.
const UPDATE_JOBS: &str = "
    WITH changed AS (
        UPDATE jobs SET
            state = coalesce(change.state, jobs.state),
            site = CASE WHEN change.state IS NULL THEN jobs.site ELSE change.site END,
            started_at = CASE WHEN change.state IS NULL THEN jobs.started_at ELSE change.started_at END,
            attempts = coalesce(change.attempts, jobs.attempts),
            retries_used = coalesce(change.retries_used, jobs.retries_used),
            cancel_requested = coalesce(change.cancel_requested, jobs.cancel_requested),
            elements = coalesce(change.elements, jobs.elements),
            ended_at = change.ended_at, ending = change.ending, usage = change.usage
        FROM json_populate_recordset(NULL::jobs, $1::json) AS change
        WHERE jobs.id = ANY (ARRAY[change.id]) AND jobs.ended_at IS NULL
        RETURNING jobs.vo, jobs.state, jobs.ended_at
    )
    SELECT vo, state FROM changed WHERE ended_at IS NOT NULL";

const UPSERT_ATTEMPTS: &str = "
    INSERT INTO attempts SELECT * FROM json_populate_recordset(NULL::attempts, $1::json)
    ON CONFLICT (job, number) DO UPDATE SET
        accepted = excluded.accepted, withdrawing = excluded.withdrawing,
        started_at = excluded.started_at, closed_at = excluded.closed_at, outcome = excluded.outcome";

const ADD_USAGE: &str = "
    INSERT INTO usage (day, vo, user_name, site, runs, failed_runs, core_s, cpu_s, gpu_s)
    SELECT day, vo, user_name, run.site, count(*), count(*) FILTER (WHERE failed),
           sum(wall_s * cpus), sum(cpu_s), sum(wall_s * gpus)
    FROM json_to_recordset($1::json) AS run (job uuid, site text, day date, failed bool, wall_s float8, cpu_s float8)
    JOIN jobs ON jobs.id = run.job
    GROUP BY day, vo, user_name, run.site
    ON CONFLICT (day, vo, user_name, site) DO UPDATE SET
        runs = usage.runs + excluded.runs, failed_runs = usage.failed_runs + excluded.failed_runs,
        core_s = usage.core_s + excluded.core_s, cpu_s = usage.cpu_s + excluded.cpu_s,
        gpu_s = usage.gpu_s + excluded.gpu_s";

const UPDATE_SITES: &str = "
    UPDATE sites SET
        stores = change.stores, acknowledged = change.acknowledged, last_seen_at = change.last_seen_at,
        summary = coalesce(change.summary, sites.summary)
    FROM json_populate_recordset(NULL::sites, $1::json) AS change WHERE sites.id = change.id";
