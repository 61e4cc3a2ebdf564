//! Jobs that report their progress, and CPUs that move between running jobs.

use gridmoot_api::client::Client;
use gridmoot_api::id::JobId;
use gridmoot_api::job::LogStream;
use nix::sched::{CpuSet, sched_getaffinity};
use nix::unistd::Pid;

use crate::support::{Federation, eventually, log, output, shell, submit, until_exists};

/// Two workers take turns under one lock, so a second CPU gains nothing. Once `$1` exists, the job reports the
/// efficiency that it measures: the CPU time that it used, over that which its two CPUs offered.
const POORLY_SCALING: &str = r#"
echo $$
while [ ! -e "$1" ]; do sleep 0.1; done
work() { flock lock sh -c 'i=0; while [ $i -lt 20000 ]; do i=$((i + 1)); done'; }
TIMEFORMAT=%P
while [ -e "$1" ]; do
    percent=$({ time { work & work; wait; }; } 2>&1)
    echo "0.1 $((${percent%.*} / 2))%" > "$GRIDMOOT_PROGRESS"
    sleep 0.2
done"#;

fn mask(pid: Pid) -> Vec<usize> {
    let mask = sched_getaffinity(pid).unwrap();
    (0..CpuSet::count()).filter(|&cpu| mask.is_set(cpu).unwrap()).collect()
}

async fn printed_pid(member: &Client, id: JobId) -> Pid {
    Pid::from_raw(
        eventually("the job prints its pid", async || log(member, id, LogStream::Stdout).await.trim().parse().ok())
            .await,
    )
}

/// The site must have two CPUs to give, on one node.
pub async fn a_cpu_moves_to_the_waiting_job_and_back(federation: &Federation) {
    if mask(Pid::this()).len() < 2 {
        return eprintln!("skipped, as it needs two CPUs: moving a CPU between jobs");
    }
    let (member, working, gate) = (&federation.member, federation.shared("working"), federation.shared("gate"));
    let mut spec = crate::support::command(&["bash", "-c", POORLY_SCALING, "job", working.to_str().unwrap()]);
    spec.resources.max_cpus = Some(2);
    let malleable = submit(member, &spec).await;
    let first = printed_pid(member, malleable).await;
    eventually("the job holds both CPUs", async || {
        (member.sites().await.ok()?.sites[0].summary.as_ref()?.load.busy_cpus == 2 && mask(first).len() == 2)
            .then_some(())
    })
    .await;

    let waiting = submit(member, &shell(&format!("echo $$; {}", until_exists(&gate)))).await;
    assert_eq!(member.wait(waiting, 1).await.unwrap().started_at, None);
    std::fs::write(&working, "").unwrap();
    let second = printed_pid(member, waiting).await;
    let is_split = || matches!((&mask(first)[..], &mask(second)[..]), ([a], [b]) if a != b);
    eventually("each job has a CPU of its own", async || is_split().then_some(())).await;

    std::fs::write(&gate, "").unwrap();
    eventually("the idle CPU is lent back", async || (mask(first).len() == 2).then_some(())).await;
    std::fs::remove_file(&working).unwrap();
    output(member, malleable).await;
}

#[tokio::test]
async fn reports_move_cpus_and_expected_ends_on_one_machine() {
    let federation = Federation::up(1, 2).await;
    a_cpu_moves_to_the_waiting_job_and_back(&federation).await;
    a_report_moves_the_end_that_the_meta_broker_expects(&federation).await;
}

pub async fn a_report_moves_the_end_that_the_meta_broker_expects(federation: &Federation) {
    let [first, gate] = ["first", "gate"].map(|name| federation.shared(name));
    let report = |done| format!(r#"echo {done} > "$GRIDMOOT_PROGRESS""#);
    let (early, late) = (report("0.0000001"), report("90%"));
    let mut spec = shell(&format!(
        "{early}; {}; until [ -e {} ]; do {late}; sleep 0.2; done",
        until_exists(&first),
        gate.display()
    ));
    spec.resources.walltime_s = 86_400;
    let id = submit(&federation.member, &spec).await;
    let expected_run_s = || {
        let explanation = federation.cli(&["explain", &id.to_string(), "--json"]).json();
        Some(explanation["expected_finish"].as_i64()? - explanation["expected_start"].as_i64()?)
    };
    eventually("a slow start points to the walltime", async || expected_run_s().filter(|&run| run == 86_400)).await;
    std::fs::write(&first, "").unwrap();
    eventually("the end is near", async || expected_run_s().filter(|&run| run < 600)).await;
    std::fs::write(&gate, "").unwrap();
    output(&federation.member, id).await;
}
