//! Who ran whose jobs: a table from home site to running site, shaded by share.

use std::cmp::Reverse;

use maud::{Markup, html};

use crate::study::{SiteRow, Unit};

/// The largest sites get a row and a column each.
const MOST_SITES: usize = 12;

pub fn flows(sites: &[SiteRow]) -> Markup {
    let mut shown: Vec<_> = sites.iter().collect();
    let has_others = shown.len() > MOST_SITES;
    if has_others {
        shown.sort_by_key(|site| Reverse(site.cpus));
        shown.truncate(MOST_SITES);
    }
    html! {
        table {
            thead { tr {
                th.name { "Home" } th { "CPUs" } th { "Busy" } th { "Grid jobs" } th { "Slowdown" }
                @for host in &shown { th { "at " (host.name) } }
                @if has_others { th { "at " (sites.len() - MOST_SITES) " others" } }
            } }
            @for home in &shown {
                @let counts = shown.iter().map(|host| home.ran_at.get(&host.name).copied().unwrap_or(0));
                @let others = has_others.then(|| home.metrics.jobs - counts.clone().sum::<usize>());
                tr {
                    th.name { (home.name) }
                    td { (home.cpus) }
                    td { (Unit::Share.show(home.utilization)) }
                    td { (home.metrics.jobs) }
                    td { (Unit::Ratio.show(home.metrics.mean_bsld)) }
                    @for count in counts.chain(others) { (cell(count as f64 / home.metrics.jobs.max(1) as f64)) }
                }
            }
        }
    }
}

fn cell(share: f64) -> Markup {
    html! { td style=(format!("background:rgba(37,99,201,{:.2})", share * 0.6)) { (Unit::Share.show(share)) } }
}
