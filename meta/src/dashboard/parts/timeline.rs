//! What has happened to a job, in order.

use chrono::Utc;
use gridmoot_api::Timestamp;
use gridmoot_api::job::{Attempt, Job};
use maud::{Markup, html};

use super::bar;
use super::text::{elapsed, exact, seconds, sentence};

/// Of a job that was offered more often, the earlier attempts are left out.
const MOST_ATTEMPTS: usize = 20;

/// With no attempts, it goes by the job's own times.
pub fn timeline(job: &Job, attempts: &[Attempt]) -> Markup {
    let end = job.ended_at.unwrap_or_else(Utc::now);
    let start = job.started_at.unwrap_or(end);
    let (waited, ran) = ((start - job.submitted_at).as_seconds_f64().max(0.0), (end - start).as_seconds_f64().max(0.0));
    let (earlier, shown) = attempts.split_at(attempts.len().saturating_sub(MOST_ATTEMPTS));
    html! {
        (bar(waited + ran, [("queued", waited), (job.state.into(), ran)]))
        p.muted { "Waited " (seconds(waited)) @if job.started_at.is_some() { ", ran " (seconds(ran)) } }
        ol.timeline {
            (event("pending", job.submitted_at, html! { "Submitted by " (job.user) }))
            @if !earlier.is_empty() { li.waiting { (earlier.len()) " earlier attempts are left out" } }
            @for attempt in shown { (offer(job, attempt)) }
            @if let Some(at) = job.started_at.filter(|_| attempts.is_empty()) {
                (event("running", at, html! { "Started" }))
            }
            @if let Some(at) = job.ended_at {
                (event(job.state.into(), at, html! { (sentence(job.message.as_deref().unwrap_or(job.state.into()))) }))
            }
        }
    }
}

fn offer(job: &Job, attempt: &Attempt) -> Markup {
    let is_the_end = job.ended_at.is_some() && attempt.number == job.attempts && attempt.outcome == job.message;
    html! {
        (event("queued", attempt.offered_at, html! {
            "Offered to " strong { (attempt.site) } ", " (attempt.placement)
        }))
        @if let Some(at) = attempt.started_at {
            (event("running", at, html! {
                "Started " (elapsed(attempt.offered_at, Some(at))) " later"
                @if let Some(run_s) = attempt.predicted_run_s { ", predicted to run for " (seconds(run_s as f64)) }
            }))
        }
        @if let Some((at, outcome)) = attempt.closed_at.zip(attempt.outcome.as_ref()).filter(|_| !is_the_end) {
            (event("cancelled", at, html! { "Attempt " (attempt.number) " closed: " (outcome) }))
        }
    }
}

fn event(class: &str, at: Timestamp, what: Markup) -> Markup {
    html! { li class=(class) { span { (what) } (exact(at)) } }
}
