//! Jobs in lists, and the states of many at a glance.

use gridmoot_api::job::{Job, JobState};
use gridmoot_api::name::{SiteName, UserName, VoName};
use gridmoot_api::tally::Tally;
use maud::{Markup, html};
use strum::VariantArray;

use super::text::{NONE, count, elapsed, relative, shortened};
use super::{Query, badge, bar, table};

/// Its name, or else the start of its command.
pub fn label(job: &Job) -> String {
    let command = job.spec.first_command();
    let name = job.spec.name.as_deref().filter(|name| !name.trim().is_empty());
    shortened(&name.map_or_else(|| command[..command.len().min(40)].join(" "), str::to_owned), 80)
}

pub fn owner(user: &UserName, vo: &VoName) -> Markup {
    html! { span title=(user) { (shortened(user.as_str(), 24)) } span.muted { " of " (vo) } }
}

pub fn site_link(site: Option<&SiteName>) -> Markup {
    html! { @if let Some(site) = site { a.plain href={ "/sites/" (site) } { (site) } } @else { (NONE) } }
}

pub fn state_choices(query: &Query, states: &[JobState]) -> Markup {
    let states = states.iter().map(<&str>::from).map(|state| (state, state));
    query.choices("state", [("", "all")].into_iter().chain(states))
}

/// Ended ones come first, so that the bar fills from the left as work is done.
pub fn progress(tally: &Tally) -> Markup {
    use JobState::*;
    let states = [Succeeded, Failed, Cancelled, Running, Queued, Pending];
    bar(tally.total().into(), states.map(|state| (state.into(), tally[state].into())))
}

/// The bar, and its figures.
pub fn breakdown(tally: &Tally) -> Markup {
    html! {
        (progress(tally))
        p.badges {
            @for &state in JobState::VARIANTS.iter().filter(|&&state| tally[state] > 0) {
                span class={ "badge " (state) } { (count(tally[state].into())) " " (state) }
            }
        }
    }
}

pub fn job_table(jobs: &[Job]) -> Markup {
    let headings = [
        "Job",
        "State",
        "Owner|wide",
        "Site|wide",
        "CPUs|number wide",
        "Waited|number wide",
        "Ran|number wide",
        "Submitted|number",
    ];
    table("Jobs", &headings, html! { @for job in jobs { (row(job)) } })
}

fn row(job: &Job) -> Markup {
    html! {
        tr {
            td.name {
                a href={ "/jobs/" (job.id) } { (label(job)) }
                @if let Some(elements) = &job.elements {
                    " " span.muted { (count(elements.ended().into())) " of " (count(elements.total().into())) " ended" }
                } @else if let Some(index) = job.spec.array_index() {
                    " " span.muted { "[" (index) "]" }
                }
            }
            td title=[&job.message] { (badge(job.state)) }
            td.wide { (owner(&job.user, &job.vo)) }
            td.wide { (site_link(job.site.as_ref())) }
            td.number.wide { (job.spec.resources.total_cpus()) }
            td.number.wide { (elapsed(job.submitted_at, job.started_at.or(job.ended_at))) }
            td.number.wide { @if let Some(start) = job.started_at { (elapsed(start, job.ended_at)) } @else { (NONE) } }
            td.number.muted { (relative(job.submitted_at)) }
        }
    }
}
