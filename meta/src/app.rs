//! What the parts of one meta-broker process share.

use std::sync::Arc;

use actix_web::HttpRequest;
use actix_web::http::StatusCode;
use actix_web::web::Data;
use gridmoot_platform::database::Database;
use gridmoot_platform::http::HttpError;
use gridmoot_platform::service::CancellationToken;

use crate::Config;
use crate::auth::TokenCache;
use crate::engine::EngineHandle;
use crate::failover::relay::Relay;
use crate::metrics::Metrics;
use crate::peering::Peers;
use crate::watchers::Watchers;

/// Handlers take it as `Data<App>`.
pub struct App {
    pub config: Config,
    pub database: Database,
    pub engine: EngineHandle,
    pub relay: Arc<Relay>,
    pub peers: Peers,
    pub tokens: TokenCache,
    pub watchers: Watchers,
    pub metrics: Metrics,
    /// Cancelled as the process begins to stop, so that requests that only wait can end.
    pub stopping: CancellationToken,
}

impl App {
    pub fn of(request: &HttpRequest) -> &Self {
        request.app_data::<Data<Self>>().expect("the routes are mounted with it")
    }

    /// Waits, but gives a 503 once the process begins to stop.
    pub async fn unless_stopping<T>(&self, wait: impl Future<Output = T>) -> Result<T, HttpError> {
        let stopping = || HttpError::new(StatusCode::SERVICE_UNAVAILABLE, "the meta-broker is stopping");
        self.stopping.run_until_cancelled(wait).await.ok_or_else(stopping)
    }
}
