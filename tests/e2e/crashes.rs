//! Brokers are killed mid-run. Every acknowledged job must finish, and none may run twice.

use std::path::Path;

use futures_util::future::join_all;
use gridmoot_api::client::Client;
use gridmoot_api::id::JobId;
use gridmoot_api::job::JobState;

use crate::support::*;

/// Jobs that each append their number to `ledger`.
async fn submit_marking(member: &Client, ledger: &Path, numbers: std::ops::Range<usize>) -> Vec<JobId> {
    let script = |number| format!("echo {number} >> {}; sleep 0.1; echo {number}", ledger.display());
    let specs: Vec<_> = numbers.map(|number| shell(&script(number))).collect();
    join_all(specs.iter().map(|spec| submit(member, spec))).await
}

fn marks(ledger: &Path) -> Vec<usize> {
    let mut marks: Vec<_> = std::fs::read_to_string(ledger).unwrap_or_default().lines().flat_map(str::parse).collect();
    marks.sort_unstable();
    marks
}

async fn more_have_run(ledger: &Path, count: usize) {
    eventually("more jobs have run", async || (marks(ledger).len() >= count).then_some(())).await;
}

async fn assert_each_ran_once(member: &Client, ledger: &Path, ids: &[JobId]) {
    for (number, &id) in ids.iter().enumerate() {
        assert_eq!(output(member, id).await, format!("{number}\n"));
    }
    assert_eq!(marks(ledger), (0..ids.len()).collect::<Vec<_>>());
}

#[tokio::test]
async fn the_meta_broker_and_a_site_broker_are_killed_in_turn() {
    let mut federation = Federation::up(0, 1).await;
    let mut site =
        federation.add_site("north", |site| _ = site.args(["--vo=demo", "--scheduler=builtin", "--cpus=5"])).await;
    let (member, ledger, go) = (federation.member.clone(), federation.shared("ledger"), federation.shared("go"));
    let survivor = submit(&member, &shell(&format!("echo before; {}; echo after", until_exists(&go)))).await;
    reaches(&member, survivor, JobState::Running).await;

    let mut ids = Vec::new();
    for round in 0..4 {
        ids.extend(submit_marking(&member, &ledger, round * 30..(round + 1) * 30).await);
        more_have_run(&ledger, round * 30 + 5).await;
        if round % 2 == 0 { federation.restart().await } else { site.restart() }
    }
    assert_each_ran_once(&member, &ledger, &ids).await;
    std::fs::write(go, "").unwrap();
    assert_eq!(output(&member, survivor).await, "before\nafter\n");
}

#[tokio::test]
async fn up_resumes_after_sigkill_and_sigterm_stops_its_database() {
    let mut federation = Federation::up(2, 2).await;
    let (member, ledger) = (federation.member.clone(), federation.shared("ledger"));
    let ids = submit_marking(&member, &ledger, 0..60).await;
    more_have_run(&ledger, 10).await;
    federation.restart().await;
    assert_each_ran_once(&member, &ledger, &ids).await;

    let pid_file = federation.private("gridmoot/postgres/postmaster.pid");
    assert!(pid_file.exists());
    assert!(federation.process.terminate().success());
    assert!(!pid_file.exists());
}
