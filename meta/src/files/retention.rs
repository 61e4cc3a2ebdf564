//! Deletes stored files that have gone unused.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use gridmoot_api::name::{UserName, VoName};
use object_store::ObjectStoreExt;
use uuid::Uuid;

use super::object_path;
use crate::app::App;
use crate::store::{blobs, results};

const PERIODS: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(3600));

/// Any number of processes may run this at once.
pub async fn run(app: Arc<App>) -> Infallible {
    loop {
        if let Err(error) = sweep(&app).await {
            tracing::warn!("old files were not deleted: {error:#}");
        }
        tokio::time::sleep(app.config.files.keep.clamp(PERIODS.0, PERIODS.1)).await;
    }
}

async fn sweep(app: &App) -> Result<()> {
    let vos = blobs::vos(&mut *app.database.get().await?).await?;
    for vo in vos {
        prune(app, &vo, None, app.config.files.keep).await?;
    }
    Ok(results::delete_orphans(&mut *app.database.get().await?).await?)
}

/// Deletes the VO's files that have been unused for so long, or only those that `owner` alone has used.
pub async fn prune(app: &App, vo: &VoName, owner: Option<&UserName>, unused_for: Duration) -> Result<()> {
    loop {
        let keys = blobs::condemn(&mut *app.database.get().await?, vo, owner, unused_for.as_secs_f64()).await?;
        if keys.is_empty() {
            return Ok(());
        }
        discard(app, vo, &keys).await?;
    }
}

pub(super) async fn discard(app: &App, vo: &VoName, keys: &[Uuid]) -> Result<()> {
    for path in keys.iter().map(|&key| object_path(vo, key)) {
        match app.files.objects.delete(&path).await {
            Err(object_store::Error::NotFound { .. }) => {}
            deleted => deleted?,
        }
        if let Some(folder) = &app.files.folder {
            // What object_store leaves of a write when the process is killed, and will not delete itself.
            let _ = tokio::fs::remove_file(folder.join(format!("{path}#1"))).await;
        }
    }
    Ok(blobs::forget(&mut *app.database.get().await?, vo, keys).await?)
}
