//! `/sites` and `/sites/{name}`

use std::slice;

use actix_web::HttpRequest;
use actix_web::web::Data;
use gridmoot_api::name::SiteName;
use gridmoot_api::site::{Site, SiteState};
use gridmoot_api::summary::{Detail, Summary};
use gridmoot_platform::http::{HttpError, read_query};
use gridmoot_plot::Mark;
use maud::{Markup, html};
use serde::Deserialize;

use super::PAGE;
use crate::app::App;
use crate::auth::{Caller, Scope};
use crate::dashboard::layout::Page;
use crate::dashboard::parts::history::{History, over_time, span_choices};
use crate::dashboard::parts::text::{NONE, amount, count, percent, plural, relative};
use crate::dashboard::parts::{Query, badge, bar, empty, fact, nodes, table, tile};
use crate::dashboard::{Shown, sampler};
use crate::engine::calls::Rejection;
use crate::routes::{self, input};

#[derive(Deserialize)]
struct Asked {
    cursor: Option<SiteName>,
}

pub async fn list(app: Data<App>, caller: Caller, request: HttpRequest) -> Shown {
    let scope = caller.scope()?;
    let sites = routes::sites::visible(&app, scope).await?;
    let after = read_query::<Asked>(&request)?.cursor;
    let rest = Vec::from_iter(sites.iter().filter(|site| Some(&site.name) > after.as_ref()).cloned());
    let listed = &rest[..rest.len().min(PAGE as usize)];
    let next = listed.last().filter(|_| listed.len() < rest.len()).map(|last| &last.name);
    let history = History::load(&app, &request, &sites, listed).await?;
    let body = html! {
        .heading { h1 { "Sites" } (span_choices(&request)) }
        section.card {
            (site_table(scope, listed, &history))
            (Query::of(&request).pager(after.is_none(), next))
        }
        @if sites.iter().any(|site| site.summary.is_some()) {
            .pair {
                (over_time("Busy CPUs", history.by_site(|site| site.busy_cpus)))
                (over_time("Openings: CPUs on which a job could start", history.by_site(|site| site.open_cpus)))
            }
        }
    };
    Ok(Page::new(Some(&caller), "Sites", body).changing(true))
}

pub fn site_table(scope: Scope<'_>, sites: &[Site], history: &History) -> Markup {
    if sites.is_empty() {
        return match scope.vo() {
            Some(vo) => empty(
                "No site accepts your VO yet",
                html! { "A site’s operator opens it with " code { "--vo " (vo) } "." },
            ),
            None => empty("No sites yet", html! { "Register one with " code { "gridmoot admin site add NAME" } "." }),
        };
    }
    let row = |site: &Site| {
        html! {
            td { a href={ "/sites/" (site.name) } { (site.name) } }
            td { (badge(site.state)) }
            @if let Some(now) = sampler::figures(site) {
                td { .meter {
                    (bar(now.cpus, [("running", now.busy_cpus)]))
                    span { (count(now.busy_cpus as u64)) span.muted { " / " (count(now.cpus as u64)) } }
                } }
                td.number.wide { (count(now.open_cpus as u64)) }
                td.number.wide { (count(now.queued_jobs as u64)) }
                td.wide { .meter { (history.health(&site.name)) span { (history.uptime(&site.name)) " up" } } }
            } @else {
                td.muted.prose colspan="4" { "It has not reported yet" }
            }
        }
    };
    let headings = ["Site", "State", "Busy CPUs", "Open CPUs|number wide", "Queued jobs|number wide", "Health|wide"];
    table("Sites", &headings, html! { @for site in sites { tr { (row(site)) } } })
}

pub async fn show(app: Data<App>, caller: Caller, request: HttpRequest) -> Shown {
    let name: SiteName = input::segment(&request, "name", "site named")?;
    let site = routes::sites::visible(&app, caller.scope()?).await?.into_iter().find(|site| site.name == name);
    let site = site.ok_or_else(|| HttpError::from(Rejection::NoSuchSite(name)))?;
    let history = History::load(&app, &request, slice::from_ref(&site), &[]).await?;
    let remark = match site.state {
        SiteState::Offline => Some("It has stopped calling. The figures below are the last that it sent."),
        SiteState::Draining => Some("It finishes the jobs that it has, and takes no more."),
        SiteState::Avoided => Some("It has been failing jobs, and gets only a probe now and then."),
        SiteState::New | SiteState::Online => None,
    };
    let body = html! {
        .heading { h1 { (site.name) " " (badge(site.state)) } (span_choices(&request)) }
        @if let Some(remark) = remark { p class={ "notice " (site.state) } { (remark) } }
        @if let Some(summary) = &site.summary {
            (report(&site, summary, &history))
        } @else {
            .card { (empty("It has not reported yet", html! {
                "Start its broker with " code {
                    "gridmoot site --name " (site.name)
                } " and the token that registering it printed."
            })) }
        }
    };
    Ok(Page::new(Some(&caller), &site.name, body).changing(true))
}

fn report(site: &Site, summary: &Summary, history: &History) -> Markup {
    let (load, record) = (summary.load, summary.record);
    let cpus = vec![
        history.total("busy", Mark::Area, |site| site.busy_cpus),
        history.total("open", Mark::Area, |site| site.open_cpus),
        history.total("capacity", Mark::Guide, |site| site.cpus),
    ];
    html! {
        .tiles {
            (tile("CPUs busy", percent(load.busy_cpus as f64, load.cpus as f64),
                format!("{} of {}", count(load.busy_cpus), count(load.cpus))))
            (tile("Jobs running", count(load.running_jobs), html! {
                a href={ "/jobs?site=" (site.name) } { "List its grid jobs" }
            }))
            (tile("Jobs queued", count(load.queued_jobs), format!("for {}", plural(load.queued_cpus, "CPU"))))
            (tile("Recent slowdown", format!("{}×", amount(record.slowdown.into())),
                format!("{} of attempts lost", percent(record.failure_rate.into(), 1.0))))
        }
        .pair {
            (over_time("Load and openings, in CPUs", cpus))
            (over_time("Jobs queued", history.by_site(|site| site.queued_jobs)))
        }
        .pair {
            section.card {
                h2 { "Health" }
                (history.health(&site.name))
                dl.facts {
                    (fact("Up", history.uptime(&site.name)))
                    (fact("Last call", site.last_seen_at.map_or(html! { (NONE) }, relative)))
                    (fact("Accepts", Vec::from_iter(summary.vos.iter().map(|vo| vo.as_str())).join(", ")))
                    @for quota in &summary.allowances {
                        @let held = format!("{} of {} CPUs", quota.held_cpus, quota.max_cpus);
                        (fact(&format!("Quota of {}", quota.vo), held))
                    }
                }
            }
            @if let Detail::Openings(clusters) = &summary.detail {
                section.card { h2 { "Openings" } (nodes::openings(clusters)) }
            }
        }
        section.card { h2 { "Nodes" } (nodes::nodes(&summary.detail)) }
    }
}
