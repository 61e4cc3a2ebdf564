//! The site's PostgreSQL store: open attempts, events that the meta-broker has yet to acknowledge, and history.

mod changes;
mod recovery;

use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use diesel::sql_types::Timestamptz;
use diesel_async::{AsyncPgConnection, RunQueryDsl, SimpleAsyncConnection};
use gridmoot_api::name::SiteName;
use gridmoot_platform::database::Database;

pub use self::changes::{Changes, Closed, Opened};
pub use self::recovery::Recovered;

/// The lock keeps a second broker out, and makes a new connection wait for the last words of an old one.
/// The live tables hold few rows among many dead ones, so a scan that looks cheap to the planner is not.
const SESSION: &str = "SET lock_timeout = '15s'; SELECT pg_advisory_lock(7470, 2); SET enable_seqscan = off";

/// The store as the engine sees it.
#[async_trait]
pub trait Records: Send + Sync {
    async fn recover(&mut self, name: &SiteName, history_rows: usize) -> Result<Recovered>;
    /// Safe to repeat after an error. It also forgets the events before number `acknowledged`.
    async fn commit(&mut self, changes: &Changes, acknowledged: u64) -> Result<()>;
    async fn prune_history(&mut self) -> Result<()>;
}

pub struct Store {
    database: Database,
    connection: Option<AsyncPgConnection>,
    keep_history: Duration,
}

impl Store {
    pub fn new(database: Database, keep_history: Duration) -> Self {
        Self { database, connection: None, keep_history }
    }

    /// Takes the connection. Whoever uses it without an error puts it back.
    async fn connect(&mut self) -> Result<AsyncPgConnection> {
        if let Some(connection) = self.connection.take() {
            return Ok(connection);
        }
        let mut connection = self.database.dedicated().await?;
        connection.batch_execute(SESSION).await.context("another site broker is using this database")?;
        Ok(connection)
    }
}

#[async_trait]
impl Records for Store {
    async fn recover(&mut self, name: &SiteName, history_rows: usize) -> Result<Recovered> {
        self.read(name, history_rows).await
    }

    async fn commit(&mut self, changes: &Changes, acknowledged: u64) -> Result<()> {
        self.write(changes, acknowledged).await
    }

    async fn prune_history(&mut self) -> Result<()> {
        let Some(cutoff) = chrono::Utc::now().checked_sub_signed(chrono::Duration::from_std(self.keep_history)?) else {
            return Ok(());
        };
        let mut connection = self.connect().await?;
        let prune = diesel::sql_query("DELETE FROM history WHERE ended_at < $1").bind::<Timestamptz, _>(cutoff);
        prune.execute(&mut connection).await?;
        self.connection = Some(connection);
        Ok(())
    }
}
