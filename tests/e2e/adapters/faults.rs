//! The contract's cases for a broker or a scheduler that fails.

use gridmoot_api::ending::Ending;
use gridmoot_api::id::AttemptId;
use gridmoot_api::spec::{JobSpec, Resources};
use gridmoot_api::sync::{Order, Report};

use super::endings::is_alive;
use super::site::{CPUS, Site};
use crate::support::{command, eventually, run};

fn remove(site: &Site, attempt: AttemptId) {
    if let Some((system, testbed)) = site.batch {
        testbed.shell(&format!("tag={attempt}; {}", system.remove));
    }
}

/// Fills the cluster with one job, which runs until `NAME.end` is raised.
async fn block(site: &Site<'_>, name: &str) -> AttemptId {
    let attempt =
        site.offer(JobSpec { resources: Resources { cpus: CPUS, ..Resources::default() }, ..site.counted(name) });
    site.has_begun(name).await;
    attempt
}

async fn calls_reach(site: &Site<'_>, program: &str, more: usize) {
    let count = || site.lines("calls").iter().filter(|call| *call == program).count();
    let goal = count() + more;
    eventually(&format!("{program} is called"), async || (count() >= goal).then_some(())).await;
}

pub async fn a_running_job_is_removed_behind_the_brokers_back(site: &Site<'_>) {
    let mut spec = site.counted("removed");
    spec.command[2].insert_str(0, &format!("echo $PPID >{}; ", site.shared("runner").display()));
    let attempt = site.offer(spec);
    let pid = site.has_begun("removed").await;
    match site.batch {
        Some(_) => remove(site, attempt),
        None => {
            drop(run(std::process::Command::new("sh").args(["-c", "kill -KILL $0"]).args(site.lines("runner"))).ok())
        }
    }
    assert!(matches!(site.end(attempt).await.0, Ending::Lost { .. }), "{:?}", site.reports(attempt));
    eventually("the job is gone", async || (!is_alive(&pid)).then_some(())).await;
    assert_eq!(site.lines("removed").len(), 1);
}

pub async fn queued_jobs_are_recalled_removed_and_outlive_the_broker(site: &mut Site<'_>) {
    let blocker = block(site, "blocker").await;
    let names = ["withdrawn", "recalled", "dropped", "waiting"];
    let [withdrawn, cancelled, dropped, waiting] = names.map(|name| site.offer(site.counted(name)));
    for (name, attempt) in names.into_iter().zip([withdrawn, cancelled, dropped, waiting]) {
        site.raise(&format!("{name}.end"));
        site.until_listed(attempt, true).await;
    }
    site.order(Order::Withdraw { attempt: withdrawn });
    assert_eq!(site.final_report(withdrawn).await, Report::Withdrawn);
    remove(site, dropped);

    site.broker.restart();
    site.order(Order::Cancel { attempt: cancelled });
    assert_eq!(site.final_report(cancelled).await, Report::Withdrawn);
    site.until_listed(withdrawn, false).await;
    site.until_listed(cancelled, false).await;
    assert!(site.lines("waiting").is_empty(), "the blocker still holds its CPUs");

    // The blocker ends while no broker runs.
    assert!(site.broker.terminate().success());
    let pid = site.has_begun("blocker").await;
    assert!(is_alive(&pid));
    site.raise("blocker.end");
    eventually("the blocker exits", async || (!is_alive(&pid)).then_some(())).await;
    site.broker.restart();
    for attempt in [blocker, dropped, waiting] {
        site.succeeds(attempt).await;
    }
    assert_eq!(names.map(|name| site.lines(name).len()), [0, 0, 1, 1]);
    assert_eq!(site.lines("blocker").len(), 1);
}

pub async fn the_broker_is_killed_while_it_submits(site: &mut Site<'_>) {
    site.raise("stall");
    let names = ["in-hand", "next"];
    let attempts = names.map(|name| site.offer(site.counted(name)));
    site.until_listed(attempts[0], true).await;
    site.broker.kill();
    site.lower("stall");
    site.broker.restart();
    for (name, attempt) in names.into_iter().zip(attempts) {
        site.raise(&format!("{name}.end"));
        site.succeeds(attempt).await;
        assert_eq!(site.lines(name).len(), 1);
    }
}

pub async fn the_scheduler_is_down_and_then_hangs(site: &Site<'_>) {
    let query = site.batch.unwrap().0.queries[0];
    let running = site.offer(site.counted("through"));
    site.has_begun("through").await;
    site.raise("down");
    let offered = site.offer(site.counted("later"));
    calls_reach(site, query, 3).await;
    site.raise("hang");
    site.lower("down");
    calls_reach(site, query, 1).await;

    // The end comes by call-back, since no query can tell it.
    site.raise("through.end");
    site.succeeds(running).await;
    site.lower("hang");
    site.raise("later.end");
    site.succeeds(offered).await;
    assert_eq!(site.lines("later").len(), 1);
}

pub async fn queries_do_not_grow_with_the_queue(site: &Site<'_>) {
    const JOBS: usize = 1_000;
    let system = site.batch.unwrap().0;
    block(site, "last").await;
    let submissions = || site.lines("calls").iter().filter(|call| *call == system.submit).count();
    let before = submissions();
    let attempts: Vec<_> = (0..JOBS).map(|_| site.offer(command(&["true"]))).collect();
    eventually("all are submitted", async || (submissions() >= before + JOBS).then_some(())).await;
    site.until_listed(attempts[JOBS - 1], true).await;

    let start = site.lines("calls").len();
    calls_reach(site, system.queries[0], 2).await;
    let calls = site.lines("calls").split_off(start);
    let cycles = calls.iter().filter(|call| *call == system.queries[0]).count();
    assert!(calls.len() <= (cycles + 1) * system.queries.len(), "{calls:?}");
    assert_eq!(submissions(), before + JOBS);
    assert!(attempts.iter().all(|&attempt| site.reports(attempt).len() == 1));
}
