//! Real Slurm clusters, joined to a federation as sites.

use gridmoot_api::ending::Reason;
use gridmoot_api::explain::Standing;
use gridmoot_api::job::JobState;
use gridmoot_api::spec::{JobSpec, Resources};

use crate::support::{
    Federation, Process, Testbed, command, ended, eventually, is_root, output, reaches, shell, submit, until_exists,
};

async fn join(federation: &Federation, name: &str, slurm: &Testbed, arguments: &[&str]) -> Process {
    let arguments = [&["--scheduler", "slurm", "--vo", "demo"], arguments].concat();
    federation.add_site(name, |site| _ = site.args(arguments).envs(slurm.variables.clone())).await
}

/// Submits as a local user, and returns the job's id. The job runs until its cluster is stopped.
fn local_job(slurm: &Testbed, flags: &str) -> String {
    slurm.shell(&format!("sbatch --parsable -o /dev/null {flags} --wrap 'sleep 900'")).trim().into()
}

async fn load_is(federation: &Federation, name: &str, busy_and_queued: (u64, u64)) {
    eventually(&format!("{name} has the load {busy_and_queued:?}"), async || {
        let site = federation.admin.sites().await.ok()?.sites.into_iter().find(|site| site.name.as_str() == name)?;
        site.summary.filter(|summary| (summary.load.busy_cpus, summary.load.queued_cpus) == busy_and_queued)
    })
    .await;
}

fn sized(cpus: u32, walltime_s: u32, spec: JobSpec) -> JobSpec {
    JobSpec { resources: Resources { cpus, walltime_s, ..Resources::default() }, ..spec }
}

#[tokio::test]
async fn jobs_go_to_the_cluster_that_local_users_leave_free() {
    if !is_root("Slurm") {
        return;
    }
    let federation = Federation::up(0, 1).await;
    let (busy, free) = (Testbed::slurm(4, ""), Testbed::slurm(4, ""));
    // Its name tries to pass for a second line of the listing.
    local_job(&busy, "-c 4 -t 60 -J 'x|y\n1|nobody|main|9|1:00|0|RUNNING|None|z'");
    let _busy = join(&federation, "busy", &busy, &[]).await;
    let mut broker = join(&federation, "free", &free, &[]).await;
    load_is(&federation, "busy", (4, 0)).await;
    let mut jobs = Vec::new();
    for _ in 0..8 {
        jobs.push(submit(&federation.member, &sized(1, 60, shell("echo $SLURM_CONF; pwd"))).await);
    }
    let mut folder = String::new();
    for id in jobs {
        let said = output(&federation.member, id).await;
        let (conf, job_folder) = said.trim().split_once('\n').unwrap();
        assert!(conf.starts_with(free.path().to_str().unwrap()), "{said}");
        folder = job_folder.split("/demo/").next().unwrap().into();
    }

    crate::cluster::malleable::a_report_moves_the_end_that_the_meta_broker_expects(&federation).await;

    // The state folder is closed to `nobody`, so the jobs ran in a borrowed one, which goes with the broker.
    assert!(folder.starts_with("/var/tmp/") && broker.log().contains(&folder), "{folder}");
    assert!(broker.terminate().success());
    assert!(!std::path::Path::new(&folder).exists());
}

#[tokio::test]
async fn a_short_grid_job_backfills_ahead_of_a_blocked_local_job_without_delaying_it() {
    if !is_root("Slurm") {
        return;
    }
    let federation = Federation::up(0, 1).await;
    let slurm = Testbed::slurm(4, "");
    let running = local_job(&slurm, "-c 2 -t 30");
    let blocked = local_job(&slurm, "-c 4 -t 30");
    let ask =
        |field: &str| slurm.shell(&format!("SLURM_TIME_FORMAT=%s squeue -h -j {blocked} -o {field}")).trim().to_owned();
    let planned: i64 = eventually("Slurm plans the blocked job", async || ask("%S").parse().ok()).await;
    let _broker = join(&federation, "north", &slurm, &[]).await;
    load_is(&federation, "north", (2, 4)).await;

    let long = submit(&federation.member, &sized(2, 7200, command(&["true"]))).await;
    let gate = federation.shared("gate");
    let short = submit(&federation.member, &sized(2, 300, shell(&until_exists(&gate)))).await;
    reaches(&federation.member, short, JobState::Running).await;
    assert_eq!(ask("%T"), "PENDING");
    assert!(eventually("it is planned again", async || ask("%S").parse::<i64>().ok()).await <= planned);
    std::fs::write(gate, "").unwrap();
    output(&federation.member, short).await;

    slurm.shell(&format!("scancel {running}"));
    eventually("the local job runs", async || (ask("%T") == "RUNNING").then_some(())).await;
    assert_eq!(federation.member.job(long).await.unwrap().started_at, None, "the long job would have delayed it");
    slurm.shell(&format!("scancel {blocked}"));
    output(&federation.member, long).await;
}

#[tokio::test]
async fn the_rest_of_a_reserved_node_is_no_opening() {
    if !is_root("Slurm") {
        return;
    }
    let federation = Federation::up(0, 1).await;
    let slurm = Testbed::slurm(4, "");
    local_job(&slurm, "-c 2 -t 30");
    local_job(&slurm, "-c 3 -t 30");
    let _broker = join(&federation, "north", &slurm, &[]).await;
    let starts_now = async |walltime_s| {
        let explanation = federation.member.dry_run(&sized(1, walltime_s, command(&["true"]))).await.unwrap();
        matches!(explanation.standing, Standing::CanStart { .. })
    };
    load_is(&federation, "north", (2, 3)).await;
    eventually("a long job has no opening", async || (!starts_now(7200).await).then_some(())).await;
    assert!(starts_now(300).await);
}

#[tokio::test]
async fn no_job_is_dropped_or_run_twice_when_the_controller_is_killed() {
    if !is_root("Slurm") {
        return;
    }
    let federation = Federation::up(0, 1).await;
    let slurm = Testbed::slurm(8, "");
    let _broker = join(&federation, "north", &slurm, &[]).await;
    // Slurm drains a node on which it has reused the id of a running job, and only an operator can undo that.
    const RESUME: &str = "scontrol update nodename=n1 state=resume || true";
    let runs = federation.shared("runs");
    let lines = || std::fs::read_to_string(&runs).unwrap_or_default().lines().map(String::from).collect::<Vec<_>>();
    let mut jobs = Vec::new();
    for _ in 0..40 {
        jobs.push(
            submit(&federation.member, &shell(&format!("echo $GRIDMOOT_JOB_ID >>{}; sleep 0.3", runs.display()))).await,
        );
    }
    for progress in [4, 20] {
        eventually("jobs are running", async || {
            slurm.shell(RESUME);
            (lines().len() >= progress).then_some(())
        })
        .await;
        slurm.control("crash");
    }
    eventually("every job has ended", async || {
        slurm.shell(RESUME);
        let mut ended = true;
        for &id in &jobs {
            ended = ended && federation.member.job(id).await.ok()?.state.is_final();
        }
        ended.then_some(())
    })
    .await;
    for id in jobs {
        // Slurm kills the running jobs that it has forgotten, and those must not be started again.
        let job = ended(&federation.member, id).await;
        let times = lines().iter().filter(|line| **line == id.to_string()).count();
        let was_killed = job.reason == Some(Reason::Lost) && times <= 1;
        assert!((job.state == JobState::Succeeded && times == 1) || was_killed, "ran {times} times: {job:?}");
    }
}

#[tokio::test]
async fn each_vo_has_its_own_account_partition_and_flags() {
    if !is_root("Slurm") {
        return;
    }
    let federation = Federation::up(0, 1).await;
    let physics = federation.add_vo("physics").await;
    let slurm = Testbed::slurm(4, "");
    slurm.shell("scontrol create PartitionName=short Nodes=ALL MaxTime=10");
    let config = federation.private("north.toml");
    let settings = "[vos.physics]\naccount = 'daemon'\nqueues = ['short']\nproject = 'p7'\nflags = ['--comment=a b']";
    std::fs::write(&config, settings).unwrap();
    let _broker = join(&federation, "north", &slurm, &["--config", config.to_str().unwrap()]).await;

    let tell = shell("id -un; squeue -h -j $SLURM_JOB_ID -o '%P %a %k %l'");
    let ours = submit(&federation.member, &sized(1, 600, tell.clone())).await;
    let theirs = submit(&physics, &sized(1, 600, tell)).await;
    assert_eq!(output(&federation.member, ours).await, "nobody\nmain (null) (null) 11:00\n");
    assert_eq!(output(&physics, theirs).await, "daemon\nshort p7 a b 10:00\n");
    let peek = submit(&physics, &sized(1, 60, shell("ls ../../../demo/jobs || ls ../../../demo/control"))).await;
    assert_eq!(ended(&physics, peek).await.state, JobState::Failed);
    assert!(physics.submit(&sized(1, 601, command(&["true"])), None).await.is_err(), "no partition of its allows that");
}
