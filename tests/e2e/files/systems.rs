//! One federation of Slurm, HTCondor and Grid Engine runs the same jobs, with files.

use std::process::Command;

use serde_json::json;

use super::{job, kept, upload};
use crate::support::{Federation, Testbed, is_root, output, run, submit};

const CPUS: u32 = 16;
const SITES: [&str; 3] = ["slurm", "htcondor", "gridengine"];

/// Grid Engine's testbed has a network of its own, so this test runs itself again in there.
#[tokio::test]
async fn a_hundred_jobs_with_files_run_on_three_batch_systems() {
    if let Some(gridengine) = Testbed::entered() {
        run_jobs([Testbed::slurm(CPUS, ""), Testbed::up("htcondor", &[&format!("cpus={CPUS}")]), gridengine]).await;
    } else if is_root("three batch systems") {
        // Nothing can be installed from in there.
        drop((Testbed::slurm(1, ""), Testbed::up("htcondor", &["cpus=1"])));
        let gridengine = Testbed::up("gridengine", &[&format!("cpus={CPUS}")]);
        let inside = || Command::new(gridengine.path().join("bin/inside"));
        // Slurm looks up no name on a network whose only address is 127.0.0.1.
        run(inside().args(["ip", "address", "add", "127.0.0.2/8", "dev", "lo"])).ok();
        let mut again = inside();
        again.arg(std::env::current_exe().unwrap());
        again.args(["--exact", "files::systems::a_hundred_jobs_with_files_run_on_three_batch_systems"]);
        let ran = run(again.env(Testbed::ENTERED, gridengine.path()));
        assert!(ran.stdout.contains("1 passed"), "{}{}", ran.stdout, ran.stderr);
    }
}

async fn run_jobs(testbeds: [Testbed; 3]) {
    let federation = Federation::up(0, 1).await;
    let (member, mut brokers) = (&federation.member, Vec::new());
    for (name, testbed) in SITES.into_iter().zip(&testbeds) {
        let join =
            |site: &mut Command| _ = site.args(["--vo", "demo", "--scheduler", name]).envs(testbed.variables.clone());
        brokers.push(federation.add_site(name, join).await);
    }
    let (shared, mut ids) = (upload(member, "job ").await.sha256, Vec::new());
    for number in 0..100 {
        // The first few make sure that every system takes part.
        let files = json!({
            "inputs": [{"path": "shared", "blob": shared}, {"path": "own", "content": number.to_string()}],
            "outputs": [{"path": "both"}], "requires": {"sites": Vec::from_iter(SITES.get(number / 3))},
        });
        ids.push(submit(member, &job("cat shared own >both", files)).await);
    }
    for (number, id) in ids.into_iter().enumerate() {
        output(member, id).await;
        assert_eq!(kept(member, id, "both").await, format!("job {number}"));
    }
}
