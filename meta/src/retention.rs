//! Keeps the database bounded. Usage totals are never deleted.

use std::convert::Infallible;
use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use gridmoot_api::Timestamp;
use gridmoot_api::id::JobId;

use crate::app::App;
use crate::store::{self, Stored};

const SHORTEST_PERIOD: Duration = Duration::from_secs(1);
const LONGEST_PERIOD: Duration = Duration::from_secs(600);

/// Runs beside the engine, in the deciding process.
pub async fn run(app: &App) -> Infallible {
    loop {
        if let Err(error) = sweep(app).await {
            tracing::warn!("old records were not deleted: {error}");
        }
        tokio::time::sleep(app.config.retention.jobs.clamp(SHORTEST_PERIOD, LONGEST_PERIOD)).await;
    }
}

#[tracing::instrument(level = "debug", skip_all)]
async fn sweep(app: &App) -> Stored<()> {
    let (mut db, retention) = (app.database.get().await?, &app.config.retention);
    store::workflows::delete_ended(&mut db, ago(retention.jobs)).await?;
    let mut from = JobId::from_number(0);
    while let Some(&last) = store::retention::delete_jobs(&mut db, ago(retention.jobs), from).await?.iter().max() {
        from = last;
    }
    store::retention::delete_records(&mut db, ago(retention.audit)).await
}

fn ago(age: Duration) -> Timestamp {
    let then = TimeDelta::from_std(age).ok().and_then(|age| Utc::now().checked_sub_signed(age));
    then.unwrap_or_default().max(DateTime::UNIX_EPOCH)
}
