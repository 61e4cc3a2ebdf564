//! One federation as a site of another.

use gridmoot_api::client::{Client, ClientError};
use gridmoot_api::ending::{Ending, Reason};
use gridmoot_api::id::JobId;
use gridmoot_api::job::{JobFilter, JobState};
use gridmoot_api::sync::{Order, Report};

use crate::logs::stdout;
use crate::site::{ScriptedSite, ended};
use crate::support::{Grid, eventually, job, named, refusal};

/// An upstream federation with no site but the downstream one, and that one's site.
async fn chain() -> (Grid, Grid, ScriptedSite) {
    let (up, mut down) = tokio::join!(Grid::start(), Grid::start());
    let mut site = down.add_site("north", 4).await;
    down.join(&up, "down").await;
    eventually("the peer shows its CPUs", async || {
        site.sync().await;
        up.admin.sites().await.ok()?.sites[0].summary.as_ref().filter(|summary| summary.load.cpus == 4).map(drop)
    })
    .await;
    (up, down, site)
}

async fn reaches(client: &Client, id: JobId, state: JobState) {
    eventually(&format!("{id} is {state}"), async || client.job(id).await.ok().filter(|job| job.state == state)).await;
}

async fn count(grid: &Grid) -> Result<usize, ClientError> {
    Ok(grid.admin.jobs(&JobFilter::default()).await?.jobs.len())
}

#[tokio::test]
async fn a_job_crosses_once_with_its_logs_although_both_ends_restart() {
    let (mut up, mut down, mut site) = chain().await;
    down.add_vo("other").await;
    assert_eq!(refusal(up.add_vo("other").await.submit(&job(), None).await), (422, "vo".into()));

    let id = up.submit().await;
    let offer = site.next_offer().await;
    assert_eq!(offer.user, named("demo@up"));
    site.report(offer.attempt, Report::Started);
    site.print(offer.attempt, 0, b"early");
    site.sync().await;
    eventually("the log crosses", async || (stdout(&up.member, id, 0, false).await == b"early").then_some(())).await;
    reaches(&up.member, id, JobState::Running).await;

    up.stop().await;
    let bulk = vec![b'x'; 3 << 20];
    for offset in [5, 5 + bulk.len()] {
        site.print(offer.attempt, offset as u64, &bulk);
        site.sync().await;
    }
    site.finish(offer.attempt, 7).await;
    down.restart().await;
    up.resume().await;
    let job = up.member.wait(id, 60).await.unwrap();
    assert_eq!((job.exit_code, job.site, job.usage.unwrap().cpu_s), (Some(7), Some(named("down")), 4.0));
    assert!(stdout(&up.member, id, 0, false).await == [b"early", &bulk[..], &bulk[..]].concat());
    assert_eq!(count(&down).await.unwrap(), 1);
}

#[tokio::test]
async fn a_cancel_crosses_and_a_withdrawal_spares_a_job_that_has_started() {
    let (up, down, mut site) = chain().await;
    let cancelled = up.submit().await;
    let attempt = site.next_offer().await.attempt;
    site.report(attempt, Report::Started);
    site.sync().await;
    up.member.cancel(cancelled).await.unwrap();
    assert_eq!(site.next_order().await, Order::Cancel { attempt });
    site.report(attempt, ended(Ending::Cancelled));
    site.sync().await;
    assert_eq!(up.member.wait(cancelled, 60).await.unwrap().reason, Some(Reason::Cancelled));

    let (spared, winner) = (up.submit().await, site.next_offer().await.attempt);
    let (returned, loser) = (up.submit().await, site.next_offer().await.attempt);
    let mut elsewhere = up.add_site("elsewhere", 4).await;
    up.admin.set_draining(&named("down"), true).await.unwrap();
    let orders = [site.next_order().await, site.next_order().await];
    assert!([winner, loser].iter().all(|&attempt| orders.contains(&Order::Withdraw { attempt })), "{orders:?}");
    site.report(winner, Report::Started);
    site.report(loser, Report::Withdrawn);
    site.sync().await;
    elsewhere.start(returned).await;
    assert_eq!(down.admin.job(loser.job).await.unwrap().state, JobState::Cancelled);
    assert_eq!(site.all_orders().await, []);
    site.finish(winner, 0).await;
    reaches(&up.member, spared, JobState::Succeeded).await;
}

#[tokio::test]
async fn a_job_that_a_peer_s_site_may_have_started_is_not_run_again() {
    let (up, down, mut site) = chain().await;
    let id = up.submit().await;
    site.next_offer().await;
    down.admin.remove_site(&site.name).await.unwrap();
    let job = up.member.wait(id, 60).await.unwrap();
    assert_eq!((job.reason, job.attempts), (Some(Reason::Lost), 1));
}

#[tokio::test]
async fn an_offer_for_a_vo_that_is_no_longer_granted_is_refused() {
    let (up, mut down, _site) = chain().await;
    down.stop().await;
    let id = up.submit().await;
    down.config.peers.get_mut("up").unwrap().vos = [named("other")].into();
    down.resume().await;
    let outcome =
        eventually("the offer is answered", async || up.member.attempts(id).await.ok()?.attempts.pop()?.outcome);
    assert_eq!(outcome.await, "refused: the VO demo is not granted to this peer");
    assert_eq!(count(&down).await.unwrap(), 0);
}
