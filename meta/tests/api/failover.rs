//! Two processes on one database.

use gridmoot_api::admin::{NewToken, Role};
use gridmoot_api::client::{Client, receive};
use gridmoot_api::job::JobState;
use reqwest::Method;
use serde_json::Value;

use crate::site::ScriptedSite;
use crate::support::{Grid, client, eventually, job, named, refusal};

async fn is_deciding(client: &Client) -> bool {
    receive::<Value>(client.request(Method::GET, &["readyz"])).await.is_ok_and(|ready| ready["deciding"] == true)
}

#[tokio::test]
async fn a_standby_serves_everything_and_then_takes_over() {
    let mut grid = Grid::start().await;
    let store = grid.add_site("north", 4).await.store;
    let standby = grid.add_standby().await;
    let member = client(&standby, &grid.token(Role::Member { vo: named("demo"), user: named("demo") }).await);
    let mut site =
        ScriptedSite::new(client(&standby, &grid.token(Role::Site { site: named("north") }).await), "north", 4);
    site.store = store;
    assert!(is_deciding(&grid.member).await && !is_deciding(&member).await);

    let id = member.submit(&job(), Some("key")).await.unwrap().id;
    assert_eq!(grid.member.submit(&job(), Some("key")).await.unwrap().id, id);
    let attempt = site.start(id).await;
    let wide = gridmoot_api::spec::Resources { cpus: 9, ..Default::default() };
    assert_eq!(refusal(member.submit(&gridmoot_api::spec::JobSpec { resources: wide, ..job() }, None).await).0, 422);

    let revoked = grid.admin.issue_token(&NewToken { bearer: Role::Metrics, expires_in_s: None }).await.unwrap();
    let scraper = client(&standby, &revoked.token);
    scraper.whoami().await.unwrap();
    grid.admin.revoke_token(revoked.info.id).await.unwrap();
    eventually("the standby refuses the token", async || scraper.whoami().await.err()).await;

    grid.stop().await;
    let next = member.submit(&job(), None).await.unwrap().id;
    assert!(is_deciding(&member).await);
    site.finish(attempt, 0).await;
    assert_eq!(member.job(id).await.unwrap().state, JobState::Succeeded);
    site.start(next).await;
}
