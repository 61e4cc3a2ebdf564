//! The operator's commands, and what each kind of token may do.

use gridmoot_api::client::send;
use gridmoot_api::id::AttemptId;
use gridmoot_api::job::JobState;
use reqwest::Method;
use serde_json::json;

use super::lab::{Lab, NODES, list};
use crate::support::{ended, output, refusal, run, shell, submit};

#[tokio::test]
async fn an_operator_sees_and_steers_four_nodes_as_one_system() {
    let Some(lab) = Lab::up("1h", &[]).await else { return };
    commands_run_where_allowed_and_like_output_is_folded(&lab);
    jobs_share_the_one_node_that_is_not_drained(&lab).await;
    jobs_are_listed_guarded_and_killed(&lab).await;
    tokens_open_only_their_own_doors(&lab);
    let audit = lab.cluster(&["audit"]).ok();
    for action in [r#"exec on all nodes: ["hostname"]"#, "drain n1,n2,n3: new disks", "kill ", "remove node n4"] {
        assert!(audit.lines().any(|line| line.contains("owner") && line.contains(action)), "{action} in {audit}");
    }
}

fn commands_run_where_allowed_and_like_output_is_folded(lab: &Lab) {
    let everywhere = lab.cluster(&["exec", "--json", "hostname"]);
    let outcomes: serde_json::Value = serde_json::from_str(&everywhere.stdout).unwrap();
    for (index, node) in NODES[..3].iter().enumerate() {
        assert_eq!(
            outcomes[index],
            json!({"node": node, "exit_code": 0, "error": null, "stdout": format!("{node}\n"), "stderr": ""})
        );
    }
    assert_eq!(outcomes[3]["error"], "it was started without --allow-exec");
    assert!(everywhere.failure().contains("did not succeed on n4"));

    let folded =
        lab.cluster(&["exec", "--nodes", "n1,n2,n3", "--", "sh", "-c", "echo same; [ $(hostname) != n2 ] || exit 7"]);
    assert_eq!(folded.stdout, "== n1,n3 (exit 0)\nsame\n== n2 (exit 7)\nsame\n");
    let slow = lab.cluster(&["exec", "--nodes", "n1", "--timeout", "1s", "--", "sleep", "600"]);
    assert!(slow.stdout.contains("n1 (timed out after 1 s)"), "{slow:?}");
    assert!(lab.cluster(&["exec", "--nodes", "n9", "true"]).failure().contains("there is no node n9"));
}

async fn jobs_share_the_one_node_that_is_not_drained(lab: &Lab) {
    lab.cluster(&["drain", "n1,n2,n3", "--reason", "new disks"]).ok();
    assert_eq!(lab.cluster(&["status"]).ok().matches("new disks").count(), 3);
    let id = submit(&lab.federation.member, &shell("echo $GRIDMOOT_NODE $(hostname) $(id -un)")).await;
    assert_eq!(output(&lab.federation.member, id).await, "n4 n4 nobody\n");
    super::malleable::a_cpu_moves_to_the_waiting_job_and_back(&lab.federation).await;
    lab.cluster(&["resume", "n1", "n2", "n3"]).ok();
    lab.until_all_are_up().await;
}

async fn jobs_are_listed_guarded_and_killed(lab: &Lab) {
    let id = lab.start_on("n2", "echo started; exec sleep 600").await;
    let is_listed = |ps: &serde_json::Value| {
        list(ps, "processes")
            .any(|it| it["node"] == "n2" && it["job"] == id.to_string() && it["command"] == "sleep 600")
    };
    lab.until("the job's process is listed", "ps", is_listed).await;
    let top = lab.cluster(&["top"]).ok();
    assert!(top.lines().any(|line| line.starts_with("n2") && line.contains("1/2")), "{top}");

    let other_node = lab.client(&std::fs::read_to_string(lab.token_file("n1")).unwrap());
    let tag = AttemptId { job: id, number: 1 }.to_string();
    let end = other_node
        .request(Method::POST, &["v1", "node", "runs", &tag, "end"])
        .json(&json!({"Unrecorded": {"cause": "no"}}));
    assert_eq!(refusal(send(end).await).status, 404);
    let guess = lab.client(&format!("{tag}.00")).request(Method::POST, &["v1", "node", "launches"]);
    assert_eq!(refusal(send(guess).await).status, 401);

    lab.cluster(&["kill", &id.to_string()]).ok();
    assert_eq!(ended(&lab.federation.member, id).await.state, JobState::Cancelled);
    lab.until("no process is left", "ps", |ps| list(ps, "processes").count() == 0).await;
    assert!(lab.cluster(&["kill", &id.to_string()]).failure().contains("is not running here"));
}

fn tokens_open_only_their_own_doors(lab: &Lab) {
    let status_as = |name| lab.cluster(&["status", "--token-file", lab.token_file(name).to_str().unwrap()]);
    assert!(status_as("n1").failure().contains("needs an operator's token"));
    std::fs::write(lab.token_file("night"), lab.cluster(&["add", "--operator", "night"]).ok()).unwrap();
    status_as("night").ok();
    lab.cluster(&["remove", "--operator", "night"]).ok();
    assert!(status_as("night").failure().contains("revoked"));
    std::fs::write(lab.token_file("past"), lab.cluster(&["add", "--operator", "past", "--expires-in", "0s"]).ok())
        .unwrap();
    assert!(status_as("past").failure().contains("expired"));

    lab.cluster(&["remove", "n4"]).ok();
    lab.crash("n4");
    assert!(run(&mut lab.agent("n4")).failure().contains("revoked"));
    assert!(!lab.cluster(&["status"]).ok().contains("n4"));
}
