//! What the end-to-end tests are built from.

mod expect;
mod federation;
mod meta_broker;
mod process;
mod testbed;

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use futures_util::TryStreamExt;
use gridmoot_api::client::Client;
use gridmoot_api::id::JobId;
use gridmoot_api::job::{Job, JobState, LogRange, LogStream};
use gridmoot_api::spec::JobSpec;
use tempfile::TempDir;

pub use self::expect::{eventually, refusal};
pub use self::federation::Federation;
pub use self::meta_broker::MetaBroker;
pub use self::process::{Process, Ran, gridmoot, run};
pub use self::testbed::{Testbed, claim_ports};

/// Whether the tests can switch accounts and start batch systems. If not, says that `what` is skipped.
pub fn is_root(what: &str) -> bool {
    let root = nix::unistd::geteuid().is_root();
    if !root {
        eprintln!("skipped, as it needs root: {what}");
    }
    root
}

/// A temporary folder with the given mode.
pub fn folder(mode: u32) -> TempDir {
    let folder = tempfile::Builder::new().prefix("gridmoot-test-").tempdir().unwrap();
    std::fs::set_permissions(folder.path(), Permissions::from_mode(mode)).unwrap();
    folder
}

pub fn command(arguments: &[&str]) -> JobSpec {
    JobSpec { command: arguments.iter().map(ToString::to_string).collect(), ..JobSpec::default() }
}

pub fn shell(script: &str) -> JobSpec {
    command(&["sh", "-c", script])
}

/// Shell text that waits for a file, so that a test decides when a job ends. It gives up if the test's folder goes.
pub fn until_exists(file: &Path) -> String {
    let (file, folder) = (file.display(), file.parent().unwrap().display());
    format!("while [ ! -e '{file}' ] && [ -d '{folder}' ]; do sleep 0.1; done")
}

pub async fn submit(client: &Client, spec: &JobSpec) -> JobId {
    client.submit(spec, None).await.unwrap().id
}

/// Waits for a job's end, through any outage of the meta-broker.
pub async fn ended(client: &Client, id: JobId) -> Job {
    eventually(&format!("{id} ends"), async || client.wait(id, 5).await.ok().filter(|job| job.state.is_final())).await
}

/// Waits for a state that is not final, and fails if the job ends instead.
pub async fn reaches(client: &Client, id: JobId, state: JobState) -> Job {
    eventually(&format!("{id} is {state}"), async || {
        let job = client.job(id).await.ok()?;
        assert!(!job.state.is_final(), "expected {state}, but: {job:?}");
        (job.state == state).then_some(job)
    })
    .await
}

pub async fn log(client: &Client, id: JobId, stream: LogStream) -> String {
    let chunks: Vec<_> = client.log(id, stream, LogRange::default()).await.unwrap().try_collect().await.unwrap();
    String::from_utf8(chunks.concat()).unwrap()
}

/// The standard output of a job that must succeed.
pub async fn output(client: &Client, id: JobId) -> String {
    let job = ended(client, id).await;
    assert_eq!(job.state, JobState::Succeeded, "{job:?}\n{}", log(client, id, LogStream::Stderr).await);
    log(client, id, LogStream::Stdout).await
}
