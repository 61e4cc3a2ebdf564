//! Records what the dashboard plots over time: each site's figures, and the waits that some jobs are told to expect.

use std::convert::Infallible;
use std::time::Duration;

use gridmoot_api::job::JobFilter;
use gridmoot_api::site::{Site, SiteState};
use gridmoot_api::summary::{Detail, Summary};
use gridmoot_platform::http::HttpError;
use strum::VariantArray;

use crate::app::App;
use crate::auth::Scope;
use crate::engine::calls::{Explain, ListSites};
use crate::routes;
use crate::store::samples::{self, Figures, Sample, Span};
use crate::store::{self, forecasts};

const PERIOD: Duration = Duration::from_secs(10);
/// The newest waiting jobs that are asked about each time.
const FORECASTS: u32 = 3;

/// Runs beside the engine, in the deciding process.
pub async fn run(app: &App) -> Infallible {
    loop {
        // Sleeping first gives sites the time to call after a start, so that they are not recorded as offline.
        tokio::time::sleep(PERIOD).await;
        if let Err(error) = sample(app).await {
            tracing::debug!("the dashboard misses a sample: {error}");
        }
    }
}

async fn sample(app: &App) -> Result<(), HttpError> {
    let sites = app.engine.call(ListSites).await?;
    let samples: Vec<_> =
        sites.iter().filter_map(|site| Some(Sample { site: &site.name, figures: figures(site)? })).collect();
    for &span in Span::VARIANTS {
        samples::record(&mut *app.database.get().await?, span, store::now().timestamp(), &samples).await?;
    }
    let waiting = JobFilter { state: Some("pending,queued".into()), limit: Some(FORECASTS), ..JobFilter::default() };
    for job in routes::jobs::page(app, Scope::Everything, waiting).await?.jobs {
        let now = store::now();
        if let Some(start) = app.engine.call(Explain(job.id)).await?.and_then(|told| told.expected_start) {
            forecasts::record_wait(&mut *app.database.get().await?, &job, now, (start - now.timestamp()).max(0))
                .await?;
        }
    }
    Ok(())
}

/// A site as it is now. One that is offline counts as having nothing.
pub fn figures(site: &Site) -> Option<Figures> {
    let summary = site.summary.as_ref()?;
    let load = if site.state == SiteState::Offline { Default::default() } else { summary.load };
    Some(Figures {
        draining: (site.state == SiteState::Draining).into(),
        unwell: matches!(site.state, SiteState::Offline | SiteState::Avoided).into(),
        cpus: load.cpus as f64,
        busy_cpus: load.busy_cpus as f64,
        open_cpus: if site.state == SiteState::Online { open_cpus(summary) as f64 } else { 0.0 },
        queued_jobs: load.queued_jobs as f64,
    })
}

/// CPUs on which a job could start now. Only `openings` tells them from CPUs that are idle but promised.
fn open_cpus(summary: &Summary) -> u64 {
    match &summary.detail {
        Detail::Openings(clusters) => {
            clusters.iter().filter_map(|it| it.steps.first()).map(|step| u64::from(step.cpus)).sum()
        }
        Detail::Full(_) | Detail::Aggregate(_) => summary.load.cpus.saturating_sub(summary.load.busy_cpus),
    }
}
