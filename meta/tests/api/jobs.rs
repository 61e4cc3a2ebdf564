//! Submitting, reading, listing and cancelling.

use std::collections::BTreeSet;

use futures_util::future::join_all;
use gridmoot_api::admin::Role;
use gridmoot_api::client::{Client, send};
use gridmoot_api::ending::{Ending, Reason};
use gridmoot_api::explain::Standing;
use gridmoot_api::id::JobId;
use gridmoot_api::job::{JobFilter, JobState};
use gridmoot_api::limits;
use gridmoot_api::spec::{JobSpec, Resources};
use gridmoot_api::sync::{Order, Report};
use reqwest::Method;

use crate::site::ended;
use crate::support::{Grid, job, named, refusal};

#[tokio::test]
async fn a_job_goes_to_a_site_and_its_end_comes_back() {
    let grid = Grid::start().await;
    let mut site = grid.add_site("north", 4).await;
    let spec = JobSpec { command: vec!["echo".into(), "'$(é)\"\n".into()], name: Some("<b>".into()), ..job() };
    assert_eq!(grid.member.dry_run(&spec).await.unwrap().standing, Standing::CanStart { site: named("north") });
    let submitted = grid.member.submit(&spec, None).await.unwrap();
    let id = submitted.id;

    let offer = site.next_offer().await;
    assert_eq!((offer.attempt.job, &offer.spec, offer.submitted_at), (id, &spec, submitted.submitted_at));
    assert_eq!(grid.member.job(id).await.unwrap().state, JobState::Queued);
    site.report(offer.attempt, Report::Started);
    site.sync().await;
    assert_eq!(grid.member.wait(id, 1).await.unwrap().state, JobState::Running);
    assert!(matches!(grid.member.explain(id).await.unwrap().standing, Standing::Running { .. }));

    let (job, ()) = tokio::join!(grid.member.wait(id, 60), site.finish(offer.attempt, 3));
    let job = job.unwrap();
    assert_eq!((job.state, job.exit_code, job.site), (JobState::Failed, Some(3), Some(named("north"))));
    assert!(Some(job.submitted_at) <= job.started_at && job.started_at <= job.ended_at);
    assert!(matches!(grid.member.explain(id).await.unwrap().standing, Standing::Ran { .. }));
    let attempts = grid.member.attempts(id).await.unwrap().attempts;
    assert_eq!(Vec::from_iter(attempts.iter().map(|attempt| attempt.outcome.as_deref())), [Some("exited with code 3")]);
}

#[tokio::test]
async fn a_key_makes_one_job_for_each_user_however_often_it_is_sent() {
    let mut grid = Grid::start().await;
    grid.add_site("north", 1).await;
    let spec = JobSpec { params: [("n".into(), 2.638_344_616_030_823e-256)].into(), ..job() };
    let repeats = join_all((0..50).map(|_| grid.member.submit(&spec, Some("k")))).await;
    let ids: BTreeSet<_> = repeats.into_iter().map(|job| job.unwrap().id).collect();
    assert_eq!(ids.len(), 1);

    grid.restart().await;
    assert!(ids.contains(&grid.member.submit(&spec, Some("k")).await.unwrap().id));
    assert_eq!(refusal(grid.member.submit(&job(), Some("k")).await), (422, "Idempotency-Key".into()));
    let colleague = grid.client(&grid.token(Role::Member { vo: named("demo"), user: named("ada") }).await);
    assert!(!ids.contains(&colleague.submit(&spec, Some("k")).await.unwrap().id));
    assert_eq!(grid.admin.jobs(&JobFilter::default()).await.unwrap().jobs.len(), 2);
}

#[tokio::test]
async fn bad_requests_get_problem_documents_that_name_the_field() {
    let mut grid = Grid::start().await;
    grid.add_site("north", 4).await;
    // Admission rests on the stored summary now.
    grid.restart().await;
    let wide = JobSpec { resources: Resources { cpus: 5, ..Resources::default() }, ..job() };
    assert_eq!(refusal(grid.member.submit(&wide, None).await), (422, "resources.cpus".into()));
    assert_eq!(refusal(grid.add_vo("unwelcome").await.submit(&job(), None).await), (422, "vo".into()));

    let deep = format!(r#"{{"command": {}"#, "[".repeat(100_000));
    let bodies =
        [("{", 400, "body"), (r#"{"command": ["a"], "colour": 1}"#, 400, "colour"), (&deep, 400, "command[0]")];
    for (body, status, field) in bodies {
        let request = grid.member.request(Method::POST, &["v1", "jobs"]).body(body.to_owned());
        assert_eq!(refusal(send(request).await), (status, field.into()));
    }
    let oversized = grid.member.request(Method::POST, &["v1", "jobs"]).header("content-length", limits::JOB_BYTES + 1);
    let never_sent = futures_util::stream::pending::<std::io::Result<Vec<u8>>>();
    assert_eq!(refusal(send(oversized.body(reqwest::Body::wrap_stream(never_sent))).await).0, 413);

    for (field, value) in
        [("limit", "1001"), ("limit", "x"), ("state", "done"), ("cursor", "1"), ("name", "\0"), ("a", "1")]
    {
        let request = grid.member.request(Method::GET, &["v1", "jobs"]).query(&[(field, value)]);
        assert_eq!(refusal(send(request).await), (400, field.into()));
    }
    for path in [&["v1", "jobs", "17"][..], &["v1", "nothing"]] {
        assert_eq!(refusal(send(grid.member.request(Method::GET, path)).await).0, 404);
    }
    assert!(grid.admin.jobs(&JobFilter::default()).await.unwrap().jobs.is_empty());
}

async fn listed(client: &Client, mut filter: JobFilter) -> Vec<JobId> {
    let mut ids = Vec::new();
    loop {
        let page = client.jobs(&JobFilter { limit: Some(2), ..filter.clone() }).await.unwrap();
        ids.extend(page.jobs.iter().map(|job| job.id));
        filter.cursor = page.next_cursor;
        if filter.cursor.is_none() {
            ids.reverse();
            return ids;
        }
    }
}

#[tokio::test]
async fn lists_are_filtered_paged_and_confined_to_the_caller() {
    let grid = Grid::start().await;
    let (mut site, other) = (grid.add_site("north", 1).await, grid.add_vo("other").await);
    let mut ids = Vec::new();
    for (client, name) in
        [(&grid.member, "a%"), (&grid.member, "ab"), (&other, "a%b"), (&grid.member, "b"), (&other, "c")]
    {
        ids.push(client.submit(&JobSpec { name: Some(name.into()), ..job() }, None).await.unwrap().id);
        if let [first] = ids[..] {
            site.free_cpus = 0;
            site.start(first).await;
        }
    }
    grid.member.cancel(ids[3]).await.unwrap();

    let (all, these) = (JobFilter::default, |places: &[usize]| Vec::from_iter(places.iter().map(|&place| ids[place])));
    assert_eq!(listed(&grid.admin, all()).await, ids);
    assert_eq!(listed(&grid.member, all()).await, these(&[0, 1, 3]));
    assert_eq!(listed(&grid.member, JobFilter { vo: Some(named("other")), ..all() }).await, []);
    assert_eq!(listed(&grid.admin, JobFilter { user: Some(named("other")), ..all() }).await, these(&[2, 4]));
    assert_eq!(listed(&grid.admin, JobFilter { name: Some("a%".into()), ..all() }).await, these(&[0, 2]));
    let states = Some("Running, cancelled,running".into());
    assert_eq!(listed(&grid.admin, JobFilter { state: states, ..all() }).await, these(&[0, 3]));
    let operator = grid.client(&grid.token(Role::Operator { site: named("north") }).await);
    assert_eq!(listed(&operator, JobFilter { state: Some("running,cancelled".into()), ..all() }).await, these(&[0]));
}

#[tokio::test]
async fn a_job_can_be_cancelled_in_each_state() {
    let grid = Grid::start().await;
    let mut site = grid.add_site("north", 4).await;
    let reason = async |id| grid.member.job(id).await.unwrap().reason;

    let unsent = grid.submit().await;
    assert_eq!(grid.member.cancel(unsent).await.unwrap().state, JobState::Cancelled);
    assert_eq!(site.all_orders().await, []);
    assert!(matches!(grid.member.explain(unsent).await.unwrap().standing, Standing::NeverRan { .. }));

    let queued = grid.submit().await;
    let attempt = site.next_offer().await.attempt;
    let job = grid.member.cancel(queued).await.unwrap();
    assert_eq!((job.state, job.cancel_requested), (JobState::Queued, true));
    assert_eq!(site.next_order().await, Order::Cancel { attempt });
    site.report(attempt, Report::Withdrawn);
    site.sync().await;
    assert_eq!(reason(queued).await, Some(Reason::Cancelled));

    let running = grid.submit().await;
    let attempt = site.start(running).await;
    grid.member.cancel(running).await.unwrap();
    assert_eq!(site.next_order().await, Order::Cancel { attempt });
    site.report(attempt, ended(Ending::Cancelled));
    site.sync().await;
    assert_eq!(grid.member.cancel(running).await.unwrap().reason, Some(Reason::Cancelled));
}

#[tokio::test]
async fn a_vo_at_its_limit_of_jobs_is_told_to_come_back() {
    let mut grid = Grid::start_with(|config| config.limits.jobs_per_vo = 2).await;
    grid.add_site("north", 1).await;
    let (_, second) = (grid.submit().await, grid.submit().await);
    grid.restart().await;
    let answer = grid.member.request(Method::POST, &["v1", "jobs"]).json(&job()).send().await.unwrap();
    assert_eq!((answer.status().as_u16(), answer.headers().contains_key("retry-after")), (429, true));
    grid.add_vo("other").await.submit(&job(), None).await.unwrap();
    grid.member.cancel(second).await.unwrap();
    grid.submit().await;
}
