//! `/usage`: what was consumed, by whom and where, and each VO's part against its share.

use std::collections::BTreeMap;

use actix_web::HttpRequest;
use actix_web::web::Data;
use chrono::{Days, NaiveDate, NaiveTime, Utc};
use gridmoot_api::accounting::{UsageFilter, UsageRow};
use gridmoot_api::admin::Vo;
use gridmoot_api::problem::FieldError;
use gridmoot_platform::http::read_query;
use gridmoot_plot::{Axis, Mark, Plot, Series, Unit};
use maud::{Markup, html};
use serde::Deserialize;

use crate::app::App;
use crate::auth::{Caller, Scope};
use crate::dashboard::Shown;
use crate::dashboard::layout::Page;
use crate::dashboard::parts::jobs::{owner, site_link};
use crate::dashboard::parts::text::{amount, count, percent, plural};
use crate::dashboard::parts::{Query, bar, empty, table, tile};
use crate::{routes, store};

const HOUR_S: f64 = 3_600.0;
const MOST_DAYS: u64 = 366;
const MOST_ROWS: usize = 20;

#[derive(Deserialize)]
struct Asked {
    days: Option<u64>,
}

pub async fn show(app: Data<App>, caller: Caller, request: HttpRequest) -> Shown {
    let (scope, days) = (caller.scope()?, read_query::<Asked>(&request)?.days.unwrap_or(7));
    if !(1..=MOST_DAYS).contains(&days) {
        return Err(FieldError::new("days", format!("must be from 1 to {MOST_DAYS}")).into());
    }
    let since = Utc::now().date_naive() - Days::new(days - 1);
    let totals = async |scope, by: &str| {
        let filter = UsageFilter { by: Some(by.into()), since: Some(since), ..UsageFilter::default() };
        routes::accounting::usage(&app, scope, filter).await
    };
    let (daily, users, sites) =
        tokio::try_join!(totals(scope, "day,vo"), totals(scope, "user"), totals(scope, "site"))?;
    let shares = match scope {
        Scope::Site(_) => None,
        // A member is shown their own VO's part of the whole, and nothing of any other VO.
        Scope::Vo(_) | Scope::Everything => {
            let vos = store::vos::list(&mut *app.database.get().await?).await?;
            Some(shares(scope, &vos, &totals(Scope::Everything, "vo").await?))
        }
    };
    let sum = |figure: fn(&UsageRow) -> f64| sites.iter().map(figure).fold(0.0, |sum, part| sum + part);
    let (core_s, runs) = (sum(|row| row.core_s), sum(|row| row.runs as f64));
    let periods = [("1", "Today"), ("", "7 days"), ("30", "30 days"), ("90", "90 days")];
    let body = html! {
        .heading { h1 { "Usage" } (Query::of(&request).choices("days", periods)) }
        .tiles {
            (tile("CPU hours", amount(core_s / HOUR_S), "held by jobs"))
            (tile("CPU efficiency", percent(sum(|row| row.cpu_s), core_s), "of the hours held"))
            (tile("GPU hours", amount(sum(|row| row.gpu_s) / HOUR_S), "held by jobs"))
            (tile("Runs", count(runs as u64), format!("{} failed", percent(sum(|row| row.failed_runs as f64), runs))))
        }
        .pair {
            @if let Some(shares) = shares { section.card { h2 { "Use against share" } (shares) } }
            .card {
                @if daily.is_empty() {
                    (empty("Nothing was used in this period", "A run counts on the day that it ends."))
                } @else { (by_day(&daily, since, days)) }
            }
        }
        @if !daily.is_empty() {
            .pair {
                (ranking("User", users, |row| html! {
                    @if let Some((user, vo)) = row.user.as_ref().zip(row.vo.as_ref()) { (owner(user, vo)) }
                }))
                (ranking("Site", sites, |row| site_link(row.site.as_ref())))
            }
        }
    };
    Ok(Page::new(Some(&caller), "Usage", body))
}

fn shares(scope: Scope<'_>, vos: &[Vo], used: &[UsageRow]) -> Markup {
    if vos.is_empty() {
        return empty("No VOs yet", html! { "Register one with " code { "gridmoot admin vo add NAME" } "." });
    }
    let all_weights: f64 = vos.iter().map(|vo| f64::from(vo.share.weight)).sum();
    let all_used: f64 = used.iter().map(|row| row.core_s).sum();
    let rows = html! {
        @for Vo { name, share, .. } in vos.iter().filter(|vo| scope.vo().is_none_or(|own| vo.name == *own)) {
            @let core_s = used.iter().find(|row| row.vo.as_ref() == Some(name)).map_or(0.0, |row| row.core_s);
            tr {
                td {
                    div { (name) }
                    span.muted {
                        "weight " (share.weight)
                        @if let Some(most) = share.max_cpus { ", at most " (plural(most, "CPU")) }
                        @if let Some(most) = share.max_jobs { ", at most " (plural(most, "job")) }
                    }
                }
                td {
                    .meter { (bar(all_used, [("running", core_s)])) span { (percent(core_s, all_used)) " used" } }
                    .meter.muted {
                        (bar(all_weights, [("waiting", share.weight.into())]))
                        span { (percent(share.weight.into(), all_weights)) " share" }
                    }
                }
            }
        }
    };
    html! {
        (table("Shares", &["VO", "Part of the federation"], rows))
        p.muted { "A share counts only while VOs compete. Any VO may use CPUs that no other wants." }
    }
}

fn by_day(daily: &[UsageRow], since: NaiveDate, days: u64) -> Markup {
    let mut hours: BTreeMap<_, BTreeMap<_, f64>> = BTreeMap::new();
    for (vo, row) in daily.iter().filter_map(|row| Some((row.vo.as_ref()?, row))) {
        hours.entry(vo).or_default().insert(row.day, row.core_s / HOUR_S);
    }
    let area = |(vo, hours): (_, BTreeMap<_, f64>)| {
        let level = |day: NaiveDate| {
            let start = day.and_time(NaiveTime::MIN).and_utc().timestamp() as f64;
            [start, start + 24.0 * HOUR_S].map(|at| (at, hours.get(&Some(day)).copied().unwrap_or(0.0)))
        };
        Series::new(vo, Mark::Area, since.iter_days().take(days as usize).flat_map(level))
    };
    let (x, y) = (Axis::linear("", Unit::Clock), Axis::linear("", Unit::Amount));
    html! { (Plot { title: "CPU hours a day", x, y, series: hours.into_iter().map(area).collect() }) }
}

fn ranking(kind: &str, mut totals: Vec<UsageRow>, name: impl Fn(&UsageRow) -> Markup) -> Markup {
    totals.sort_by(|one, other| other.core_s.total_cmp(&one.core_s));
    let rows = html! {
        @for row in totals.iter().take(MOST_ROWS) {
            tr {
                td { (name(row)) }
                td {
                    .meter { (bar(totals[0].core_s, [("running", row.core_s)])) span { (amount(row.core_s / HOUR_S)) } }
                }
                td.number.wide { (count(row.runs)) }
            }
        }
    };
    let title = format!("By {}", kind.to_lowercase());
    html! {
        section.card {
            h2 { (title) }
            (table(&title, &[kind, "CPU hours", "Runs|number wide"], rows))
            @if totals.len() > MOST_ROWS {
                p.muted { code { "gridmoot usage" } " lists all " (count(totals.len() as u64)) "." }
            }
        }
    }
}
