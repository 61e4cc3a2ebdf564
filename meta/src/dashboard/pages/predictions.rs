//! `/predictions`: predicted run times and waits against what happened.

use actix_web::web::Data;
use gridmoot_api::job::JobFilter;
use gridmoot_plot::{Axis, Mark, Plot, Series, Unit};
use maud::{Markup, html};

use crate::app::App;
use crate::auth::Caller;
use crate::dashboard::Shown;
use crate::dashboard::layout::Page;
use crate::dashboard::parts::text::{NONE, percent, plural, seconds};
use crate::dashboard::parts::{empty, tile};
use crate::routes;
use crate::store::forecasts::{self, Outcome};

const JOBS: u32 = 500;

pub async fn show(app: Data<App>, caller: Caller) -> Shown {
    let scope = caller.owner_scope()?;
    let succeeded = JobFilter { state: Some("succeeded".into()), limit: Some(JOBS), ..JobFilter::default() };
    let jobs = routes::jobs::page(&app, scope, succeeded).await?.jobs;
    let mut db = app.database.get().await?;
    let (runs, walltimes): (Vec<_>, Vec<_>) = forecasts::runs(&mut db, &jobs).await?.into_iter().unzip();
    let waits = forecasts::waits(&mut db, scope.vo(), JOBS).await?;
    let asked = Vec::from_iter(
        runs.iter().zip(walltimes).map(|(&run, walltime_s)| Outcome { predicted: walltime_s.into(), ..run }),
    );
    let sampled = format!("the median of {}", plural(waits.len() as u64, "job"));
    let body = html! {
        .heading {
            div { h1 { "Predictions" } p.muted { "What Gridmoot expected of recent jobs, against what they did." } }
        }
        .tiles {
            (tile("Run-time accuracy", accuracy(&runs), format!("the mean of {}", plural(runs.len() as u64, "job"))))
            (tile("Walltime accuracy", accuracy(&asked), "of users’ own limits"))
            (tile("Run-time error", median_error(&runs), "the median"))
            (tile("Wait error", median_error(&waits), sampled))
        }
        .pair {
            (scatter("Run times", &runs, "They appear once jobs have succeeded."))
            (scatter("Waits", &waits, "They appear once jobs have had to wait, and have then started."))
        }
        p.muted {
            "A dot above the line took longer than predicted. "
            "Accuracy is the smaller of the two times over the larger. "
            "Waits are those of a sample of the jobs that could not start at once."
        }
    };
    Ok(Page::new(Some(&caller), "Predictions", body))
}

/// Predictions are in whole seconds, so no time counts as less than one.
fn accuracy(outcomes: &[Outcome]) -> String {
    let ratio = |it: &Outcome| it.predicted.min(it.actual).max(1.0) / it.predicted.max(it.actual).max(1.0);
    percent(outcomes.iter().map(ratio).sum(), outcomes.len() as f64)
}

fn median_error(outcomes: &[Outcome]) -> String {
    let mut errors = Vec::from_iter(outcomes.iter().map(|it| (it.predicted - it.actual).abs()));
    errors.sort_by(f64::total_cmp);
    errors.get(errors.len() / 2).map_or(NONE.into(), |error| seconds(error.round()))
}

fn scatter(title: &str, outcomes: &[Outcome], advice: &str) -> Markup {
    let longest = outcomes.iter().map(|it| it.predicted.max(it.actual)).fold(10.0, f64::max);
    let series = vec![
        Series::new("a job", Mark::Dots, outcomes.iter().map(|it| (it.predicted, it.actual))),
        Series::new("exactly as predicted", Mark::Guide, [(1.0, 1.0), (longest, longest)]),
    ];
    let (x, y) = (Axis::logarithmic("Predicted", Unit::Seconds), Axis::logarithmic("Actual", Unit::Seconds));
    html! {
        .card {
            @if outcomes.is_empty() { (empty(&format!("No {} yet", title.to_lowercase()), advice)) }
            @else { (Plot { title, x, y, series }) }
        }
    }
}
