//! Federations that are each other's sites.

use gridmoot_api::client::Client;
use gridmoot_api::explain::Standing;
use gridmoot_api::job::{JobFilter, JobState, LogStream};
use gridmoot_api::spec::JobSpec;

use crate::support::*;

async fn has_an_opening(client: &Client, spec: &JobSpec) {
    let can_start =
        async || client.dry_run(spec).await.ok().filter(|it| matches!(it.standing, Standing::CanStart { .. }));
    eventually("an opening shows", can_start).await;
}

#[tokio::test]
async fn a_job_crosses_two_meta_brokers_that_are_killed_meanwhile() {
    let (mut up, mut down) = tokio::join!(MetaBroker::start(""), MetaBroker::start(""));
    let (member, _) = (up.member("demo").await, down.member("demo").await);
    down.join(&up.admin, "down").await;
    let _site = down.add_site("north", 2).await;
    let scratch = folder(0o1777);
    let (ran, go) = (scratch.path().join("ran"), scratch.path().join("go"));
    let spec = shell(&format!("echo once >> {ran:?}; echo before; {}; echo after; exit 3", until_exists(&go)));
    has_an_opening(&member, &spec).await;

    let (id, doomed) = (submit(&member, &spec).await, submit(&member, &command(&["sleep", "600"])).await);
    eventually("output crosses", async || (log(&member, id, LogStream::Stdout).await == "before\n").then_some(()))
        .await;
    reaches(&member, doomed, JobState::Running).await;
    tokio::join!(up.restart(), down.restart());
    std::fs::write(go, "").unwrap();
    member.cancel(doomed).await.unwrap();

    assert_eq!(ended(&member, id).await.exit_code, Some(3));
    assert_eq!(log(&member, id, LogStream::Stdout).await, "before\nafter\n");
    assert_eq!(std::fs::read_to_string(ran).unwrap(), "once\n");
    assert_eq!(ended(&member, doomed).await.state, JobState::Cancelled);
}

#[tokio::test]
async fn a_cycle_of_three_does_not_loop() {
    let (mut a, mut b, mut c) = tokio::join!(MetaBroker::start(""), MetaBroker::start(""), MetaBroker::start(""));
    let (member, ..) = tokio::join!(a.member("demo"), b.member("demo"), c.member("demo"));
    // Jobs may flow from a to b to c, and from c back to a.
    b.join(&a.admin, "b").await;
    c.join(&b.admin, "c").await;
    a.join(&c.admin, "a").await;
    let _site = c.add_site("only", 1).await;
    let scratch = folder(0o1777);
    let ran = scratch.path().join("ran");
    let spec = |number| shell(&format!("echo {number} >> {ran:?}; sleep 0.3; echo {number}"));
    has_an_opening(&member, &spec(0)).await;

    let mut ids = Vec::new();
    for number in 0..4 {
        ids.push(submit(&member, &spec(number)).await);
    }
    for (number, id) in ids.into_iter().enumerate() {
        assert_eq!(output(&member, id).await, format!("{number}\n"));
    }
    assert_eq!(std::fs::read_to_string(ran).unwrap().lines().count(), 4);
    assert_eq!(a.admin.jobs(&JobFilter::default()).await.unwrap().jobs.len(), 4, "a job came back round");
}
