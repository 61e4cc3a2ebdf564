//! `/jobs`: the list, and its filters.

use actix_web::http::StatusCode;
use actix_web::web::Data;
use actix_web::{Either, HttpRequest, HttpResponse, ResponseError};
use gridmoot_api::id::JobId;
use gridmoot_api::job::{JobFilter, JobState};
use gridmoot_platform::http::read_query;
use maud::{Markup, html};
use strum::VariantArray;

use super::PAGE;
use crate::app::App;
use crate::auth::{Caller, Scope};
use crate::dashboard::layout::Page;
use crate::dashboard::parts::jobs::{job_table, state_choices};
use crate::dashboard::parts::text::sentence;
use crate::dashboard::parts::{Query, empty};
use crate::dashboard::{Shown, see_other};
use crate::routes;

pub async fn list(app: Data<App>, caller: Caller, request: HttpRequest) -> Shown<Either<Page, HttpResponse>> {
    let (scope, query) = (caller.scope()?, Query::of(&request));
    if let Ok(id) = query.get("name").trim().parse::<JobId>() {
        return Ok(Either::Right(see_other(&format!("/jobs/{id}"))));
    }
    let (status, found) = match results(&app, scope, &request, &query).await {
        Ok(found) => (StatusCode::OK, found),
        // A slip in a filter leaves the form in place, to be corrected.
        Err(error) if error.status_code() == StatusCode::BAD_REQUEST => {
            (error.status_code(), html! { p.notice.failed role="alert" { (sentence(&error.to_string())) } })
        }
        Err(error) => return Err(error),
    };
    let field = |name: &str, label: &str| {
        html! { label { (label) input name=(name) value=(query.get(name)) autocapitalize="none" spellcheck="false"; } }
    };
    let body = html! {
        .heading { h1 { "Jobs" } (state_choices(&query, JobState::VARIANTS)) }
        section.card {
            form.filters role="search" {
                input type="hidden" name="state" value=(query.get("state"));
                (field("name", "Start of name, or id"))
                (field("user", "User"))
                @if scope.site().is_none() { (field("site", "Site")) }
                @if scope.vo().is_none() { (field("vo", "VO")) }
                .actions { button.primary { "Filter" } @if !query.is_empty() { a.button href="/jobs" { "Clear" } } }
            }
            (found)
        }
    };
    Ok(Either::Left(Page::new(Some(&caller), "Jobs", body).with_status(status).changing(true)))
}

async fn results(app: &App, scope: Scope<'_>, request: &HttpRequest, query: &Query) -> Shown<Markup> {
    let filter: JobFilter = read_query(request)?;
    let is_first = filter.cursor.is_none();
    let page = routes::jobs::page(app, scope, JobFilter { limit: filter.limit.or(Some(PAGE)), ..filter }).await?;
    Ok(html! {
        @if !page.jobs.is_empty() {
            (job_table(&page.jobs))
        } @else if query.is_empty() && is_first {
            (none_yet(scope))
        } @else {
            (empty("No job matches", html! {
                "Names match from their first letter, and case counts. " a href="/jobs" { "Show all jobs" }
            }))
        }
        (query.pager(is_first, page.next_cursor))
    })
}

pub fn none_yet(scope: Scope<'_>) -> Markup {
    match scope.site() {
        Some(site) => empty("No jobs yet", format!("Jobs appear here once they are sent to {site}.")),
        None => empty(
            "No jobs yet",
            html! { "A member of a VO submits one with " code { "gridmoot submit -- hostname" } "." },
        ),
    }
}
