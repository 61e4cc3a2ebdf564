//! `/workflows` and `/workflows/{id}`

use actix_web::web::Data;
use actix_web::{HttpRequest, HttpResponse};
use gridmoot_api::job::JobState;
use gridmoot_api::workflow::{Workflow, WorkflowFilter, WorkflowHead};
use gridmoot_platform::http::read_query;
use maud::{Markup, html};

use super::PAGE;
use crate::app::App;
use crate::auth::Caller;
use crate::dashboard::layout::Page;
use crate::dashboard::parts::graph::{graph, interest};
use crate::dashboard::parts::jobs::{breakdown, owner, progress, site_link, state_choices};
use crate::dashboard::parts::text::{NONE, count, elapsed, exact, relative, shortened};
use crate::dashboard::parts::{Query, badge, cancel_button, empty, fact, table};
use crate::dashboard::{Shown, see_other};
use crate::routes::workflows::workflow_id;
use crate::{routes, workflows};

/// A larger workflow shows only its totals, as reading its tasks would take too long for a page.
const MOST_TASKS: u32 = 2_000;
const TASKS_LISTED: usize = 200;

fn label(head: &WorkflowHead) -> String {
    let name = head.name.as_deref().filter(|name| !name.trim().is_empty());
    name.map_or_else(|| head.id.to_string(), |name| shortened(name, 80))
}

pub async fn list(app: Data<App>, caller: Caller, request: HttpRequest) -> Shown {
    use JobState::*;
    let (filter, query) = (read_query::<WorkflowFilter>(&request)?, Query::of(&request));
    let is_first = filter.cursor.is_none();
    let page = routes::workflows::page(&app, &caller, WorkflowFilter { limit: Some(PAGE), ..filter }).await?;
    let rows = html! {
        @for head in &page.workflows {
            tr {
                td.name { a href={ "/workflows/" (head.id) } { (label(head)) } }
                td { (badge(head.state)) }
                td.wide title=(head.counts) { .meter {
                    (progress(&head.counts))
                    span {
                        (count(head.counts.ended().into())) span.muted { " / " (count(head.counts.total().into())) }
                    }
                } }
                td.wide { (owner(&head.user, &head.vo)) }
                td.number.wide { (elapsed(head.submitted_at, head.ended_at)) }
                td.number.muted { (relative(head.submitted_at)) }
            }
        }
    };
    let headings = ["Workflow", "State", "Tasks ended|wide", "Owner|wide", "Took|number wide", "Submitted|number"];
    let body = html! {
        .heading { h1 { "Workflows" } (state_choices(&query, &[Pending, Running, Succeeded, Failed, Cancelled])) }
        section.card {
            @if !page.workflows.is_empty() {
                (table("Workflows", &headings, rows))
            } @else if query.is_empty() && is_first {
                (empty("No workflows yet", html! {
                    "A member of a VO submits one with " code { "gridmoot workflow submit FILE" } "."
                }))
            } @else {
                (empty("No workflow matches", html! { a href="/workflows" { "Show all workflows" } }))
            }
            (query.pager(is_first, page.next_cursor))
        }
    };
    Ok(Page::new(Some(&caller), "Workflows", body).changing(true))
}

pub async fn show(app: Data<App>, caller: Caller, request: HttpRequest) -> Shown {
    let head = workflows::find(&app, caller.owner_scope()?, workflow_id(&request)?).await?;
    let whole =
        if head.counts.total() <= MOST_TASKS { Some(workflows::status(&app, head.clone()).await?) } else { None };
    let head = whole.as_ref().map_or(&head, |whole| &whole.head);
    let is_open = !head.state.is_final();
    let body = html! {
        .heading {
            div { h1 { (label(head)) " " (badge(head.state)) } p.muted { "Workflow " code.id { (head.id) } } }
            @if is_open && !head.cancel_requested && caller.owns(&head.vo, &head.user).is_ok() {
                (cancel_button(&format!("/workflows/{}/cancel", head.id), "workflow"))
            }
        }
        @if is_open && head.cancel_requested { p.notice.cancelled { "It is being cancelled." } }
        section.card {
            (breakdown(&head.counts))
            dl.facts {
                (fact("Owner", owner(&head.user, &head.vo)))
                (fact("Policy", head.policy.to_string()))
                (fact("Submitted", exact(head.submitted_at)))
                (fact(if is_open { "So far" } else { "Took" }, elapsed(head.submitted_at, head.ended_at)))
                @if let Some(finish) = whole.as_ref().and_then(|whole| whole.expected_finish) {
                    (fact("Expected end", relative(finish)))
                }
            }
        }
        @if let Some(workflow) = &whole {
            section.card {
                .heading { h2 { "Graph" } span.muted { "The heavy line is the critical path" } }
                (graph(workflow))
            }
            section.card { h2 { "Tasks" } (tasks(workflow)) }
        } @else {
            .card {
                (empty("It is too large to draw", html! {
                    code { "gridmoot workflow status " (head.id) } " reports on its tasks."
                }))
            }
        }
    };
    Ok(Page::new(Some(&caller), label(head), body).changing(is_open))
}

pub async fn cancel(app: Data<App>, caller: Caller, request: HttpRequest) -> Shown<HttpResponse> {
    let head = workflows::cancel(&app, &caller, workflow_id(&request)?).await?;
    Ok(see_other(&format!("/workflows/{}", head.id)))
}

fn tasks(workflow: &Workflow) -> Markup {
    let mut tasks = Vec::from_iter(&workflow.tasks);
    tasks.sort_by_key(|(_, task)| (interest(task), task.started_at.is_none(), task.started_at));
    let rows = html! {
        @for (name, task) in tasks.iter().take(TASKS_LISTED) {
            tr {
                td.name { a href={ "/jobs/" (task.id) } { (name) } }
                td { (badge(task.state)) }
                td.wide { (site_link(task.site.as_ref())) }
                td.number { @if let Some(start) = task.started_at { (elapsed(start, task.ended_at)) } @else { (NONE) } }
                td.prose.muted.wide {
                    @if let Some(elements) = task.elements {
                        (elements)
                    } @else if let Some(message) = &task.message { (message) }
                }
            }
        }
    };
    html! {
        (table("Tasks", &["Task", "State", "Site|wide", "Ran|number", "Outcome|wide"], rows))
        @if tasks.len() > TASKS_LISTED {
            p.muted {
                "These are " (TASKS_LISTED) " of " (count(tasks.len() as u64))
                " tasks, failed and unfinished ones first."
            }
        }
    }
}
