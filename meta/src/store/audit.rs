//! The log of what admins and operators have changed.

use chrono::Utc;
use diesel::prelude::*;
use diesel_async::RunQueryDsl;
use gridmoot_api::Timestamp;
use gridmoot_api::admin::Role;
use gridmoot_api::audit::{AuditAction, AuditEntry};
use gridmoot_platform::database::{Json, Parsed, json};
use uuid::Uuid;

use super::schema::audit;
use super::{Connection, Stored};
use crate::auth::Identity;

#[derive(Queryable, Selectable)]
#[diesel(table_name = audit)]
struct Row {
    number: i64,
    at: Timestamp,
    actor: Json<Role>,
    token: Option<Uuid>,
    action: Parsed<AuditAction>,
    subject: String,
}

/// Call it in the transaction that makes the change.
pub async fn record(db: &mut Connection, actor: &Identity, action: AuditAction, subject: &str) -> Stored<()> {
    let row = (
        audit::at.eq(Utc::now()),
        audit::actor.eq(json(&actor.role)),
        audit::token.eq(actor.token),
        audit::action.eq(action.to_string()),
        audit::subject.eq(subject),
    );
    diesel::insert_into(audit::table).values(row).execute(db).await?;
    Ok(())
}

/// The newest entries whose numbers are below `before`.
pub async fn list(db: &mut Connection, before: Option<i64>, limit: u32) -> Stored<Vec<AuditEntry>> {
    let older = audit::table.filter(audit::number.lt(before.unwrap_or(i64::MAX))).order(audit::number.desc());
    let rows = older.limit(limit.into()).select(Row::as_select()).load(db).await?;
    let entry = |Row { number, at, actor, token, action, subject }| AuditEntry {
        number,
        at,
        actor: actor.0,
        token,
        action: action.0,
        subject,
    };
    Ok(rows.into_iter().map(entry).collect())
}
