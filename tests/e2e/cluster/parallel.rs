//! Open MPI across agents, with no SSH: co-allocation, profiling, calibration and mapping.

use gridmoot_api::spec::JobSpec;
use serde_json::{Value, json};

use super::lab::{Lab, list};
use crate::support::{output, shell, submit, until_exists};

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
    a_profiled_program_is_mapped_away_from_slow_links(&lab).await;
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

async fn a_profiled_program_is_mapped_away_from_slow_links(lab: &Lab) {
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
}
