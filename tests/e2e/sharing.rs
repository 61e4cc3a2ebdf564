//! VOs that share a federation, and the commands that govern and explain it.

use futures_util::{StreamExt, stream};
use gridmoot_api::job::{JobFilter, JobState};

use crate::support::*;

#[tokio::test]
async fn a_flood_from_one_vo_does_not_hold_back_another() {
    if !is_root("two VOs at one site") {
        return;
    }
    let federation = Federation::up(0, 1).await;
    let (flooder, latecomer) = (&federation.member, federation.add_vo("other").await);
    let _site = federation
        .add_site("north", |site| {
            site.args(["--scheduler", "builtin", "--cpus", "2", "--vo", "demo=nobody", "--vo", "other=daemon"]);
        })
        .await;
    let flood = command(&["sleep", "1"]);
    stream::iter(0..10_000).for_each_concurrent(64, async |_| _ = submit(flooder, &flood).await).await;

    // In order of submission, this job's turn would come after more than an hour.
    assert_eq!(output(&latecomer, submit(&latecomer, &command(&["echo", "through"])).await).await, "through\n");
    let pending = JobFilter { state: Some("pending".into()), limit: Some(1000), ..JobFilter::default() };
    assert_eq!(flooder.jobs(&pending).await.unwrap().jobs.len(), 1000);
}

#[tokio::test]
async fn draining_and_quotas_are_explained_and_usage_is_accounted() {
    let federation = Federation::up(1, 2).await;
    let (member, cli) = (&federation.member, |arguments: &[&str]| federation.cli(arguments));
    let site = federation.admin.sites().await.unwrap().sites.remove(0).name.to_string();
    assert!(cli(&["submit", "--dry-run", "--", "true"]).ok().contains(&format!("it can start now at {site}")));
    assert!(cli(&["submit", "--dry-run", "--cpus", "3", "--", "true"]).failure().contains("resources.cpus"));
    assert!(member.jobs(&JobFilter::default()).await.unwrap().jobs.is_empty());

    cli(&["admin", "site", "drain", &site]).ok();
    let vo = cli(&["admin", "vo", "set", "demo", "--weight", "3", "--max-jobs", "1", "--json"]).json();
    assert_eq!(vo["share"], serde_json::json!({"weight": 3, "max_jobs": 1, "max_cpus": null}));
    let first = submit(member, &shell(&until_exists(&federation.shared("go")))).await;
    assert!(cli(&["explain", &first.to_string()]).ok().contains("is draining"));
    cli(&["admin", "site", "resume", &site]).ok();
    reaches(member, first, JobState::Running).await;

    let second = submit(member, &command(&["true"])).await;
    assert!(cli(&["explain", &second.to_string()]).ok().contains("quota of 1"));
    let vo = cli(&["admin", "vo", "set", "demo", "--max-jobs", "none", "--json"]).json();
    assert_eq!(vo["share"], serde_json::json!({"weight": 3, "max_jobs": null, "max_cpus": null}));
    output(member, second).await;
    assert!(cli(&["explain", &second.to_string()]).ok().contains(&format!("it ran at {site}")));

    assert!(cli(&["usage", "--by", "vo", "--csv"]).ok().lines().nth(1).unwrap().starts_with("\"demo\",1,0,"));
    assert_eq!(cli(&["usage", "--json"]).json()["rows"][0]["site"], site);
    assert!(cli(&["admin", "audit"]).ok().contains("drain_site"));
}
