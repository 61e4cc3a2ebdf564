//! Brings a schema up to date, one process at a time.

use anyhow::{Result, anyhow, bail};
use diesel::migration::MigrationSource;
use diesel::pg::Pg;
use diesel_async::async_connection_wrapper::AsyncConnectionWrapper;
use diesel_async::{AsyncPgConnection, SimpleAsyncConnection};
use diesel_migrations::{EmbeddedMigrations, MigrationHarness};

/// The lock is the session's, so it ends with `connection`.
pub async fn run(mut connection: AsyncPgConnection, migrations: EmbeddedMigrations) -> Result<()> {
    connection.batch_execute("SELECT pg_advisory_lock(hashtext('gridmoot migrations'))").await?;
    tokio::task::spawn_blocking(move || {
        let mut harness = AsyncConnectionWrapper::<AsyncPgConnection>::from(connection);
        let known = MigrationSource::<Pg>::migrations(&migrations).map_err(|error| anyhow!(error))?;
        for applied in harness.applied_migrations().map_err(|error| anyhow!(error))? {
            if !known.iter().any(|migration| migration.name().version() == applied) {
                bail!(
                    "the database has schema version {applied}, which this release does not know: \
                     it belongs to a newer release of Gridmoot, or to another service"
                );
            }
        }
        harness.run_pending_migrations(migrations).map_err(|error| anyhow!(error).context("a migration failed"))?;
        Ok(())
    })
    .await?
}
