//! The private PostgreSQL and the migrations, on the real server.

use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use diesel::dsl::sql;
use diesel::sql_types::BigInt;
use diesel_async::{RunQueryDsl, SimpleAsyncConnection};
use diesel_migrations::{EmbeddedMigrations, embed_migrations};
use gridmoot_platform::database::{Database, DatabaseConfig, DatabaseError};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

const ONE: EmbeddedMigrations = embed_migrations!("tests/fixtures/one");
const TWO: EmbeddedMigrations = embed_migrations!("tests/fixtures/two");

async fn notes(database: &Database) -> Result<i64, DatabaseError> {
    Ok(diesel::select(sql::<BigInt>("count(*) FROM notes")).get_result(&mut database.get().await?).await?)
}

#[tokio::test]
async fn data_outlives_a_killed_server_and_an_upgrade_but_an_older_release_is_refused() {
    // Closed to other accounts, and too deep for a socket's path.
    let home = tempfile::tempdir().unwrap();
    std::fs::set_permissions(home.path(), PermissionsExt::from_mode(0o700)).unwrap();
    let state = home.path().join("deep ".repeat(40));
    std::fs::create_dir(&state).unwrap();
    let open = async |migrations| Database::open(&DatabaseConfig::default(), &state, migrations, 2).await;

    let database = open(ONE).await.unwrap();
    database.get().await.unwrap().batch_execute("INSERT INTO notes VALUES ('kept')").await.unwrap();
    let pid_file = state.join("postgres/postmaster.pid");
    let server = || std::fs::read_to_string(&pid_file).ok()?.lines().next()?.parse().ok().map(Pid::from_raw);
    let first = server().unwrap();
    kill(first, Signal::SIGKILL).unwrap();
    let restarted = async {
        while server().is_none_or(|pid| pid == first) || notes(&database).await.is_err() {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(120), restarted).await.unwrap();
    database.close().await;
    assert!(!pid_file.exists());

    let database = open(TWO).await.unwrap();
    assert_eq!(notes(&database).await.unwrap(), 1);
    database.close().await;

    let error = open(ONE).await.err().unwrap().to_string();
    assert!(error.contains("newer release"), "{error}");
}
