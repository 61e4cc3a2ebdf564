//! Storing and following logs.

use futures_util::{StreamExt, TryStreamExt};
use gridmoot_api::client::Client;
use gridmoot_api::id::JobId;
use gridmoot_api::job::{LogRange, LogStream};
use gridmoot_api::limits;
use reqwest::Method;

use crate::support::Grid;

pub async fn stdout(client: &Client, id: JobId, offset: u64, follow: bool) -> Vec<u8> {
    let log = client.log(id, LogStream::Stdout, LogRange { offset, follow }).await.unwrap();
    log.try_collect::<Vec<_>>().await.unwrap().concat()
}

#[tokio::test]
async fn overlapping_chunks_read_back_once_as_inert_bytes() {
    let grid = Grid::start().await;
    let mut site = grid.add_site("north", 4).await;
    let id = grid.submit().await;
    let attempt = site.start(id).await;
    let whole: Vec<u8> = (0..3_000_000_u32).map(|place| (place % 251) as u8).collect();
    for (from, to) in [(0, 10), (0, 10), (10, 70_000), (0, 100_000), (70_000, 70_001), (100_000, whole.len())] {
        site.print(attempt, from as u64, &whole[from..to]);
        site.sync().await;
    }
    site.print(attempt, limits::LOG_BYTES, b"past the limit");
    site.finish(attempt, 0).await;
    site.print(attempt, whole.len() as u64, b"after the end");
    site.sync().await;

    assert!(stdout(&grid.member, id, 0, false).await == whole);
    assert!(stdout(&grid.member, id, 69_999, true).await == whole[69_999..]);
    assert_eq!(stdout(&grid.member, id, u64::MAX, false).await, b"");
    let path = ["v1", "jobs", &id.to_string(), "logs", "stderr"];
    let answer = grid.member.request(Method::GET, &path).send().await.unwrap();
    assert_eq!(answer.headers()["content-type"], "application/octet-stream");
    assert_eq!(answer.headers()["x-content-type-options"], "nosniff");
    assert_eq!(answer.bytes().await.unwrap(), "");
}

#[tokio::test]
async fn a_followed_log_arrives_while_the_job_runs_and_ends_with_it() {
    let grid = Grid::start().await;
    let mut site = grid.add_site("north", 4).await;
    let id = grid.submit().await;
    let mut log = Box::pin(grid.member.log(id, LogStream::Stdout, LogRange { offset: 0, follow: true }).await.unwrap());
    let attempt = site.start(id).await;
    site.print(attempt, 0, b"1");
    site.sync().await;
    assert_eq!(log.next().await.unwrap().unwrap(), "1");
    site.print(attempt, 1, b"2");
    site.finish(attempt, 0).await;
    assert_eq!(log.try_collect::<Vec<_>>().await.unwrap().concat(), b"2");
}
