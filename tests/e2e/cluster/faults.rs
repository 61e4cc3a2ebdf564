//! Restarts, cut links and dead nodes.

use gridmoot_api::job::LogStream;
use gridmoot_api::spec::JobSpec;
use serde_json::json;

use super::lab::{Lab, NODES, list};
use crate::files::{job, kept, upload};
use crate::support::{ended, eventually, log, output, shell, until_exists};

#[tokio::test]
async fn jobs_outlive_restarts_and_a_partition_that_heals() {
    let Some(mut lab) = Lab::up("1h", &[]).await else { return };
    let [gate, starts, over] = ["gate", "starts", "over"].map(|name| lab.federation.shared(name));
    let waiting = format!("echo >> {}; echo before; {}; echo after", starts.display(), until_exists(&gate));
    let input = vec![7; 3 << 20];
    let blob = upload(&lab.federation.member, input.clone()).await.sha256;
    let files = json!({"inputs": [{"path": "in", "blob": blob}], "outputs": [{"path": "out"}], "requires": {"features": ["n1"]}});
    let restarted = lab.start(&job(&format!("{waiting}; cp in out"), files)).await;
    let cut_off = lab.start_on("n2", &format!("{waiting}; touch {}", over.display())).await;
    let mut spanning = shell(&format!("set -- $GRIDMOOT_NODES; $GRIDMOOT_LAUNCHER $4 \"{waiting}\""));
    spanning.resources.nodes = 4;
    let spanning = lab.start(&spanning).await;

    lab.set_link("n2", false);
    lab.agents[0].restart();
    lab.site.restart();
    lab.until_state("n1", "up").await;
    lab.until_state("n2", "silent").await;
    std::fs::write(&gate, "").unwrap();
    assert_eq!(output(&lab.federation.member, restarted).await, "before\nafter\n");
    assert!(kept(&lab.federation.member, restarted, "out").await.into_bytes() == input);
    eventually("the job ends behind the cut", async || over.exists().then_some(())).await;

    lab.set_link("n2", true);
    for id in [cut_off, spanning] {
        assert_eq!(output(&lab.federation.member, id).await, "before\nafter\n");
    }
    assert_eq!(std::fs::read_to_string(starts).unwrap().lines().count(), 3);
    let is_clean =
        |node: &&str| std::fs::read_dir(lab.testbed.path().join(node).join("work/demo/control")).unwrap().count() == 0;
    eventually("the nodes have removed the jobs' files", async || NODES.iter().all(is_clean).then_some(())).await;

    lab.cluster(&["drain", "n2,n3,n4"]).ok();
    let gate = lab.federation.shared("gpu-gate");
    super::gpus::jobs_share_no_device_across_a_restart(&lab.federation.member, &gate, || lab.agents[0].restart()).await;
}

#[tokio::test]
async fn the_jobs_of_a_lost_node_fail_or_run_again_and_are_ended_if_it_returns() {
    let Some(lab) = Lab::up("20s", &[]).await else { return };
    let member = &lab.federation.member;
    lab.cluster(&["drain", "n2,n3,n4"]).ok();
    let retried = JobSpec { retries: 1, ..shell("echo $GRIDMOOT_NODE; [ $GRIDMOOT_NODE != n1 ] || exec sleep 600") };
    let retried = lab.start(&retried).await;
    let once = lab.start_on("n1", "echo started; exec sleep 600").await;
    lab.cluster(&["resume", "n2,n3"]).ok();
    let cut_off = lab.start_on("n2", "echo $$; exec sleep 600").await;
    let process = format!("/proc/{}", log(member, cut_off, LogStream::Stdout).await.trim());

    lab.crash("n1");
    lab.set_link("n2", false);
    for (id, node) in [(once, "n1"), (cut_off, "n2")] {
        let message = format!("lost: the node {node} stopped answering");
        assert_eq!(ended(member, id).await.message, Some(message));
    }
    assert_eq!(output(member, retried).await, "n3\n");
    lab.until_state("n1", "lost").await;

    assert!(std::fs::exists(&process).unwrap());
    lab.set_link("n2", true);
    lab.until_state("n2", "up").await;
    eventually("the job that was given up is ended", async || (!std::fs::exists(&process).unwrap()).then_some(()))
        .await;
    lab.until("no job is left", "status", |status| list(status, "jobs").count() == 0).await;
}
