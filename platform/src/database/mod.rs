//! A service's PostgreSQL database: private or external, migrated at start, behind a pool.

mod binaries;
mod codec;
mod connect;
mod migrate;
mod private;
mod statement;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use diesel_async::AsyncPgConnection;
use diesel_async::pooled_connection::deadpool::{Object, Pool};
use diesel_async::pooled_connection::{AsyncDieselConnectionManager, ManagerConfig, RecyclingMethod};
use diesel_migrations::EmbeddedMigrations;
use futures_util::FutureExt;
use serde::Deserialize;

pub use self::codec::{Json, Parsed, json};
use self::connect::Connector;
pub use self::private::{ACCOUNT as PRIVATE_ACCOUNT, PrivatePostgres};
pub use self::statement::{Statement, query, statement};

const POOL_WAIT: Duration = Duration::from_secs(10);

/// The `[database]` table of a service's configuration. It has no `Debug`, as the URL may hold a password.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DatabaseConfig {
    /// Without this, the service runs a private PostgreSQL in its state folder.
    pub url: Option<String>,
    /// The authority of the server's certificate, if the machine does not already trust it.
    pub ca_file: Option<PathBuf>,
}

/// A query failed, or could not be sent.
#[derive(Debug, thiserror::Error)]
pub enum DatabaseError {
    #[error("no database connection: {0}")]
    Unavailable(String),
    #[error("database query failed: {0}")]
    Query(#[from] diesel::result::Error),
}

/// Clones share one pool.
#[derive(Clone)]
pub struct Database {
    pool: Pool<AsyncPgConnection>,
    connector: Arc<Connector>,
    private: Option<Arc<PrivatePostgres>>,
}

impl Database {
    /// Connects, starting a private server under `state_dir` if no URL is set, and brings the schema up to date.
    pub async fn open(
        config: &DatabaseConfig,
        state_dir: &Path,
        migrations: EmbeddedMigrations,
        pool_size: usize,
    ) -> Result<Self> {
        let (url, private) = match &config.url {
            Some(url) => (url.clone(), None),
            None => {
                let server = PrivatePostgres::start(state_dir).await?;
                (server.database("gridmoot").await?, Some(Arc::new(server)))
            }
        };
        let connector = Arc::new(Connector::new(&url, config.ca_file.as_deref())?);
        migrate::run(connector.connect().await.context("cannot connect to PostgreSQL")?, migrations).await?;

        let mut manager = ManagerConfig::default();
        manager.recycling_method = RecyclingMethod::Fast;
        let for_pool = connector.clone();
        manager.custom_setup = Box::new(move |_| {
            let connector = for_pool.clone();
            async move { connector.connect().await }.boxed()
        });
        let pool =
            Pool::builder(AsyncDieselConnectionManager::new_with_config("", manager)).max_size(pool_size).build()?;
        Ok(Self { pool, connector, private })
    }

    /// A connection from the pool.
    pub async fn get(&self) -> Result<Object<AsyncPgConnection>, DatabaseError> {
        match tokio::time::timeout(POOL_WAIT, self.pool.get()).await {
            Ok(connection) => connection.map_err(|error| DatabaseError::Unavailable(error.to_string())),
            Err(_) => Err(DatabaseError::Unavailable("all are busy".into())),
        }
    }

    /// A connection outside the pool, for session locks, `LISTEN` and a writer's own use.
    pub async fn dedicated(&self) -> Result<AsyncPgConnection, DatabaseError> {
        self.connector.connect().await.map_err(|error| DatabaseError::Unavailable(error.to_string()))
    }

    /// Closes the pool, and stops the server if it is private.
    pub async fn close(&self) {
        self.pool.close();
        if let Some(server) = &self.private {
            server.stop().await;
        }
    }
}
