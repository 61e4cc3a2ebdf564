//! Meta-brokers that share one PostgreSQL.

use std::path::Path;

use gridmoot_api::client::{Client, receive};
use gridmoot_api::id::JobId;
use gridmoot_platform::database::PrivatePostgres;
use nix::sys::signal::Signal;
use reqwest::Method;

use crate::support::*;

const JOBS_PER_ROUND: usize = 30;

async fn becomes(deciding: bool, broker: &MetaBroker) {
    let ready = async || receive::<serde_json::Value>(broker.admin.request(Method::GET, &["readyz"])).await.ok();
    eventually("its role is settled", async || ready().await.filter(|ready| ready["deciding"] == deciding)).await;
}

/// Submits jobs that each leave a line in `ran`, and does `harm` halfway through.
async fn round(member: &Client, ran: &Path, harm: impl FnOnce()) -> Vec<JobId> {
    let (spec, mut ids, mut harm) = (shell(&format!("echo $GRIDMOOT_JOB_ID >> {ran:?}")), Vec::new(), Some(harm));
    while ids.len() < JOBS_PER_ROUND {
        let key = uuid::Uuid::new_v4().to_string();
        ids.push(eventually("a job is admitted", async || member.submit(&spec, Some(&key)).await.ok()).await.id);
        if let Some(harm) = harm.take_if(|_| ids.len() == JOBS_PER_ROUND / 2) {
            harm();
        }
    }
    ids
}

#[tokio::test]
async fn a_standby_takes_over_from_a_frozen_decider_and_from_a_killed_one() {
    let (home, scratch) = (folder(0o711), folder(0o1777));
    let postgres = PrivatePostgres::start(home.path()).await.unwrap();
    let config = format!("database.url = '{}'", postgres.database("meta").await.unwrap());
    let mut first = MetaBroker::start(&config).await;
    let mut second = MetaBroker::start(&config).await;
    let (at_first, at_second) = (first.member("demo").await, second.member("demo").await);
    let sites = (first.add_site("north", 2).await, second.add_site("south", 2).await);
    let ran = scratch.path().join("ran");
    becomes(true, &first).await;

    let mut ids = round(&at_second, &ran, || first.process.signal(Signal::SIGSTOP)).await;
    becomes(true, &second).await;
    first.process.signal(Signal::SIGCONT);
    becomes(false, &first).await;

    ids.extend(round(&at_first, &ran, || second.process.kill()).await);
    becomes(true, &first).await;
    second.restart().await;

    for &id in &ids {
        output(&at_second, id).await;
    }
    let mut started: Vec<JobId> = std::fs::read_to_string(ran).unwrap().lines().map(|id| id.parse().unwrap()).collect();
    started.sort();
    ids.sort();
    assert_eq!(started, ids);
    drop((sites, first, second));
    postgres.stop().await;
}
