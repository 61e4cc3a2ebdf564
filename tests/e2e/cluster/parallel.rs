//! Open MPI across agents, with no SSH: co-allocation, profiling, calibration and mapping.

use gridmoot_api::spec::JobSpec;
use serde_json::{Value, json};

use super::lab::{Lab, list};
use crate::files::{job, upload};
use crate::support::{ended, output, shell, submit, until_exists};

/// The test's machine has fewer cores than ranks.
fn mpi(lab: &Lab, nodes: u32, cpus: u32, flags: &str, pattern: &str) -> JobSpec {
    let program = lab.testbed.path().join("patterns");
    let mut spec = shell(&format!("mpirun --mca mpi_yield_when_idle 1 {flags} {} {pattern}", program.display()));
    (spec.resources.nodes, spec.resources.cpus) = (nodes, cpus);
    spec
}

fn report(stdout: &str) -> Value {
    serde_json::from_str(stdout.lines().find(|line| line.starts_with('{')).expect(stdout)).unwrap()
}

async fn hosts(lab: &Lab, spec: &JobSpec) -> Vec<String> {
    let stdout = output(&lab.federation.member, submit(&lab.federation.member, spec).await).await;
    serde_json::from_value(report(&stdout)["hosts"].take()).unwrap()
}

#[tokio::test]
async fn open_mpi_runs_across_agents_and_is_mapped_by_latency() {
    let Some(lab) = Lab::up("1h", &["delays=40 0 40 0"]).await else { return };
    a_job_gets_all_its_nodes_at_once_and_reaches_no_others(&lab).await;
    inputs_gpus_and_usage_cover_every_node(&lab).await;
    let calibration = a_profiled_program_is_mapped_away_from_slow_links(&lab).await;
    a_recording_tells_a_chain_of_messages_from_their_sums(&lab, &calibration).await;
}

async fn a_job_gets_all_its_nodes_at_once_and_reaches_no_others(lab: &Lab) {
    let (member, gate) = (&lab.federation.member, lab.federation.shared("gate"));
    let blocker = lab.start_on("n3", &format!("echo started; {}", until_exists(&gate))).await;
    let id = submit(member, &mpi(lab, 4, 2, "", "halo 5")).await;

    let mut pair = shell("for node in n1 n2 n3 n4; do $GRIDMOOT_LAUNCHER $node 'id -un; exit 3' 2>&1; echo $?; done");
    pair.resources.nodes = 2;
    pair.resources.walltime_s = 300;
    let launches = output(member, submit(member, &pair).await).await;
    assert_eq!(launches.matches("nobody\n3\n").count(), 2, "{launches}");
    assert_eq!(launches.matches("is not one of this job's nodes\n1\n").count(), 2, "{launches}");
    assert_eq!(member.job(id).await.unwrap().started_at, None);

    std::fs::write(&gate, "").unwrap();
    output(member, blocker).await;
    let mut report = report(&output(member, id).await);
    report["hosts"].as_array_mut().unwrap().sort_by_key(Value::to_string);
    assert_eq!(report["hosts"], json!(["n1", "n1", "n2", "n2", "n3", "n3", "n4", "n4"]));
    assert!((report["heat"].as_f64().unwrap() - 28.0).abs() < 0.05, "{report}");
}

/// The second launch burns a second of CPU time, and still runs when the job's command ends.
async fn inputs_gpus_and_usage_cover_every_node(lab: &Lab) {
    let (member, burnt) = (&lab.federation.member, lab.federation.shared("burnt"));
    let script = format!(
        r#"set -- $GRIDMOOT_NODES; rm stored
        $GRIDMOOT_LAUNCHER $2 'cat stored inline; echo " $CUDA_VISIBLE_DEVICES"; echo "ulimit -t 1; while :; do :; done" > burn'
        $GRIDMOOT_LAUNCHER $2 'sh ~/burn; touch {}; sleep 600' &
        {}"#,
        burnt.display(),
        until_exists(&burnt)
    );
    let blob = upload(member, "one ").await.sha256;
    let inputs = json!([{"path": "stored", "blob": blob}, {"path": "inline", "content": "two"}]);
    let id = submit(member, &job(&script, json!({"inputs": inputs, "resources": {"nodes": 2, "gpus": 2}}))).await;
    assert_eq!(output(member, id).await, "one two 0,1\n");
    let usage = ended(member, id).await.usage.unwrap();
    assert!(usage.cpu_s >= 0.9, "{usage:?}");
}

/// Returns the calibration.
async fn a_profiled_program_is_mapped_away_from_slow_links(lab: &Lab) -> Value {
    let member = &lab.federation.member;
    let [log, profile, ranks] =
        ["log", "profile", "ranks"].map(|name| lab.federation.shared(name).display().to_string());
    let monitored = mpi(lab, 2, 1, "--mca pml_monitoring_enable 1 --mca pml_monitoring_enable_output 1", "halo 5");
    std::fs::write(&log, output(member, submit(member, &monitored).await).await).unwrap();
    std::fs::write(&profile, lab.cluster(&["profile", "import", &log]).ok()).unwrap();
    assert!(lab.cluster(&["map", &profile, "--on", "n1,n2"]).failure().contains("run `gridmoot cluster calibrate`"));

    let calibration = lab.cluster(&["calibrate", "--json"]).json();
    assert_eq!(list(&calibration, "links").count(), 6);
    // Load only ever adds to a latency.
    let slowest = list(&calibration, "links").find(|link| link["nodes"] == json!(["n1", "n3"])).unwrap();
    assert!(slowest["latency_s"].as_f64().unwrap() >= 0.075, "{calibration}");

    let mapping = lab.cluster(&["map", &profile, "--per-node", "1", "--rankfile", &ranks, "--json"]).json();
    let chosen: Vec<&str> = list(&mapping, "ranks").map(|seat| seat["node"].as_str().unwrap()).collect();
    assert!(chosen == ["n2", "n4"] || chosen == ["n4", "n2"], "{mapping}\n{calibration}");
    assert_eq!(hosts(lab, &mpi(lab, 4, 1, &format!("--rankfile {ranks}"), "halo 5")).await, chosen);

    lab.cluster(&["profile", "set", "heat", &profile]).ok();
    let mut placed = hosts(lab, &JobSpec { app: Some("heat".into()), ..mpi(lab, 2, 1, "", "halo 5") }).await;
    placed.sort();
    assert_eq!(placed, ["n2", "n4"]);
    calibration
}

/// The token crosses all four links in turn, and each process sees only two of them.
async fn a_recording_tells_a_chain_of_messages_from_their_sums(lab: &Lab, calibration: &Value) {
    let member = &lab.federation.member;
    let [library, log, file] =
        ["recorder.so", "log", "profile"].map(|name| lab.federation.shared(name).display().to_string());
    lab.cluster(&["profile", "recorder", &library]).ok();
    let recorded = async |pattern| {
        let spec = mpi(lab, 4, 1, &format!("-x LD_PRELOAD={library}"), pattern);
        std::fs::write(&log, output(member, submit(member, &spec).await).await).unwrap();
        lab.cluster(&["profile", "import", &log]).json()
    };
    // A broadcast takes three messages and an all-to-all twelve, which Open MPI passes by non-blocking calls.
    assert_eq!(list(&recorded("shuffle 1").await, "steps").count(), 2 * 15);

    let mut profile = recorded("token 3").await;
    for process in profile["processes"].as_array_mut().unwrap() {
        assert!(process["node"].is_string() && process["blocked_s"].as_f64() > Some(0.0), "{process}");
        *process = json!({});
    }
    std::fs::write(&file, profile.to_string()).unwrap();
    let ring = [["n1", "n2"], ["n2", "n3"], ["n3", "n4"], ["n1", "n4"]].map(|pair| json!(pair));
    let links = list(calibration, "links").filter(|link| ring.contains(&link["nodes"]));
    let round: f64 = links.map(|link| link["latency_s"].as_f64().unwrap()).sum();
    let predicted =
        lab.cluster(&["map", &file, "--on", "n1,n2,n3,n4", "--json"]).json()["predicted_s"].as_f64().unwrap();
    assert!((predicted / (3.0 * round) - 1.0).abs() < 0.01, "{predicted}\n{calibration}");
}
