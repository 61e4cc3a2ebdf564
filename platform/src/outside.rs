//! Two things that both brokers' engines reach outside for. They are traits so that the fault simulation can stand
//! in for them. Durations are always measured on tokio's clock, which never jumps.

use std::time::SystemTime;

use async_trait::async_trait;
use gridmoot_api::Timestamp;
use gridmoot_api::client::{Client, ClientError};
use gridmoot_api::sync::{SyncRequest, SyncResponse};
use uuid::Uuid;

/// The time of day, which may jump either way.
pub trait Clock: Send + Sync {
    fn now(&self) -> Timestamp;

    /// Sorts after those made before it.
    fn new_id(&self) -> Uuid;
}

/// This machine's.
pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Timestamp {
        SystemTime::now().into()
    }

    fn new_id(&self) -> Uuid {
        Uuid::now_v7()
    }
}

/// A meta-broker, as its sites and peers see it.
#[async_trait]
pub trait Upstream: Send + Sync {
    async fn sync(&self, request: &SyncRequest) -> Result<SyncResponse, ClientError>;
}

#[async_trait]
impl Upstream for Client {
    async fn sync(&self, request: &SyncRequest) -> Result<SyncResponse, ClientError> {
        Client::sync(self, request).await
    }
}
