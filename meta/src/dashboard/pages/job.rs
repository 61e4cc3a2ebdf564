//! `/jobs/{id}`: one job, why it is where it is, and what it has made.

use actix_web::web::Data;
use actix_web::{HttpRequest, HttpResponse};
use gridmoot_api::array::ElementFilter;
use gridmoot_api::explain::Explanation;
use gridmoot_api::files::OutputFile;
use gridmoot_api::job::{Job, JobState, LogStream};
use gridmoot_api::{Time, Timestamp};
use gridmoot_platform::http::read_query;
use maud::{Markup, html};
use serde::Deserialize;
use strum::VariantArray;
use url::Url;

use super::PAGE;
use crate::app::App;
use crate::auth::Caller;
use crate::dashboard::layout::Page;
use crate::dashboard::parts::jobs::{breakdown, job_table, label, owner, site_link, state_choices};
use crate::dashboard::parts::text::{NONE, count, mebibytes, relative, seconds, sentence, shortened};
use crate::dashboard::parts::timeline::timeline;
use crate::dashboard::parts::{Query, badge, cancel_button, empty, fact, table};
use crate::dashboard::{Shown, see_other};
use crate::jobs;
use crate::routes::{self, input};

const MOST_FILES: usize = 200;

#[derive(Deserialize)]
struct Asked {
    log: Option<LogStream>,
    /// The last two choose among an array's elements.
    state: Option<String>,
    cursor: Option<String>,
}

pub async fn show(app: Data<App>, caller: Caller, request: HttpRequest) -> Shown {
    let job = jobs::find(&app, caller.scope()?, input::job_id(&request)?).await?;
    let (asked, query) = (read_query::<Asked>(&request)?, Query::of(&request));
    let is_insider = caller.owner_scope().is_ok();
    let (attempts, explanation, files) = match is_insider {
        true => (
            routes::explain::attempts(&app, &caller, job.id).await?,
            Some(routes::explain::explanation(&app, &caller, job.id).await?),
            routes::files::outputs(&app, &caller, &request).await?.files,
        ),
        false => Default::default(),
    };
    let is_open = !job.state.is_final();
    let body = html! {
        .heading {
            div { h1 { (label(&job)) " " (badge(job.state)) } p.muted { "Job " code.id { (job.id) } } }
            @if is_open && !job.cancel_requested && caller.owns(&job.vo, &job.user).is_ok() {
                (cancel_button(&format!("/jobs/{}/cancel", job.id), "job"))
            }
        }
        @if is_open && job.cancel_requested { p.notice.cancelled { "It is being cancelled." } }
        @if let Some(explanation) = explanation.as_ref().filter(|_| is_open) {
            (standing(&job, explanation))
        } @else if let Some(message) = &job.message {
            p class={ "notice " (job.state) } { (sentence(message)) }
        }
        .pair {
            section.card { h2 { "Timeline" } (timeline(&job, &attempts)) }
            section.card { h2 { "Details" } (details(&job)) }
        }
        @if let Some(explanation) = explanation.filter(|it| !it.sites.is_empty() && job.started_at.is_none()) {
            section.card { h2 { "Its prospects at each site" } (prospects(&explanation)) }
        }
        @if is_insider {
            @if job.elements.is_some() { (elements(&app, &caller, &job, &asked, &query).await?) }
            (logs(&job, asked.log.unwrap_or(LogStream::Stdout), &query))
        }
        @if !files.is_empty() { section.card { h2 { "Output files" } (outputs(&job, &files)) } }
    };
    Ok(Page::new(Some(&caller), label(&job), body).changing(is_open))
}

pub async fn cancel(app: Data<App>, caller: Caller, request: HttpRequest) -> Shown<HttpResponse> {
    let job = jobs::cancel(&app, &caller, input::job_id(&request)?).await?;
    Ok(see_other(&format!("/jobs/{}", job.id)))
}

fn moment(at: Option<Time>) -> Markup {
    at.and_then(Timestamp::from_timestamp_secs).map_or(html! { (NONE) }, relative)
}

fn standing(job: &Job, explanation: &Explanation) -> Markup {
    let is_waiting = job.started_at.is_none();
    html! {
        p class={ "notice " (job.state) } {
            (sentence(&explanation.message))
            @if is_waiting && explanation.expected_start.is_some() {
                " Expected start: " (moment(explanation.expected_start)) "."
            }
            @if explanation.expected_finish.is_some() { " Expected end: " (moment(explanation.expected_finish)) "." }
            @if let Some(bound) = explanation.wait_bound_s.filter(|_| is_waiting) {
                " 95% of jobs like it wait at most " (seconds(bound as f64)) "."
            }
        }
    }
}

fn prospects(explanation: &Explanation) -> Markup {
    let rows = html! {
        @for site in &explanation.sites {
            tr {
                td { (site_link(Some(&site.site))) }
                td.prose { (site.message) }
                td.number { (moment(site.expected_start)) }
                td.number.wide { (site.expected_run_s.map_or(NONE.into(), |run_s| seconds(run_s as f64))) }
            }
        }
    };
    table("Prospects", &["Site", "Verdict", "Start|number", "Run time|number wide"], rows)
}

fn details(job: &Job) -> Markup {
    let (spec, size) = (&job.spec, job.spec.resources);
    let commands = [&spec.command].into_iter().chain(spec.steps.iter().map(|step| &step.command));
    html! {
        @for command in commands.filter(|command| !command.is_empty()) {
            pre.command { (shortened(&shlex::try_join(command.iter().map(String::as_str)).unwrap_or_default(), 600)) }
        }
        dl.facts {
            (fact("Owner", owner(&job.user, &job.vo)))
            (fact("Site", site_link(job.site.as_ref())))
            (fact("CPUs", html! { (size.cpus) @if size.nodes > 1 { " on each of " (size.nodes) " nodes" } }))
            (fact("Walltime", seconds(size.walltime_s.into())))
            @if size.memory_mb > 0 { (fact("Memory", mebibytes(size.memory_mb))) }
            @if size.gpus > 0 { (fact("GPUs", size.gpus)) }
            @if let Some(image) = &spec.image { (fact("Image", image)) }
            @if let Some(usage) = job.usage {
                (fact("CPU time used", seconds(usage.cpu_s)))
                (fact("Peak memory", mebibytes(usage.max_memory_mb)))
            }
        }
        details {
            summary { "The job as JSON" }
            pre.command { (serde_json::to_string_pretty(spec).unwrap_or_default()) }
        }
    }
}

fn logs(job: &Job, stream: LogStream, query: &Query) -> Markup {
    html! {
        section.card {
            .heading {
                h2 { "Log" }
                .actions {
                    (query.choices("log", [("", "stdout"), ("stderr", "stderr")]))
                    a.button href={ "/download/v1/jobs/" (job.id) "/logs/" (stream) }
                        download={ (job.id) "." (stream) } {
                        "Download"
                    }
                }
            }
            iframe src={ "/jobs/" (job.id) "/logs/" (stream) } title={ "The job’s " (stream) } {}
        }
    }
}

async fn elements(app: &App, caller: &Caller, array: &Job, asked: &Asked, query: &Query) -> Shown<Markup> {
    let is_first = asked.cursor.is_none();
    let filter = ElementFilter { state: asked.state.clone(), cursor: asked.cursor.clone(), limit: Some(PAGE) };
    let page = routes::arrays::elements(app, caller, array.id, filter).await?;
    let released = Vec::from_iter(JobState::VARIANTS.iter().copied().filter(|&state| state != JobState::Waiting));
    Ok(html! {
        section.card {
            .heading { h2 { "Elements" } (state_choices(query, &released)) }
            (breakdown(&array.elements.unwrap_or_default()))
            @if page.jobs.is_empty() {
                (empty("No element matches", "An element is listed once it has been released to the pool."))
            } @else {
                (job_table(&page.jobs))
            }
            (query.pager(is_first, page.next_cursor))
        }
    })
}

fn outputs(job: &Job, files: &[OutputFile]) -> Markup {
    let base = Url::parse(&format!("x:/download/v1/jobs/{}/outputs", job.id)).expect("an id is safe in a URL");
    let link = |file: &OutputFile| {
        let mut url = base.clone();
        url.path_segments_mut().expect("it has a path").extend(file.path.split('/'));
        url.path().to_owned()
    };
    let rows = html! {
        @for file in files.iter().take(MOST_FILES) {
            tr {
                td.prose {
                    @if let Some(url) = &file.url { (file.path) span.muted { " was sent to " (url) } }
                    @else { a href=(link(file)) download { (file.path) } }
                }
                td.number { (bytesize::ByteSize::b(file.blob.size)) }
            }
        }
    };
    html! {
        (table("Output files", &["File", "Size|number"], rows))
        @if files.len() > MOST_FILES {
            p.muted { code { "gridmoot get " (job.id) } " fetches all " (count(files.len() as u64)) " files." }
        }
    }
}
