//! `/`: the federation at a glance.

use actix_web::http::StatusCode;
use actix_web::web::Data;
use actix_web::{HttpRequest, ResponseError};
use gridmoot_api::job::{JobFilter, JobState};
use gridmoot_api::site::SiteState;
use gridmoot_plot::Mark;
use maud::html;

use super::{jobs, sites};
use crate::app::App;
use crate::auth::Caller;
use crate::dashboard::layout::Page;
use crate::dashboard::parts::history::{History, over_time, span_choices};
use crate::dashboard::parts::jobs::job_table;
use crate::dashboard::parts::text::{count, percent};
use crate::dashboard::parts::tile;
use crate::dashboard::{Shown, sampler, sign_in};
use crate::routes;
use crate::store::census;

const SITES_SHOWN: usize = 8;
const JOBS_SHOWN: u32 = 8;

pub async fn show(app: Data<App>, caller: Shown<Caller>, request: HttpRequest) -> Shown {
    // The front door is no error, even for a stranger.
    let caller = match caller {
        Err(error) if error.status_code() == StatusCode::UNAUTHORIZED => {
            return Ok(sign_in::in_place_of(&request, None));
        }
        caller => caller?,
    };
    let scope = caller.scope()?;
    let mut sites = routes::sites::visible(&app, scope).await?;
    // Those that need attention must be among the few that are listed.
    sites.sort_by_key(|site| site.state == SiteState::Online);
    let listed = &sites[..sites.len().min(SITES_SHOWN)];
    let history = History::load(&app, &request, &sites, listed).await?;
    let newest =
        routes::jobs::page(&app, scope, JobFilter { limit: Some(JOBS_SHOWN), ..JobFilter::default() }).await?.jobs;
    let counted = async |states: &[JobState]| -> Shown<String> {
        let jobs = census::count(&mut *app.database.get().await?, scope, states).await?;
        Ok(if jobs > census::MOST { format!("{}+", count(census::MOST)) } else { count(jobs) })
    };
    let (running, waiting) = (
        counted(&[JobState::Running]).await?,
        counted(&[JobState::Waiting, JobState::Pending, JobState::Queued]).await?,
    );

    let figures = Vec::from_iter(sites.iter().filter_map(sampler::figures));
    let (cpus, busy) = figures.iter().fold((0.0, 0.0), |(cpus, busy), site| (cpus + site.cpus, busy + site.busy_cpus));
    let online = sites.iter().filter(|site| site.state == SiteState::Online).count();
    let mut load = history.by_site(|site| site.busy_cpus);
    load.push(history.total("capacity", Mark::Guide, |site| site.cpus));

    let body = html! {
        .heading { h1 { "Overview" } (span_choices(&request)) }
        .tiles {
            @let online = html! { (online) small { " of " (sites.len()) } };
            (tile("Sites online", online, html! { a href="/sites" { "See the sites" } }))
            (tile("CPUs busy", percent(busy, cpus), format!("{} of {}", count(busy as u64), count(cpus as u64))))
            (tile("Jobs running", running, html! { a href="/jobs?state=running" { "List running jobs" } }))
            (tile("Jobs waiting", waiting, html! {
                a href="/jobs?state=waiting,pending,queued" { "List waiting jobs" }
            }))
        }
        @if !figures.is_empty() {
            .pair {
                (over_time("Busy CPUs", load))
                (over_time("Jobs queued at sites", history.by_site(|site| site.queued_jobs)))
            }
        }
        section.card {
            .heading {
                h2 { "Sites" }
                @if sites.len() > SITES_SHOWN { a href="/sites" { "All " (sites.len()) " sites" } }
            }
            (sites::site_table(scope, listed, &history))
        }
        section.card {
            .heading { h2 { "Newest jobs" } a href="/jobs" { "All jobs" } }
            @if newest.is_empty() { (jobs::none_yet(scope)) } @else { (job_table(&newest)) }
        }
    };
    Ok(Page::new(Some(&caller), "Overview", body).changing(true))
}
