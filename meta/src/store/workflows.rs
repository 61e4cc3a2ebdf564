//! Workflows' rows. Only the engine writes them, through [`super::batch`].

use std::sync::Arc;

use diesel::prelude::*;
use diesel::sql_types::Text;
use diesel_async::RunQueryDsl;
use gridmoot_api::Timestamp;
use gridmoot_api::ending::Ending;
use gridmoot_api::id::JobId;
use gridmoot_api::job::JobState;
use gridmoot_api::name::{SiteName, UserName, VoName};
use gridmoot_api::tally::Tally;
use gridmoot_api::workflow::{Graph, Task, WorkflowFilter, WorkflowHead, WorkflowId, WorkflowPolicy};
use gridmoot_platform::database::{Json, Parsed, json, query};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::schema::{jobs, workflows};
use super::submissions::NewJob;
use super::{Connection, Stored};

/// A workflow's tasks, each field by position.
#[derive(Clone, Serialize, Deserialize)]
pub struct Layout {
    /// How many times the workflow has been resumed.
    pub round: i32,
    pub names: Vec<String>,
    pub jobs: Vec<Uuid>,
    pub graph: Graph,
}

/// A valid workflow that is not stored yet, or one round of it that is not.
#[derive(Clone, Serialize, Deserialize)]
pub struct NewWorkflow {
    pub head: WorkflowHead,
    pub layout: Layout,
    /// No two workflows have the same.
    pub key: Option<Uuid>,
    pub fingerprint: Option<Uuid>,
    pub tasks: Vec<NewTask>,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum NewTask {
    Job(Arc<NewJob>),
    /// In an earlier round, at this time.
    Succeeded(Timestamp),
}

#[derive(Serialize)]
pub struct WorkflowChange {
    pub id: WorkflowId,
    pub state: JobState,
    /// JSON.
    pub counts: String,
    pub cancel_requested: bool,
    pub ended_at: Option<Timestamp>,
}

pub(super) const UPDATE: &str = "
    UPDATE workflows SET
        state = change.state, counts = change.counts, cancel_requested = change.cancel_requested,
        ended_at = change.ended_at
    FROM json_populate_recordset(NULL::workflows, $1::json) AS change WHERE workflows.id = change.id";

#[derive(Queryable, Selectable)]
#[diesel(table_name = workflows)]
struct HeadRow {
    id: Uuid,
    name: Option<String>,
    state: Parsed<JobState>,
    vo: Parsed<VoName>,
    user_name: Parsed<UserName>,
    policy: Parsed<WorkflowPolicy>,
    cancel_requested: bool,
    counts: Json<Tally>,
    submitted_at: Timestamp,
    ended_at: Option<Timestamp>,
}

impl From<HeadRow> for WorkflowHead {
    fn from(row: HeadRow) -> Self {
        Self {
            id: WorkflowId(row.id),
            name: row.name,
            state: row.state.0,
            vo: row.vo.0,
            user: row.user_name.0,
            policy: row.policy.0,
            cancel_requested: row.cancel_requested,
            counts: row.counts.0,
            submitted_at: row.submitted_at,
            ended_at: row.ended_at,
        }
    }
}

/// Stores a new workflow, or a new round of one. Its state follows in the same batch.
pub(super) async fn upsert(db: &mut Connection, new: &NewWorkflow) -> Stored<()> {
    use workflows::*;
    let (head, layout) = (&new.head, &new.layout);
    if layout.round > 0 {
        let resumed = (round.eq(layout.round), jobs.eq(&layout.jobs));
        diesel::update(table.find(head.id.0)).set(resumed).execute(db).await?;
        return Ok(());
    }
    let row = (
        (id.eq(head.id.0), name.eq(&head.name), vo.eq(head.vo.as_str()), user_name.eq(head.user.as_str())),
        (submitted_at.eq(head.submitted_at), policy.eq(<&str>::from(head.policy))),
        (state.eq(<&str>::from(head.state)), counts.eq(json(&head.counts)), cancel_requested.eq(false)),
        (idempotency_key.eq(new.key), fingerprint.eq(new.fingerprint)),
        (round.eq(0), names.eq(&layout.names), jobs.eq(&layout.jobs), graph.eq(json(&layout.graph))),
    );
    diesel::insert_into(table).values(row).execute(db).await?;
    Ok(())
}

/// The id and round of the stored workflow that has this one's id or key.
pub async fn existing(db: &mut Connection, new: &NewWorkflow) -> Stored<Option<(Uuid, i32)>> {
    let same = workflows::id.eq(new.head.id.0).or(workflows::idempotency_key.eq(new.key));
    Ok(workflows::table.filter(same).select((workflows::id, workflows::round)).first(db).await.optional()?)
}

pub async fn fingerprint(db: &mut Connection, id: WorkflowId) -> Stored<Option<Uuid>> {
    Ok(workflows::table.find(id.0).select(workflows::fingerprint).first(db).await?)
}

pub async fn head(db: &mut Connection, id: WorkflowId) -> Stored<Option<WorkflowHead>> {
    Ok(workflows::table.find(id.0).select(HeadRow::as_select()).first(db).await.optional()?.map(Into::into))
}

pub async fn open(db: &mut Connection) -> Stored<Vec<WorkflowHead>> {
    let open = workflows::table.filter(workflows::ended_at.is_null());
    Ok(open.select(HeadRow::as_select()).load(db).await?.into_iter().map(Into::into).collect())
}

/// The first `limit` that pass the filter, newest first.
pub async fn list(
    db: &mut Connection,
    vo: Option<&VoName>,
    filter: &WorkflowFilter,
    limit: u32,
) -> Stored<Vec<WorkflowHead>> {
    let before = filter.cursor.map_or(Uuid::max(), |id| id.0);
    let mut found = workflows::table.filter(workflows::id.lt(before)).into_boxed();
    if let Some(vo) = vo {
        found = found.filter(workflows::vo.eq(vo.as_str()));
    }
    if let Some(user) = &filter.user {
        found = found.filter(workflows::user_name.eq(user.as_str()));
    }
    if let Some(state) = filter.state {
        found = found.filter(workflows::state.eq(<&str>::from(state)));
    }
    let page = found.order(workflows::id.desc()).limit(limit.into()).select(HeadRow::as_select());
    Ok(page.load(db).await?.into_iter().map(Into::into).collect())
}

pub async fn layout(db: &mut Connection, id: WorkflowId) -> Stored<Layout> {
    let columns = (workflows::round, workflows::names, workflows::jobs, workflows::graph);
    let (round, names, jobs, graph): (_, _, _, Json<Graph>) =
        workflows::table.find(id.0).select(columns).first(db).await?;
    Ok(Layout { round, names, jobs, graph: graph.0 })
}

/// What has become of each task, by position, without the cost of its description.
pub async fn tasks(db: &mut Connection, layout: &Layout) -> Stored<Vec<Task>> {
    type Row = (
        Uuid,
        Parsed<JobState>,
        Option<Parsed<SiteName>>,
        (Option<Timestamp>, Option<Timestamp>),
        (Option<Json<Ending>>, Option<Json<Tally>>),
    );
    let columns =
        (jobs::id, jobs::state, jobs::site, (jobs::started_at, jobs::ended_at), (jobs::ending, jobs::elements));
    let rows: Vec<Row> = jobs::table.filter(jobs::id.eq_any(&layout.jobs)).select(columns).load(db).await?;
    let rows = in_order(layout, rows, |row| row.0)?.into_iter().enumerate();
    let tasks = rows.map(|(position, (id, state, site, (started_at, ended_at), (ending, elements)))| Task {
        id: JobId(id),
        state: state.0,
        after: layout.graph.parents(position).iter().map(|&parent| layout.names[parent].clone()).collect(),
        site: site.map(|site| site.0),
        started_at,
        ended_at,
        message: ending.map(|ending| ending.0.to_string()),
        elements: elements.map(|elements| elements.0),
    });
    Ok(tasks.collect())
}

/// Each task's job, by position.
pub async fn jobs(db: &mut Connection, layout: &Layout) -> Stored<Vec<gridmoot_api::job::Job>> {
    in_order(layout, super::jobs::get_many(db, &layout.jobs).await?, |job| job.id.0)
}

fn in_order<T>(layout: &Layout, rows: Vec<T>, id: impl Fn(&T) -> Uuid) -> Stored<Vec<T>> {
    let mut rows: FxHashMap<Uuid, T> = rows.into_iter().map(|row| (id(&row), row)).collect();
    layout.jobs.iter().map(|job| rows.remove(job).ok_or(diesel::result::Error::NotFound.into())).collect()
}

/// For each of these jobs whose latest start failed and is to be retried, the site of that start.
pub async fn failed_at(db: &mut Connection, layout: &Layout) -> Stored<FxHashMap<Uuid, SiteName>> {
    let sites: Vec<(Uuid, Parsed<SiteName>)> = query::<(diesel::sql_types::Uuid, Text)>(
        "SELECT DISTINCT ON (job) job, attempts.site FROM jobs JOIN attempts ON job = id
         WHERE id = ANY ($1) AND retries_used > 0 AND attempts.started_at IS NOT NULL AND closed_at IS NOT NULL
         ORDER BY job, number DESC",
    )
    .bind::<diesel::sql_types::Array<diesel::sql_types::Uuid>>(&layout.jobs)
    .load(db)
    .await?;
    Ok(sites.into_iter().map(|(job, site)| (job, site.0)).collect())
}

/// Deletes the workflows that ended before `cutoff`. That frees their tasks for deletion.
pub async fn delete_ended(db: &mut Connection, cutoff: Timestamp) -> Stored<()> {
    diesel::delete(workflows::table.filter(workflows::ended_at.lt(cutoff))).execute(db).await?;
    Ok(())
}
