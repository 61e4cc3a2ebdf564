//! Late binding on live sites: jobs move to where they can start, and away from where they cannot.

use gridmoot_api::job::JobState;

use crate::support::{Federation, ended, eventually, output, reaches, shell, submit, until_exists};

#[tokio::test]
async fn a_queued_job_moves_to_a_site_that_frees_up_and_runs_once() {
    let federation = Federation::up(2, 1).await;
    let member = &federation.member;
    // A job takes a place in a site's queue within four of the federation's typical runs.
    output(member, submit(member, &shell("sleep 3")).await).await;
    let mut blockers = Vec::new();
    for gate in ["first", "second"].map(|name| federation.shared(name)) {
        let id = submit(member, &shell(&until_exists(&gate))).await;
        blockers.push((reaches(member, id, JobState::Running).await, gate));
    }

    let runs = federation.shared("runs");
    let mut spec = shell(&format!("echo $GRIDMOOT_SITE >>{}", runs.display()));
    let id = submit(member, &spec).await;
    let queued_at = reaches(member, id, JobState::Queued).await.site;
    // The scheduling clock counts whole seconds, and no job moves in the second that it was placed in.
    let placed = chrono::Utc::now().timestamp();
    eventually("the clock moves on", async || (chrono::Utc::now().timestamp() > placed).then_some(())).await;
    blockers.sort_by_key(|(blocker, _)| blocker.site == queued_at);
    let other = blockers[0].0.site.clone().unwrap();
    std::fs::write(&blockers[0].1, "").unwrap();
    output(member, id).await;

    // Had the first attempt stayed in its queue, it would run before this job.
    std::fs::write(&blockers[1].1, "").unwrap();
    spec.requires.sites = queued_at.into_iter().collect();
    spec.command = vec!["true".into()];
    output(member, submit(member, &spec).await).await;
    assert_eq!(std::fs::read_to_string(runs).unwrap(), format!("{other}\n"));
}

#[tokio::test]
async fn a_site_that_fails_every_job_takes_only_a_handful() {
    let federation = Federation::up(1, 2).await;
    let (config, taken) = (federation.private("hole.toml"), federation.shared("taken"));
    std::fs::write(&config, format!("prologue = 'echo >>{}; false'", taken.display())).unwrap();
    let arguments = ["--vo", "demo", "--scheduler", "builtin", "--cpus", "4", "--config", config.to_str().unwrap()];
    let _hole = federation.add_site("hole", |site| _ = site.args(arguments)).await;

    let mut jobs = Vec::new();
    for _ in 0..100 {
        jobs.push(submit(&federation.member, &shell("sleep 0.05")).await);
    }
    for id in jobs {
        assert_eq!(ended(&federation.member, id).await.state, JobState::Succeeded);
    }
    let taken = std::fs::read_to_string(taken).unwrap().lines().count();
    assert!((1..=12).contains(&taken), "it took {taken}");
}
