//! The contract's cases for the ways in which a job ends.

use gridmoot_api::ending::Ending;
use gridmoot_api::id::{AttemptId, JobId};
use gridmoot_api::job::LogStream::{Stderr, Stdout};
use gridmoot_api::spec::{JobSpec, Resources};
use gridmoot_api::sync::{Order, Refusal, Report};

use super::site::{CPUS, Site};
use crate::support::{command, eventually, shell};

fn with(resources: Resources, spec: JobSpec) -> JobSpec {
    JobSpec { resources, ..spec }
}

pub fn is_alive(pid: &str) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

pub async fn success_brings_output_and_a_clean_environment(site: &Site<'_>) {
    let resources = Resources { cpus: 2, memory_mb: 200, ..Resources::default() };
    let attempt = site.offer(with(resources, shell("env; id -u >&2; mkdir -p a/b; chmod 0 a")));
    site.succeeds(attempt).await;
    assert!(matches!(site.reports(attempt)[..], [Report::Accepted { .. }, Report::Started, Report::Ended { .. }]));
    let variables = site.log(attempt, Stdout);
    for expected in ["GRIDMOOT_CPUS=2", "GRIDMOOT_SITE=north", "FROM_PROLOGUE=yes"] {
        assert!(variables.lines().any(|line| line == expected), "{expected} is not in {variables}");
    }
    assert!(!variables.contains("BROKERS_SECRET"));
    assert_ne!(site.log(attempt, Stderr).trim().parse::<u32>().unwrap(), 0);
}

pub async fn each_failure_is_told_apart(site: &Site<'_>) {
    let resources = Resources::default();
    let hog = shell("x=$(head -c 150000000 /dev/zero | tr '\\0' a); sleep 170");
    let cases = [
        (shell("exit 3"), Ending::Exited { code: 3 }),
        (shell("exit 99"), Ending::Exited { code: 99 }),
        (shell("exit 100"), Ending::Exited { code: 100 }),
        (shell("kill -KILL $$"), Ending::Signal { signal: 9 }),
        (shell("kill -TERM 0"), Ending::Signal { signal: 15 }),
        (with(Resources { memory_mb: 64, ..resources }, hog), Ending::OutOfMemory),
        (command(&["no-such"]), Ending::StartFailed { message: "no-such: program not found on the job's PATH".into() }),
    ];
    for (attempt, expected) in cases.map(|(spec, expected)| (site.offer(spec), expected)) {
        assert_eq!(site.end(attempt).await.0, expected);
    }
    let too_wide = site.offer(with(Resources { cpus: CPUS + 1, ..resources }, shell("true")));
    assert!(matches!(site.final_report(too_wide).await, Report::Refused { cause: Refusal::Unfit, .. }));
}

/// Starts a process that leaves its parent and its session and shrugs SIGTERM off, and waits for its id.
fn detach(site: &Site, name: &str) -> String {
    let file = site.shared(name).display().to_string();
    format!(
        "(setsid sh -c 'trap \"\" TERM; echo $$ >{file}; exec sleep 170' &); until [ -s {file} ]; do sleep 0.05; done"
    )
}

pub async fn no_process_outlives_its_job(site: &Site<'_>) {
    let own_end = site.offer(shell(&detach(site, "own-end")));
    let brief = Resources { walltime_s: 2, ..Resources::default() };
    let walltime = site.offer(with(brief, shell(&format!("{}; sleep 170", detach(site, "walltime")))));
    let cancelled = site.offer(shell(&format!("{}; sleep 170", detach(site, "cancelled"))));
    site.has_begun("cancelled").await;
    site.order(Order::Cancel { attempt: cancelled });
    site.succeeds(own_end).await;
    assert_eq!(site.end(walltime).await.0, Ending::Walltime);
    assert_eq!(site.end(cancelled).await.0, Ending::Cancelled);
    for pid in ["own-end", "walltime", "cancelled"].into_iter().flat_map(|name| site.lines(name)) {
        assert!(!is_alive(&pid), "{pid} is left");
    }
}

pub async fn a_running_job_can_be_cancelled_but_not_withdrawn(site: &Site<'_>) {
    let mut spec = site.counted("kept");
    spec.command[2].insert_str(0, "echo early; ");
    let attempt = site.offer(spec);
    eventually("output comes while it runs", async || (site.log(attempt, Stdout) == "early\n").then_some(())).await;
    site.order(Order::Withdraw { attempt });
    // Orders are carried out in turn, so once this one is answered the withdrawal has been tried.
    site.succeeds(site.offer(shell("true"))).await;
    site.raise("kept.end");
    site.succeeds(attempt).await;
}

pub async fn an_order_may_come_early_or_twice(site: &Site<'_>) {
    let unseen = AttemptId { job: JobId::from_number(1), number: 1 };
    site.order(Order::Cancel { attempt: unseen });
    assert_eq!(site.final_report(unseen).await, Report::Withdrawn);
    site.offer_as(unseen, site.counted("unseen"));

    site.raise("twice.end");
    let twice = site.offer(site.counted("twice"));
    site.offer_as(twice, site.counted("twice"));
    site.succeeds(twice).await;
    site.offer_as(twice, site.counted("twice"));
    site.order(Order::Cancel { attempt: twice });
    site.succeeds(site.offer(shell("true"))).await;
    assert!(site.reports(unseen).iter().all(|report| *report == Report::Withdrawn));
    let reports = site.reports(twice);
    assert!(reports[2..].iter().all(|report| *report == reports[2]), "{reports:?}");
    assert_eq!((site.lines("unseen").len(), site.lines("twice").len()), (0, 1));
}
