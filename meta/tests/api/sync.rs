//! The sync protocol under repeats, losses and restarts.

use gridmoot_api::accounting::UsageFilter;
use gridmoot_api::ending::{Ending, Reason};
use gridmoot_api::job::JobState;
use gridmoot_api::spec::JobSpec;
use gridmoot_api::sync::{Order, Refusal, Report, SyncRequest, Versions};

use crate::site::{ScriptedSite, ended};
use crate::support::{Grid, job, named, refusal};

#[tokio::test]
async fn repeated_calls_and_lost_answers_change_nothing() {
    let mut grid = Grid::start().await;
    let mut site = grid.add_site("north", 4).await;
    let id = grid.member.submit(&JobSpec { retries: 1, ..job() }, None).await.unwrap().id;
    let lost = site.client.sync(&site.request(20_000)).await.unwrap();
    grid.restart().await;
    let first = site.next_offer().await;
    assert_eq!(lost.orders, [Order::Offer(first.clone().into())]);
    assert_eq!(site.all_orders().await, []);

    site.report(first.attempt, Report::Started);
    site.report(first.attempt, ended(Ending::StartFailed { message: "a NUL: \0".into() }));
    let stale = site.request(0);
    site.client.sync(&stale).await.unwrap();
    let second = site.start(id).await;
    assert_eq!(second.number, 2);

    grid.restart().await;
    assert_eq!(site.client.sync(&stale).await.unwrap().orders, []);
    site.report(first.attempt, ended(Ending::SUCCESS));
    site.sync().await;
    assert_eq!(grid.member.job(id).await.unwrap().state, JobState::Running);
    site.finish(second, 1).await;
    let job = grid.member.job(id).await.unwrap();
    assert_eq!((job.state, job.attempts), (JobState::Failed, 2));
    assert_eq!(grid.admin.usage(&UsageFilter::default()).await.unwrap().rows[0].runs, 2);
}

#[tokio::test]
async fn a_cancel_outlasts_a_restart_and_a_refused_job_goes_elsewhere() {
    let mut grid = Grid::start().await;
    let mut north = grid.add_site("north", 4).await;
    let running = north.start(grid.submit().await).await;
    let moved = grid.submit().await;
    let refused = north.next_offer().await.attempt;
    grid.member.cancel(running.job).await.unwrap();
    grid.restart().await;

    north.report(refused, Report::Refused { cause: Refusal::Unfit, message: "no such queue".into() });
    let mut south = grid.add_site("south", 4).await;
    assert_eq!(north.all_orders().await, [Order::Cancel { attempt: running }]);
    assert_eq!(south.start(moved).await.number, 2);
}

#[tokio::test]
async fn a_site_touches_only_its_own_attempts_and_speaks_a_known_version() {
    let grid = Grid::start().await;
    let mut north = grid.add_site("north", 4).await;
    let attempt = north.start(grid.submit().await).await;
    let mut south = grid.add_site("south", 4).await;
    south.print(attempt, 0, b"forged");
    south.finish(attempt, 0).await;
    assert_eq!(grid.member.job(attempt.job).await.unwrap().state, JobState::Running);
    assert_eq!(crate::logs::stdout(&grid.member, attempt.job, 0, false).await, b"");

    assert_eq!(refusal(south.client.sync(&north.request(0)).await), (403, "site".into()));
    let future = SyncRequest { versions: Versions { oldest: 98, newest: 99 }, ..north.request(0) };
    assert_eq!(refusal(north.client.sync(&future).await), (400, "versions".into()));
}

#[tokio::test]
async fn jobs_are_lost_and_never_rerun_when_their_site_forgets_them_or_is_removed() {
    let mut grid = Grid::start().await;
    let mut old = grid.add_site("north", 4).await;
    let forgotten = old.start(grid.submit().await).await.job;
    let mut new = ScriptedSite::new(old.client.clone(), "north", 4);
    new.sync().await;
    assert_eq!(grid.member.job(forgotten).await.unwrap().reason, Some(Reason::Lost));
    assert_eq!(refusal(old.client.sync(&old.request(0)).await).0, 409);

    new.all_orders().await;
    let orphan = new.start(grid.submit().await).await.job;
    grid.admin.remove_site(&named("north")).await.unwrap();
    assert_eq!(grid.member.job(orphan).await.unwrap().reason, Some(Reason::Lost));
    assert_eq!(refusal(new.client.sync(&new.request(0)).await).0, 401);

    let unnoticed = grid.add_site("south", 4).await.start(grid.submit().await).await.job;
    grid.sql("DELETE FROM sites").await;
    grid.restart().await;
    assert_eq!(grid.member.wait(unnoticed, 60).await.unwrap().reason, Some(Reason::Lost));
}

#[tokio::test]
async fn a_failed_commit_leaves_no_trace_in_memory() {
    let grid = Grid::start().await;
    let mut site = grid.add_site("north", 4).await;
    grid.sql("ALTER TABLE jobs ADD CONSTRAINT disk_full CHECK (false)").await;
    assert_eq!(refusal(grid.member.submit(&job(), None).await).0, 503);
    grid.sql("ALTER TABLE jobs DROP CONSTRAINT disk_full").await;

    let id = grid.submit().await;
    assert_eq!(site.start(id).await.number, 1);
    assert_eq!(site.all_orders().await, []);
}

#[tokio::test]
async fn large_offers_are_spread_over_several_answers() {
    let grid = Grid::start().await;
    let mut site = grid.add_site("north", 64).await;
    let proof = site.start(grid.submit().await).await;
    site.finish(proof, 0).await;
    let large = JobSpec { command: vec!["x".repeat(125_000); 8], ..job() };
    for _ in 0..18 {
        grid.member.submit(&large, None).await.unwrap();
    }
    assert_eq!([site.all_orders().await.len(), site.all_orders().await.len()], [17, 1]);
}
