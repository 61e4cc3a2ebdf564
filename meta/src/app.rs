//! What the parts of one meta-broker process share.

use std::sync::Arc;
use std::time::Duration;

use actix_web::HttpRequest;
use actix_web::http::StatusCode;
use actix_web::web::Data;
use gridmoot_api::id::JobId;
use gridmoot_api::job::JobState;
use gridmoot_platform::database::Database;
use gridmoot_platform::http::{self, HttpError};
use gridmoot_platform::service::CancellationToken;
use tokio::time::{Instant, sleep_until};

use crate::Config;
use crate::auth::{Issuers, TokenCache};
use crate::engine::{EngineHandle, Host};
use crate::failover::relay::Relay;
use crate::files::Storage;
use crate::watchers::Watchers;

const LONGEST_WAIT_S: u32 = 60;

/// Handlers take it as `Data<App>`.
pub struct App {
    pub config: Config,
    pub database: Database,
    pub files: Storage,
    pub host: Arc<Host>,
    pub engine: Arc<EngineHandle>,
    pub relay: Arc<Relay>,
    pub tokens: TokenCache,
    pub issuers: Issuers,
    pub watchers: Watchers,
    /// Cancelled as the process begins to stop, so that requests that only wait can end.
    pub stopping: CancellationToken,
}

impl App {
    pub fn of(request: &HttpRequest) -> &Self {
        request.app_data::<Data<Self>>().expect("the routes are mounted with it")
    }

    /// Reads a job or a workflow until it has ended, or `wait_s` has passed.
    pub async fn wait_for_end<T>(
        &self,
        request: &HttpRequest,
        id: JobId,
        wait_s: Option<u32>,
        find: impl AsyncFn() -> Result<T, HttpError>,
        state: impl Fn(&T) -> JobState,
    ) -> Result<T, HttpError> {
        let deadline = Instant::now() + Duration::from_secs(wait_s.unwrap_or(0).min(LONGEST_WAIT_S).into());
        let mut watch = self.watchers.watch(id);
        loop {
            let found = find().await?;
            if state(&found).is_final() || Instant::now() >= deadline || self.stopping.is_cancelled() {
                return Ok(found);
            }
            // Thousands may wait, so each holds nothing meanwhile.
            drop(found);
            http::release(request);
            tokio::select! {
                () = watch.changed() => {}
                () = sleep_until(deadline) => {}
                () = self.stopping.cancelled() => {}
            }
        }
    }

    /// Waits, but gives a 503 once the process begins to stop.
    pub async fn unless_stopping<T>(&self, wait: impl Future<Output = T>) -> Result<T, HttpError> {
        let stopping = || HttpError::new(StatusCode::SERVICE_UNAVAILABLE, "the meta-broker is stopping");
        self.stopping.run_until_cancelled(wait).await.ok_or_else(stopping)
    }
}
