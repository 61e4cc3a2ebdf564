//! All of the meta-broker's SQL. Functions take a connection, so that callers choose what shares a transaction.

pub mod accounting;
pub mod arrays;
pub mod attempts;
pub mod audit;
pub mod batch;
pub mod blobs;
pub mod census;
pub mod comparison;
pub mod forecasts;
pub mod jobs;
pub mod lease;
pub mod listing;
pub mod logs;
pub mod mail;
pub mod peering;
pub mod records;
pub mod restore;
pub mod results;
pub mod retention;
pub mod samples;
mod schema;
pub mod sessions;
pub mod sites;
pub mod submissions;
pub mod tokens;
pub mod vos;
pub mod workflows;

use chrono::{SubsecRound, Utc};
pub use diesel_async::AsyncPgConnection as Connection;
use diesel_async::SimpleAsyncConnection;
use gridmoot_api::Timestamp;
use gridmoot_platform::database::DatabaseError;

pub type Stored<T> = Result<T, DatabaseError>;

/// The time, cut to the microseconds that PostgreSQL keeps.
pub fn now() -> Timestamp {
    Utc::now().trunc_subsecs(6)
}

/// For connections outside the pool only: the way to roll back is to drop the connection.
pub async fn begin(db: &mut Connection) -> Stored<()> {
    Ok(db.batch_execute("BEGIN").await?)
}

pub async fn commit(db: &mut Connection) -> Stored<()> {
    Ok(db.batch_execute("COMMIT").await?)
}
