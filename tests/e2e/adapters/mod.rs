//! One contract, kept by the built-in scheduler and by real Slurm, HTCondor and Grid Engine.

mod endings;
mod faults;
mod hostile;
mod meta;
mod setup;
mod site;

use std::process::Command;

use self::site::{CPUS, Site, System};
use crate::support::{Testbed, is_root, run};

const SLURM: System = System {
    name: "slurm",
    submit: "sbatch",
    queries: &["squeue", "sinfo", "scontrol"],
    list: "squeue -h -o %j",
    remove: "scancel --name=$tag",
};
const HTCONDOR: System = System {
    name: "htcondor",
    submit: "condor_submit",
    queries: &["condor_q", "condor_status"],
    list: "condor_q -allusers -af GridmootTag",
    remove: r#"condor_rm -constraint "GridmootTag == \"$tag\"""#,
};
const GRIDENGINE: System = System {
    name: "gridengine",
    submit: "qsub",
    queries: &["qstat"],
    list: "qstat -xml -u '*'",
    remove: "qdel -u nobody $tag",
};

async fn contract(batch: Option<(&System, &Testbed)>) {
    let mut site = Site::start(batch, "prologue = 'export FROM_PROLOGUE=yes'").await;
    let chosen = batch.map_or("builtin", |(system, _)| system.name);
    assert!(site.broker.log().contains(&format!("scheduler={chosen}")), "the batch system is detected");
    tokio::join!(
        endings::success_brings_output_and_a_clean_environment(&site),
        endings::each_failure_is_told_apart(&site),
        endings::no_process_outlives_its_job(&site),
        endings::a_running_job_can_be_cancelled_but_not_withdrawn(&site),
        endings::an_order_may_come_early_or_twice(&site),
        hostile::text_stays_text(&site),
        hostile::a_job_cannot_forge_its_end_or_trap_the_broker(&site),
        faults::a_running_job_is_removed_behind_the_brokers_back(&site),
    );
    faults::queued_jobs_are_recalled_removed_and_outlive_the_broker(&mut site).await;
    if batch.is_some() {
        faults::the_broker_is_killed_while_it_submits(&mut site).await;
        faults::the_scheduler_is_down_and_then_hangs(&site).await;
    }
    site.until_clean().await;
    if batch.is_some() {
        faults::queries_do_not_grow_with_the_queue(&site).await;
    }
}

#[tokio::test]
async fn the_builtin_scheduler_keeps_the_contract() {
    contract(None).await;
}

#[tokio::test]
async fn slurm_keeps_the_contract() {
    if is_root("Slurm") {
        contract(Some((&SLURM, &Testbed::slurm(CPUS, "")))).await;
    }
}

#[tokio::test]
async fn htcondor_keeps_the_contract() {
    if is_root("HTCondor") {
        contract(Some((&HTCONDOR, &Testbed::up("htcondor", &[&format!("cpus={CPUS}")])))).await;
    }
}

/// Grid Engine's testbed has a network of its own, so this test runs itself again in there.
#[tokio::test]
async fn gridengine_keeps_the_contract() {
    if let Some(testbed) = Testbed::entered() {
        contract(Some((&GRIDENGINE, &testbed))).await;
    } else if is_root("Grid Engine") {
        let testbed = Testbed::up("gridengine", &[&format!("cpus={CPUS}")]);
        let mut again = Command::new(testbed.path().join("bin/inside"));
        again.arg(std::env::current_exe().unwrap()).args(["--exact", "adapters::gridengine_keeps_the_contract"]);
        let ran = run(again.env(Testbed::ENTERED, testbed.path()));
        assert!(ran.stdout.contains("1 passed"), "{}{}", ran.stdout, ran.stderr);
    }
}
