//! Arrays: one request, many elements.

use gridmoot_api::array::{ArraySpec, ElementFilter};
use gridmoot_api::id::JobId;
use gridmoot_api::job::{JobState, LogStream};
use gridmoot_api::spec::JobSpec;
use gridmoot_api::tally::Tally;

use crate::support::*;

fn array(count: u32, max_running: Option<u32>, script: &str) -> JobSpec {
    JobSpec { array: Some(ArraySpec { count: Some(count), indices: None, max_running }), ..shell(script) }
}

fn lines(indices: impl IntoIterator<Item = u32>) -> String {
    indices.into_iter().map(|index| format!("{index}\n")).collect()
}

async fn elements_reach(federation: &Federation, id: JobId, wanted: impl Fn(Tally) -> bool) -> Tally {
    let tally = async || federation.member.job(id).await.ok()?.elements.filter(|&tally| wanted(tally));
    eventually("the array has come far enough", tally).await
}

#[tokio::test]
async fn an_array_is_waited_for_and_only_its_failures_run_again() {
    let federation = Federation::up(2, 2).await;
    let fixed = federation.shared("fixed");
    let script =
        format!("echo $GRIDMOOT_ARRAY_INDEX; [ -e {} ] || [ $((GRIDMOOT_ARRAY_INDEX % 8)) != 3 ]", fixed.display());
    let first = federation.cli(&["submit", "--array=20", "--wait", "--", "sh", "-c", &script]);
    assert_eq!((first.code, &first.stdout), (Some(1), &lines(0..20)), "{first:?}");
    assert!(first.stderr.contains("3 of its 20 elements failed"), "{first:?}");

    let id = first.stderr.split_whitespace().last().unwrap();
    let failed = federation.cli(&["jobs", "--array", id, "--state=failed", "--json"]).json();
    let indices = failed["jobs"].as_array().unwrap().iter().map(|job| &job["env"]["GRIDMOOT_ARRAY_INDEX"]);
    assert_eq!(indices.collect::<Vec<_>>(), ["3", "11", "19"]);

    std::fs::write(fixed, "").unwrap();
    assert_eq!(federation.cli(&["rerun", id, "--wait"]).ok(), lines([3, 11, 19]));
    assert!(federation.cli(&["submit", "--array=1000001", "--", "true"]).failure().contains("array.count"));
}

#[tokio::test]
async fn each_element_runs_once_and_under_the_cap_though_the_brokers_are_killed() {
    let mut federation = Federation::up(2, 4).await;
    let (ledger, seats) = (federation.shared("ledger"), federation.shared("seat"));
    // Only three can hold a seat at once, so a fourth would fail.
    let script = format!(
        "for n in 1 2 3; do mkdir {seats}$n 2>/dev/null || continue
           echo $GRIDMOOT_ARRAY_INDEX | tee -a {ledger}; sleep 0.05; exec rmdir {seats}$n
         done; exit 1",
        seats = seats.display(),
        ledger = ledger.display(),
    );
    let id = submit(&federation.member, &array(60, Some(3), &script)).await;
    for succeeded in [10, 30] {
        elements_reach(&federation, id, |tally| tally.succeeded >= succeeded).await;
        federation.restart().await;
    }
    assert_eq!(output(&federation.member, id).await, lines(0..60));
    assert_eq!(std::fs::read_to_string(ledger).unwrap().lines().count(), 60);
    assert_eq!(federation.member.job(id).await.unwrap().elements, Some(Tally { succeeded: 60, ..Tally::default() }));
}

#[tokio::test]
async fn a_million_elements_spread_over_the_sites_and_are_cancelled_unexpanded() {
    let federation = Federation::up(2, 2).await;
    let member = &federation.member;
    let id = submit(member, &array(1_000_000, None, &until_exists(&federation.shared("never")))).await;
    assert!(elements_reach(&federation, id, |tally| tally.running == 4).await.waiting > 990_000);
    let running = ElementFilter { state: Some("running".into()), ..ElementFilter::default() };
    let running = member.elements(id, &running).await.unwrap().jobs;
    assert!(running.iter().any(|element| element.site != running[0].site));
    assert_eq!(refusal(member.rerun(id, None).await).status, 409);

    member.cancel(id).await.unwrap();
    let cancelled = ended(member, id).await;
    assert_eq!(cancelled.state, JobState::Cancelled);
    assert_eq!(cancelled.elements, Some(Tally { cancelled: 1_000_000, ..Tally::default() }));
    assert_eq!(log(member, id, LogStream::Stdout).await, "");
}
