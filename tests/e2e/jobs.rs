//! Jobs from REST to the built-in scheduler and back.

use std::collections::BTreeSet;

use futures_util::future::join_all;
use futures_util::{StreamExt, TryStreamExt};
use gridmoot_api::ending::Reason;
use gridmoot_api::job::{JobFilter, JobState, LogRange, LogStream};
use gridmoot_api::spec::{JobSpec, Resources};
use nix::sys::signal::Signal;

use crate::support::*;

#[tokio::test]
async fn two_hundred_jobs_run_on_several_sites_with_the_right_output() {
    let federation = Federation::up(3, 4).await;
    let member = &federation.member;
    let specs: Vec<_> = (0..200).map(|index| shell(&format!("sleep 0.02; echo out {index}; echo err >&2"))).collect();
    let ids = join_all(specs.iter().map(|spec| submit(member, spec))).await;
    for (index, &id) in ids.iter().enumerate() {
        assert_eq!(output(member, id).await, format!("out {index}\n"));
        assert_eq!(log(member, id, LogStream::Stderr).await, "err\n");
    }

    let mut filter = JobFilter { state: Some("succeeded".into()), limit: Some(64), ..JobFilter::default() };
    let mut listed = Vec::new();
    loop {
        let page = member.jobs(&filter).await.unwrap();
        listed.extend(page.jobs);
        filter.cursor = page.next_cursor;
        if filter.cursor.is_none() {
            break;
        }
    }
    assert_eq!(listed.len(), 200);
    assert_eq!(listed.iter().map(|job| job.id).collect::<BTreeSet<_>>(), ids.into_iter().collect());
    assert!(listed.iter().map(|job| &job.site).collect::<BTreeSet<_>>().len() > 1, "one site ran them all");
}

#[tokio::test]
async fn endings_are_told_apart_and_text_arrives_intact() {
    let federation = Federation::up(1, 8).await;
    let member = &federation.member;
    let slow = JobSpec { resources: Resources { walltime_s: 1, ..Resources::default() }, ..shell("sleep 600") };
    let cases = [
        (shell("exit 3"), Reason::Exited, Some(3), None),
        (shell("kill -SEGV $$"), Reason::Signal, None, Some(11)),
        (slow, Reason::Walltime, None, None),
        (command(&["no-such-program"]), Reason::StartFailed, None, None),
    ];
    for (spec, reason, exit_code, signal) in cases {
        let job = ended(member, submit(member, &spec).await).await;
        assert_eq!(
            (job.state, job.reason, job.exit_code, job.signal),
            (JobState::Failed, Some(reason), exit_code, signal)
        );
        if reason == Reason::StartFailed {
            assert!(job.message.unwrap().contains("no-such-program"));
        }
    }

    let texts = ["it's", "\"q\"", "$(touch x) `id` $HOME", "a\nb\n", "ünï ✓ 日本", "", "-n", "*", "\\", "%j;&|"];
    let mut spec = command(&[&["printf", "[%s]"], &texts[..]].concat());
    assert_eq!(output(member, submit(member, &spec).await).await, texts.map(|text| format!("[{text}]")).concat());
    spec = JobSpec { env: [("TEXT".into(), texts.concat())].into(), ..command(&["printenv", "TEXT"]) };
    assert_eq!(output(member, submit(member, &spec).await).await, texts.concat() + "\n");
}

#[tokio::test]
async fn a_job_is_cancelled_in_any_state_and_only_a_started_one_has_run() {
    let federation = Federation::up(0, 1).await;
    let member = &federation.member;
    let mut site =
        federation.add_site("north", |site| _ = site.args(["--vo=demo", "--scheduler=builtin", "--cpus=1"])).await;
    let ran = federation.shared("ran");
    let marking = |mark: &str| shell(&format!("echo {mark} $$ >> {}; exec sleep 600", ran.display()));
    let cancelled = async |id| {
        let job = ended(member, id).await;
        assert_eq!((job.state, job.reason, job.exit_code), (JobState::Cancelled, Some(Reason::Cancelled), None));
        assert_eq!(member.cancel(id).await.unwrap().state, JobState::Cancelled, "a repeat changes nothing");
    };

    let running = submit(member, &marking("running")).await;
    let record =
        eventually("it runs", async || std::fs::read_to_string(&ran).ok().filter(|text| text.ends_with('\n'))).await;
    let behind = submit(member, &marking("behind")).await;
    member.cancel(behind).await.unwrap();
    cancelled(behind).await;
    member.cancel(running).await.unwrap();
    cancelled(running).await;
    let pid = record.split_whitespace().last().unwrap();
    assert!(!std::path::Path::new("/proc").join(pid).exists(), "the job's process outlived its cancel");

    let done = submit(member, &command(&["true"])).await;
    output(member, done).await;
    assert_eq!(member.cancel(done).await.unwrap().state, JobState::Succeeded);
    assert_eq!(std::fs::read_to_string(&ran).unwrap(), record);

    // A stopped broker holds its offer unread, which keeps the job queued.
    site.signal(Signal::SIGSTOP);
    let queued = submit(member, &command(&["sleep", "600"])).await;
    reaches(member, queued, JobState::Queued).await;
    let pending = submit(member, &marking("pending")).await;
    assert_eq!(member.job(pending).await.unwrap().state, JobState::Pending);
    member.cancel(pending).await.unwrap();
    member.cancel(queued).await.unwrap();
    site.signal(Signal::SIGCONT);
    cancelled(queued).await;
    cancelled(pending).await;
    assert_eq!(std::fs::read_to_string(&ran).unwrap(), record);
}

#[tokio::test]
async fn a_log_is_followed_while_its_job_runs() {
    let federation = Federation::up(1, 1).await;
    let (member, go) = (&federation.member, federation.shared("go"));
    let id = submit(member, &shell(&format!("echo first; {}; echo second", until_exists(&go)))).await;
    let mut chunks = member.log(id, LogStream::Stdout, LogRange { offset: 0, follow: true }).await.unwrap().boxed();
    assert_eq!(chunks.try_next().await.unwrap().unwrap(), "first\n");
    std::fs::write(go, "").unwrap();
    assert_eq!(chunks.try_collect::<Vec<_>>().await.unwrap().concat(), b"second\n");
}

#[tokio::test]
async fn an_impossible_job_is_refused_with_the_unmet_requirement() {
    let federation = Federation::up(2, 4).await;
    let cases = [
        (r#"{"command": ["true"], "resources": {"cpus": 5}}"#, "resources.cpus"),
        (r#"{"command": ["true"], "resources": {"gpus": 64}}"#, "resources.gpus"),
        (r#"{"command": ["true"], "resources": {"nodes": 2}}"#, "resources.nodes"),
        (r#"{"command": ["true"], "resources": {"memory_mb": 1000000000}}"#, "resources.memory_mb"),
        (r#"{"command": ["true"], "requires": {"arch": "vax"}}"#, "requires.arch"),
        (r#"{"command": ["true"], "requires": {"features": ["warp"]}}"#, "requires.features"),
        (r#"{"command": ["true"], "requires": {"sites": ["atlantis"]}}"#, "requires.sites"),
    ];
    for (body, field) in cases {
        let problem = refusal(federation.member.submit(&serde_json::from_str(body).unwrap(), None).await);
        assert_eq!((problem.status / 100, problem.field.as_deref()), (4, Some(field)), "{problem}");
    }
    assert_eq!(federation.member.jobs(&JobFilter::default()).await.unwrap().jobs, []);
}
