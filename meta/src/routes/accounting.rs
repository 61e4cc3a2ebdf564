//! `/v1/usage` and `/v1/audit`

use actix_web::web::{Data, Json};
use actix_web::{HttpRequest, get};
use chrono::Datelike;
use gridmoot_api::accounting::{Dimension, UsageFilter, UsageReport, UsageRow};
use gridmoot_api::audit::{AuditFilter, AuditLog};
use gridmoot_api::problem::FieldError;
use gridmoot_platform::http::{HttpError, read_query};
use strum::VariantArray;

use super::{Answer, input};
use crate::app::App;
use crate::auth::{Caller, Scope};
use crate::store;

routes!(get_usage, get_audit_log);

/// Total what has been used
///
/// A member sees their VO's usage, an operator their site's, and an admin all.
#[utoipa::path(
    tag = "Accounting",
    params(UsageFilter),
    responses((status = 200, description = "The totals", body = UsageReport)),
)]
#[get("/v1/usage")]
async fn get_usage(app: Data<App>, caller: Caller, request: HttpRequest) -> Answer<UsageReport> {
    let scope = caller.scope()?;
    Ok(Json(UsageReport { rows: usage(&app, scope, read_query(&request)?).await? }))
}

pub async fn usage(app: &App, scope: Scope<'_>, filter: UsageFilter) -> Result<Vec<UsageRow>, HttpError> {
    let by = input::list("by", filter.by.as_deref().unwrap_or("vo,user,site"), Dimension::VARIANTS)?;
    for (field, day) in [("since", filter.since), ("until", filter.until)] {
        if day.is_some_and(|day| !(1000..=9999).contains(&day.year())) {
            return Err(FieldError::new(field, "must be a date such as 2027-01-31").into());
        }
    }
    let Some((vo, site)) = input::confine(filter.vo, scope.vo()).zip(input::confine(filter.site, scope.site())) else {
        return Ok(Vec::new());
    };
    let filter = UsageFilter { vo, site, ..filter };
    Ok(store::accounting::totals(&mut *app.database.get().await?, &filter, &by).await?)
}

/// Read the audit log, newest first
#[utoipa::path(
    tag = "Accounting",
    params(AuditFilter),
    responses((status = 200, description = "The entries", body = AuditLog)),
)]
#[get("/v1/audit")]
async fn get_audit_log(app: Data<App>, caller: Caller, request: HttpRequest) -> Answer<AuditLog> {
    caller.admin()?;
    let AuditFilter { before, limit } = read_query(&request)?;
    let limit = input::page_size(limit)?;
    Ok(Json(AuditLog { entries: store::audit::list(&mut *app.database.get().await?, before, limit).await? }))
}
