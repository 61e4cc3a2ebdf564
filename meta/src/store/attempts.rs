//! The attempts to run each job.

use diesel::prelude::*;
use diesel_async::RunQueryDsl;
use gridmoot_api::Timestamp;
use gridmoot_api::explain::Placement;
use gridmoot_api::id::{AttemptId, JobId};
use gridmoot_api::name::SiteName;
use gridmoot_api::sync::Terms;
use gridmoot_platform::database::{Json, Parsed};
use uuid::Uuid;

use super::schema::attempts;
use super::{Connection, Stored};

/// One offer of a job to a site, and what came of it.
#[derive(Clone, Debug)]
pub struct Attempt {
    pub id: AttemptId,
    pub site: SiteName,
    pub placement: Placement,
    pub terms: Terms,
    /// The site has stored the offer, so it need not be sent again.
    pub accepted: bool,
    pub withdrawing: bool,
    pub offered_at: Timestamp,
    pub started_at: Option<Timestamp>,
    pub closed_at: Option<Timestamp>,
    /// Why it closed, in plain words.
    pub outcome: Option<String>,
}

#[derive(Queryable, Selectable)]
#[diesel(table_name = attempts)]
pub(super) struct Row {
    job: Uuid,
    number: i32,
    site: Parsed<SiteName>,
    placement: Json<Placement>,
    terms: Json<Terms>,
    accepted: bool,
    withdrawing: bool,
    offered_at: Timestamp,
    started_at: Option<Timestamp>,
    closed_at: Option<Timestamp>,
    outcome: Option<String>,
}

impl From<Row> for Attempt {
    fn from(row: Row) -> Self {
        Self {
            id: AttemptId { job: JobId(row.job), number: row.number as u32 },
            site: row.site.0,
            placement: row.placement.0,
            terms: row.terms.0,
            accepted: row.accepted,
            withdrawing: row.withdrawing,
            offered_at: row.offered_at,
            started_at: row.started_at,
            closed_at: row.closed_at,
            outcome: row.outcome,
        }
    }
}

/// Oldest first.
pub async fn of_job(db: &mut Connection, job: JobId) -> Stored<Vec<Attempt>> {
    let rows = attempts::table.filter(attempts::job.eq(job.0)).order(attempts::number).select(Row::as_select());
    Ok(rows.load(db).await?.into_iter().map(Into::into).collect())
}
