//! Workflows: graphs of jobs, on sites that fail.

use gridmoot_api::client::Client;
use gridmoot_api::job::JobState;
use gridmoot_api::workflow::{Workflow, WorkflowFilter, WorkflowId, WorkflowSpec};
use serde_json::{Value, json};

use crate::support::*;

fn spec(tasks: Value) -> WorkflowSpec {
    serde_json::from_value(json!({"tasks": tasks})).unwrap()
}

async fn finished(member: &Client, id: WorkflowId) -> Workflow {
    let head = async || member.wait_for_workflow(id, 5).await.ok().filter(|head| head.state.is_final());
    eventually("the workflow ends", head).await;
    member.workflow(id).await.unwrap()
}

#[tokio::test]
async fn a_failure_cancels_its_descendants_alone_and_resuming_runs_only_what_is_left() {
    let federation = Federation::up(2, 2).await;
    let (file, ledger, fixed) =
        (federation.shared("flow.toml"), federation.shared("ledger"), federation.shared("fixed"));
    let task = |name: &str, test: &str, rest: &str| {
        format!("[tasks.{name}]\ncommand = ['sh', '-c', 'echo {name} >> {}; {test}']\n{rest}\n", ledger.display())
    };
    let tasks = [
        task("first", "true", ""),
        task("flaky", &format!("[ -e {} ]", fixed.display()), "after = ['first']\nretries = 1"),
        task("aside", "true", "after = ['first']"),
        task("last", "true", "after = ['flaky', 'aside']"),
    ];
    std::fs::write(&file, tasks.concat()).unwrap();
    let ran = federation.cli(&["workflow", "submit", file.to_str().unwrap(), "--wait"]);
    assert!(ran.code == Some(1) && ran.stdout.contains("cancelled because flaky did not succeed"), "{ran:?}");

    let id: WorkflowId = ran.stderr.split_whitespace().last().unwrap().parse().unwrap();
    let failed = federation.member.workflow(id).await.unwrap();
    let states = ["first", "flaky", "aside", "last"].map(|name| failed.tasks[name].state);
    assert_eq!(states, [JobState::Succeeded, JobState::Failed, JobState::Succeeded, JobState::Cancelled]);
    let tries = federation.member.attempts(failed.tasks["flaky"].id).await.unwrap().attempts;
    let sites: Vec<_> = tries.iter().filter(|it| it.started_at.is_some()).map(|it| &it.site).collect();
    assert!(sites.len() == 2 && sites[0] != sites[1], "{tries:?}");

    std::fs::write(fixed, "").unwrap();
    let resumed = federation.cli(&["workflow", "resume", &id.to_string(), "--wait", "--json"]).json();
    assert_eq!(resumed["critical_path"], json!(["first", "flaky", "last"]));
    assert_eq!(resumed["tasks"]["last"]["after"].as_array().unwrap().len(), 2);
    let ledger = std::fs::read_to_string(ledger).unwrap();
    assert_eq!(["first", "flaky", "aside", "last"].map(|name| ledger.matches(name).count()), [1, 3, 1, 1]);
    assert!(federation.cli(&["workflow", "resume", &id.to_string()]).failure().contains("has succeeded"));
    assert!(federation.cli(&["workflow", "list"]).ok().contains("4/4"));
    assert!(federation.cli(&["status", &id.to_string()]).failure().contains("is a workflow"));
}

#[tokio::test]
async fn a_bad_graph_is_refused_whole_and_a_good_one_is_forecast_and_cancelled() {
    let federation = Federation::up(1, 2).await;
    let member = &federation.member;
    let after = |name: &str| json!({"command": ["true"], "after": [name]});
    let blocker = serde_json::to_value(shell(&until_exists(&federation.shared("never")))).unwrap();
    let bad = [
        (json!({"ok": blocker, "a": after("b"), "b": after("a")}), "a waits for b, which waits for a"),
        (json!({"ok": blocker, "a": after("nobody")}), "tasks.a.after[0]"),
        (json!({"ok": blocker, "a": {"command": ["true"], "resources": {"cpus": 99}}}), "tasks.a.resources.cpus"),
    ];
    for (tasks, cause) in bad {
        let problem = refusal(member.submit_workflow(&spec(tasks), None).await);
        assert!((400..500).contains(&problem.status) && problem.detail.contains(cause), "{problem:?}");
    }
    assert!(member.jobs(&Default::default()).await.unwrap().jobs.is_empty());

    let good = spec(json!({"a": blocker, "b": after("a"), "c": after("b"), "d": after("a")}));
    let id = member.submit_workflow(&good, Some("key")).await.unwrap().id;
    assert_eq!(member.submit_workflow(&good, Some("key")).await.unwrap().id, id);
    assert_eq!(refusal(member.submit_workflow(&spec(json!({"a": blocker})), Some("key")).await).status, 422);
    assert_eq!(member.workflows(&WorkflowFilter::default()).await.unwrap().workflows.len(), 1);

    reaches(member, member.workflow(id).await.unwrap().tasks["a"].id, JobState::Running).await;
    let open = member.workflow(id).await.unwrap();
    assert_eq!((open.head.state, open.tasks["b"].state), (JobState::Running, JobState::Waiting));
    assert_eq!(open.critical_path, ["a", "b", "c"]);
    assert!(open.expected_finish > Some(open.head.submitted_at));
    assert_eq!(member.explain(open.tasks["c"].id).await.unwrap().message, "it waits for the task b");

    federation.cli(&["workflow", "cancel", &id.to_string()]).ok();
    let cancelled = finished(member, id).await.head;
    assert_eq!((cancelled.state, cancelled.counts.cancelled), (JobState::Cancelled, 4));
}

#[tokio::test]
async fn an_input_with_no_source_is_a_local_file_beside_the_workflow() {
    let federation = Federation::up(1, 2).await;
    let file = federation.shared("local.toml");
    let submit = |inputs: &str| {
        std::fs::write(&file, format!("[tasks.say-1]\ncommand = ['./say']\ninputs = [{inputs}]")).unwrap();
        federation.cli(&["workflow", "submit", file.to_str().unwrap(), "--wait", "--json"])
    };
    std::fs::write(federation.shared("say"), "#!/bin/sh\ncat words/*").unwrap();
    std::fs::create_dir(federation.shared("words")).unwrap();
    std::fs::write(federation.shared("words/first"), "hello").unwrap();
    let ran = submit("{path = 'say', executable = true}, {path = 'words'}").json();
    let task = ran["tasks"]["say-1"]["id"].as_str().unwrap().parse().unwrap();
    assert_eq!(output(&federation.member, task).await, "hello");
    assert_eq!(federation.member.job(task).await.unwrap().spec.app.as_deref(), Some("say"));

    let absolute = format!("{{path = '{}'}}", federation.shared("say").display());
    for (input, cause) in [("{path = 'gone'}", "cannot read"), ("{path = '../say'}", ".."), (&absolute, "relative")] {
        let ran = submit(input);
        assert!(
            ran.code == Some(1) && ran.stderr.contains("tasks.say-1.inputs") && ran.stderr.contains(cause),
            "{ran:?}"
        );
    }
}

/// A task that reads `inputs`, each a (path, task, output), and keeps the file `out`.
fn step(script: &str, inputs: &[(&str, &str, &str)]) -> Value {
    let inputs = inputs.iter().map(|(path, task, output)| json!({"path": path, "task": task, "output": output}));
    json!({"command": ["sh", "-c", script], "inputs": Vec::from_iter(inputs), "outputs": [{"path": "out"}]})
}

#[tokio::test]
async fn files_fan_out_and_in_across_sites_though_a_site_is_lost_and_the_brokers_are_killed() {
    let mut federation = Federation::up(0, 1).await;
    let arguments = ["--vo=demo", "--scheduler=builtin", "--cpus=2"];
    let mut north = federation.add_site("north", |site| _ = site.args(arguments)).await;
    let mut south = federation.add_site("south", |site| _ = site.args(arguments)).await;
    let (member, go) = (federation.member.clone(), federation.shared("go"));

    let parts = ["0", "1", "2", "3", "4", "5"];
    let mut tasks = json!({
        "split": step("mkdir out; seq 600 | split -l 100 -d -a 1 - out/", &[]),
        "sum": step("cat [0-5] | awk '{sum += $1} END {print sum}' | tee out", &parts.map(|part| (part, part, "out"))),
    });
    tasks["split"]["requires"] = json!({"sites": ["south"]});
    for part in parts {
        let square = format!("{}; awk '{{print $1 * $1}}' in > out", until_exists(&go));
        tasks[part] = step(&square, &[("in", "split", &format!("out/{part}"))]);
        tasks[part]["retries"] = 1.into();
    }
    let id = member.submit_workflow(&spec(tasks), None).await.unwrap().id;
    let busy = async || member.workflow(id).await.ok().filter(|it| it.head.counts.running == 4);
    let before = eventually("both sites are full", busy).await;

    south.kill();
    federation.restart().await;
    north.restart();
    federation.cli(&["admin", "site", "remove", "south"]).ok();
    std::fs::write(go, "").unwrap();

    let after = finished(&member, id).await;
    assert_eq!(after.head.state, JobState::Succeeded, "{after:?}");
    assert_eq!(output(&member, after.tasks["sum"].id).await, format!("{}\n", 600 * 601 * 1201 / 6));
    let at = |workflow: &Workflow, site: &str| {
        parts.iter().filter(|&&part| workflow.tasks[part].site.as_ref().is_some_and(|it| it.as_str() == site)).count()
    };
    assert_eq!((at(&before, "south"), at(&after, "north")), (2, 6));
}

#[tokio::test]
async fn an_array_in_a_workflow_is_gathered_and_resumed_element_by_element() {
    let federation = Federation::up(2, 2).await;
    let (member, ledger, fixed) = (&federation.member, federation.shared("ledger"), federation.shared("fixed"));
    let double = format!("echo >> {}; cat in in > out; ! grep c in || [ -e {} ]", ledger.display(), fixed.display());
    let mut tasks = json!({
        "split": step("mkdir out; printf abcd | split -b 1 -d -a 1 - out/", &[]),
        "double": step(&double, &[("in", "split", "out/{index}")]),
        "join": step("cat parts/* | tee out", &[("parts", "double", "out")]),
    });
    tasks["double"]["array"] = json!({"count": 4});
    let id = member.submit_workflow(&spec(tasks), None).await.unwrap().id;
    let failed = finished(member, id).await;
    assert_eq!(failed.tasks["double"].message.as_deref(), Some("1 of its 4 elements failed"), "{failed:?}");

    std::fs::write(fixed, "").unwrap();
    member.resume_workflow(id).await.unwrap();
    assert_eq!(output(member, finished(member, id).await.tasks["join"].id).await, "aabbccdd");
    assert_eq!(std::fs::read_to_string(ledger).unwrap().lines().count(), 5);
}
