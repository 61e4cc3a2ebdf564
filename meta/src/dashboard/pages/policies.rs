//! `/policies`: how the federation's recent jobs would have fared under each selection and aggregation.

use actix_web::HttpResponse;
use actix_web::web::Data;
use gridmoot_policy::aggregation::Aggregation;
use gridmoot_policy::selection::Selection;
use maud::{Markup, html};
use strum::VariantArray;

use crate::app::App;
use crate::auth::Caller;
use crate::comparison::{self, MOST_JOBS, Outcome, Score};
use crate::dashboard::layout::Page;
use crate::dashboard::parts::text::{NONE, amount, count, percent, plural, relative, seconds};
use crate::dashboard::parts::{bar, empty, table};
use crate::dashboard::{Shown, see_other};
use crate::store;

pub async fn show(app: Data<App>, caller: Caller) -> Shown {
    caller.admin()?;
    let (is_running, outcome) = store::comparison::latest(&mut *app.database.get().await?).await?;
    let body = html! {
        .heading {
            div {
                h1 { "Policies" }
                p.muted {
                    "How this federation’s own jobs fare under each selection and aggregation, in the simulator."
                }
            }
            @if !is_running { form method="post" action="/policies" { button.primary { "Compare now" } } }
        }
        @if is_running {
            p.notice.running role="status" { "The simulator is running. This page reloads until it ends." }
        }
        @match outcome {
            Some(Outcome { at, scores: Ok(scores) }) => {
                (results(scores, app.config.policy.selection))
                p.muted {
                    "Compared " (relative(at)) ". The work of sites’ local users is not replayed. For more, use "
                    code { "gridmoot admin export" } " and " code { "gridmoot sim compare" } "."
                }
            }
            Some(Outcome { at, scores: Err(cause) }) => {
                p.notice.failed role="alert" { "Nothing could be compared (" (relative(at)) "): " (cause) "." }
            }
            None => .card {
                (empty("No comparison yet", format!("It replays the newest {} jobs that have ended.", count(MOST_JOBS.into()))))
            }
        }
    };
    Ok(Page::new(Some(&caller), "Policies", body).awaiting(is_running))
}

pub async fn compare(app: Data<App>, caller: Caller) -> Shown<HttpResponse> {
    caller.admin()?;
    comparison::begin(app).await?;
    Ok(see_other("/policies"))
}

fn selection(selection: Selection, in_use: Selection) -> Markup {
    html! { (selection.to_string()) @if selection == in_use { " " span.badge.running { "in use" } } }
}

fn results(mut scores: Vec<Score>, in_use: Selection) -> Markup {
    // A pair that fails jobs must not look better for leaving them out.
    scores
        .sort_by(|one, other| one.failed_jobs.cmp(&other.failed_jobs).then(one.mean_bsld.total_cmp(&other.mean_bsld)));
    let rows = html! {
        @for score in &scores {
            tr {
                td { (selection(score.selection, in_use)) }
                td { (score.aggregation.to_string()) }
                td.number { (amount(score.mean_bsld)) }
                td.number { (seconds(score.mean_wait_s.round())) }
                td.number { (seconds(score.max_wait_s)) }
                td.number { (count(score.failed_jobs)) }
                td.number { (bytesize::ByteSize::b(score.summary_bytes as u64)) }
                td.number { (percent(score.false_match_rate, 1.0)) }
            }
        }
    };
    let headings = [
        "Selection",
        "Aggregation",
        "Slowdown|number",
        "Mean wait|number",
        "Worst wait|number",
        "Failed|number",
        "Summary|number",
        "False matches|number",
    ];
    let jobs = scores.first().map_or(0, |score| score.jobs + score.failed_jobs);
    html! {
        section.card {
            .heading {
                h2 { "Mean slowdown of " (plural(jobs, "job")) }
                span.muted { "Lower is better, and 1 means no waiting" }
            }
            (matrix(&scores, in_use))
        }
        section.card { h2 { "Every pair, best first" } (table("Every pair", &headings, rows)) }
    }
}

/// `scores` come best first, and so do the rows.
fn matrix(scores: &[Score], in_use: Selection) -> Markup {
    let mut selections = Selection::VARIANTS.to_vec();
    selections.sort_by_key(|&selection| scores.iter().position(|score| score.selection == selection));
    let worst = scores.iter().map(|score| score.mean_bsld).fold(1.0, f64::max);
    let cell = |score: &Score| {
        let is_best = (score.failed_jobs, score.mean_bsld) == (scores[0].failed_jobs, scores[0].mean_bsld);
        let class = if is_best { "succeeded" } else { "running" };
        html! { .meter { (bar(worst, [(class, score.mean_bsld)])) span { (amount(score.mean_bsld)) } } }
    };
    let rows = html! {
        @for row in selections {
            tr.even {
                td { (selection(row, in_use)) }
                @for &column in Aggregation::VARIANTS {
                    @let score = scores.iter().find(|score| (score.selection, score.aggregation) == (row, column));
                    td { @if let Some(score) = score { (cell(score)) } @else { (NONE) } }
                }
            }
        }
    };
    let names = Vec::from_iter(Aggregation::VARIANTS.iter().map(Aggregation::to_string));
    table("Mean slowdown", &Vec::from_iter(["Selection"].into_iter().chain(names.iter().map(String::as_str))), rows)
}
