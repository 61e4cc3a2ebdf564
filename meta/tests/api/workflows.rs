//! What becomes of workflows and arrays once they are old.

use std::time::Duration;

use gridmoot_api::job::JobState;

use crate::support::{Grid, eventually, refusal};

#[tokio::test]
async fn retention_keeps_the_ended_parts_of_an_open_workflow_or_array_and_then_deletes_it_whole() {
    let grid = Grid::start_with(|config| config.retention.jobs = Duration::ZERO).await;
    let (mut site, member) = (grid.add_site("north", 4).await, &grid.member);
    let tasks = r#"{"tasks": {
        "first": {"command": ["true"]},
        "sweep": {"command": ["true"], "after": ["first"], "array": {"count": 2, "max_running": 1}}
    }}"#;
    let workflow = member.submit_workflow(&serde_json::from_str(tasks).unwrap(), None).await.unwrap().id;
    let tasks = member.workflow(workflow).await.unwrap().tasks;
    let (first, sweep) = (tasks["first"].id, tasks["sweep"].id);
    for job in [first, sweep.element(0)] {
        let attempt = site.start(job).await;
        site.print(attempt, 0, b"output");
        site.finish(attempt, 0).await;
    }
    let last = site.start(sweep.element(1)).await;

    // A lone job that ends later shows when a sweep has passed.
    let lone = site.start(grid.submit().await).await;
    site.finish(lone, 0).await;
    eventually("the lone job is gone", async || member.job(lone.job).await.err()).await;
    for job in [first, sweep.element(0)] {
        assert_eq!(member.job(job).await.unwrap().state, JobState::Succeeded);
    }

    site.finish(last, 1).await;
    let nothing_left = "DO $$ BEGIN ASSERT NOT EXISTS (TABLE workflows) AND NOT EXISTS (TABLE jobs)
        AND NOT EXISTS (TABLE attempts) AND NOT EXISTS (TABLE log_chunks); END $$";
    eventually("all of it is gone", async || grid.try_sql(nothing_left).await.ok()).await;
    assert_eq!(refusal(member.resume_workflow(workflow).await).0, 404);
}
