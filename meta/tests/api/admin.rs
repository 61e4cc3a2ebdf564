//! Tokens, shares, draining, accounting, the audit log and retention.

use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use gridmoot_api::accounting::UsageFilter;
use gridmoot_api::admin::{NewSite, NewToken, Role, Rotation};
use gridmoot_api::audit::{AuditAction, AuditFilter};
use gridmoot_api::explain::Standing;
use gridmoot_api::job::JobState;
use gridmoot_api::share::Share;
use gridmoot_api::site::SiteState;
use gridmoot_api::spec::{JobSpec, Resources};
use gridmoot_meta::ADMIN_TOKEN_FILE;

use crate::support::{Grid, eventually, job, named, refusal};

#[tokio::test]
async fn tokens_expire_rotate_and_are_revoked_at_once_and_it_is_all_audited() {
    let mut grid = Grid::start().await;
    assert_eq!(grid.config.dir.join(ADMIN_TOKEN_FILE).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let issue = async |bearer, expires_in_s| grid.admin.issue_token(&NewToken { bearer, expires_in_s }).await;
    let whoami = async |token| grid.client(token).whoami().await;
    assert_eq!(refusal(issue(Role::Site { site: named("unknown") }, None).await).0, 404);
    assert_eq!(refusal(issue(Role::Member { vo: named("unknown"), user: named("ada") }, None).await).0, 404);
    let expired = issue(Role::Metrics, Some(0)).await.unwrap();
    assert_eq!(refusal(whoami(&expired.token).await).0, 401);

    let first = issue(Role::Metrics, Some(3_600)).await.unwrap();
    let second = grid.admin.rotate_token(first.info.id, Rotation { grace_s: 600 }).await.unwrap();
    assert_eq!(
        (whoami(&first.token).await.unwrap(), whoami(&second.token).await.unwrap()),
        (Role::Metrics, Role::Metrics)
    );
    assert_eq!((second.info.expires_at.unwrap() - second.info.created_at).num_seconds(), 3_600);
    grid.admin.rotate_token(second.info.id, Rotation { grace_s: 0 }).await.unwrap();
    assert_eq!(refusal(whoami(&second.token).await).0, 401);
    grid.admin.revoke_token(first.info.id).await.unwrap();
    assert_eq!(refusal(whoami(&first.token).await).0, 401);

    grid.admin.add_site(&NewSite { name: named("north") }).await.unwrap();
    assert_eq!(refusal(grid.admin.add_site(&NewSite { name: named("north") }).await).0, 409);
    let entries = grid.admin.audit_log(AuditFilter::default()).await.unwrap().entries;
    use AuditAction::*;
    let actions = Vec::from_iter(entries.iter().rev().map(|entry| entry.action));
    assert_eq!(actions, [AddVo, IssueToken, IssueToken, RotateToken, RotateToken, RevokeToken, AddSite]);

    grid.admin.revoke_token(entries[0].token.unwrap()).await.unwrap();
    grid.restart().await;
    assert_eq!(refusal(grid.admin.whoami().await).0, 401);
}

#[tokio::test]
async fn a_token_over_its_rate_is_refused_and_others_are_not() {
    let grid = Grid::start_with(|config| config.limits.requests_per_s = named("2")).await;
    let refused = eventually("a request is refused", async || grid.member.whoami().await.err()).await;
    assert_eq!(refusal::<()>(Err(refused)).0, 429);
    grid.admin.whoami().await.unwrap();
}

#[tokio::test]
async fn a_member_learns_of_no_other_vo_from_a_sites_summary() {
    let grid = Grid::start().await;
    let site = grid.add_site("north", 4).await;
    let mut call = serde_json::to_value(site.request(0)).unwrap();
    call["summary"]["detail"]["openings"][0]["vos"] = serde_json::json!(["demo", "other"]);
    site.client.sync(&serde_json::from_value(call).unwrap()).await.unwrap();
    let mentions = |sites| serde_json::to_string(&sites).unwrap().matches("other").count();
    assert_eq!([grid.admin.sites().await.unwrap(), grid.member.sites().await.unwrap()].map(mentions), [2, 0]);
}

#[tokio::test]
async fn a_drained_site_and_a_vo_at_its_quota_get_no_offers_even_after_a_restart() {
    let mut grid = Grid::start().await;
    let mut site = grid.add_site("north", 4).await;
    assert_eq!(grid.admin.set_draining(&site.name, true).await.unwrap().state, SiteState::Draining);
    grid.admin.set_share(&named("demo"), Share { max_jobs: Some(1), ..Share::default() }).await.unwrap();
    let (first, second) = (grid.submit().await, grid.submit().await);
    grid.restart().await;
    assert_eq!(site.all_orders().await, []);

    grid.admin.set_draining(&site.name, false).await.unwrap();
    let attempt = site.start(first).await;
    assert_eq!(site.all_orders().await, []);
    assert!(matches!(grid.member.explain(second).await.unwrap().standing, Standing::Quota { limit: 1, .. }));
    site.finish(attempt, 0).await;
    site.start(second).await;
}

#[tokio::test]
async fn usage_outlasts_the_jobs_that_retention_deletes() {
    let grid = Grid::start_with(|config| config.retention.jobs = Duration::ZERO).await;
    let (mut site, other) = (grid.add_site("north", 4).await, grid.add_vo("other").await);
    let running = site.start(grid.submit().await).await.job;
    for (client, cpus, code) in [(&grid.member, 2, 0), (&grid.member, 1, 1), (&other, 3, 0)] {
        let spec = JobSpec { resources: Resources { cpus, ..Resources::default() }, ..job() };
        let attempt = site.start(client.submit(&spec, None).await.unwrap().id).await;
        site.print(attempt, 0, b"output");
        site.finish(attempt, code).await;
    }
    let only_one = async || grid.admin.jobs(&Default::default()).await.ok().filter(|page| page.jobs.len() == 1);
    let left = eventually("the ended jobs are gone", only_one).await.jobs.remove(0);
    assert_eq!((left.id, left.state), (running, JobState::Running));
    grid.sql("DO $$ BEGIN ASSERT (SELECT count(*) FROM attempts) = 1 AND NOT EXISTS (TABLE log_chunks); END $$").await;

    let own = grid.member.usage(&UsageFilter::default()).await.unwrap().rows;
    assert_eq!(
        Vec::from_iter(own.iter().map(|row| (row.runs, row.failed_runs, row.core_s, row.cpu_s))),
        [(2, 1, 30.0, 8.0)]
    );
    let by_site =
        grid.admin.usage(&UsageFilter { by: Some("site".into()), ..UsageFilter::default() }).await.unwrap().rows;
    assert_eq!(Vec::from_iter(by_site.iter().map(|row| (&row.vo, row.core_s))), [(&None, 60.0)]);
    let long_ago = UsageFilter { until: Some(named("2001-01-01")), ..UsageFilter::default() };
    assert_eq!(grid.admin.usage(&long_ago).await.unwrap().rows, []);
}
