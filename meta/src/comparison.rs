//! Compares policies on the federation's own history. The meta-broker does not depend on the simulator, so the
//! program that starts it hands it one.

use std::time::Duration;

use actix_web::web::Data;
use anyhow::{Context, Result, ensure};
use gridmoot_api::Timestamp;
use gridmoot_api::job::{Job, JobFilter};
use gridmoot_api::limits::PAGE_JOBS;
use gridmoot_api::site::Site;
use gridmoot_platform::http::HttpError;
use gridmoot_policy::aggregation::Aggregation;
use gridmoot_policy::selection::Selection;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;
use tokio::time::timeout;

use crate::app::App;
use crate::auth::Scope;
use crate::routes;
use crate::store::{self, comparison};

const PAGES: u32 = 5;
pub const MOST_JOBS: u32 = PAGES * PAGE_JOBS;
const RENEW_EVERY: Duration = Duration::from_secs(15);

/// Replays jobs that have ended on the sites, under each pair of policies. It is given one thread, and may take long.
pub type Simulator = fn(&[Site], &[Job]) -> Result<Vec<Score>>;

/// How the jobs fared under one pair of policies.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Score {
    pub selection: Selection,
    pub aggregation: Aggregation,
    pub jobs: u64,
    pub failed_jobs: u64,
    pub mean_bsld: f64,
    pub mean_wait_s: f64,
    pub max_wait_s: f64,
    pub summary_bytes: f64,
    pub false_match_rate: f64,
}

#[derive(Serialize, Deserialize)]
pub struct Outcome {
    pub at: Timestamp,
    /// Or else why there are none, in plain words.
    pub scores: Result<Vec<Score>, String>,
}

/// Begins a comparison in the background, unless one is under way.
pub async fn begin(app: Data<App>) -> Result<(), HttpError> {
    let simulator = app.config.simulator.ok_or_else(|| HttpError::not_found("this meta-broker has no simulator"))?;
    if comparison::begin(&mut *app.database.get().await?).await? {
        actix_web::rt::spawn(async move {
            let scores = compare(&app, simulator).await.map_err(|error| format!("{error:#}"));
            let outcome = Outcome { at: store::now(), scores };
            if let Err(error) = async { comparison::finish(&mut *app.database.get().await?, &outcome).await }.await {
                tracing::warn!("a comparison of policies was not stored: {error}");
            }
        });
    }
    Ok(())
}

async fn compare(app: &App, simulator: Simulator) -> Result<Vec<Score>> {
    let sites = routes::sites::visible(app, Scope::Everything).await?;
    let (mut jobs, mut cursor) = (Vec::new(), None);
    for _ in 0..PAGES {
        let (state, limit) = (Some("succeeded,failed".into()), Some(PAGE_JOBS));
        let filter = JobFilter { state, limit, cursor, ..JobFilter::default() };
        let page = routes::jobs::page(app, Scope::Everything, filter).await?;
        jobs.extend(page.jobs);
        cursor = page.next_cursor;
        if cursor.is_none() {
            break;
        }
    }
    ensure!(!jobs.is_empty(), "no job has ended yet");
    // A thread of its own, unlike a blocking task, does not keep the process from stopping.
    let (sender, mut scores) = oneshot::channel();
    std::thread::Builder::new().spawn(move || sender.send(simulator(&sites, &jobs)).ok())?;
    loop {
        match timeout(RENEW_EVERY, &mut scores).await {
            Ok(scores) => return scores.context("the simulator failed")?,
            Err(_) => comparison::renew(&mut *app.database.get().await?).await?,
        }
    }
}
