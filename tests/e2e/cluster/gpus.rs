//! Each job on a node is told GPUs of its own. The devices need not exist for that.

use std::path::Path;

use gridmoot_api::client::Client;
use gridmoot_api::job::LogStream;
use gridmoot_api::spec::JobSpec;

use crate::support::{Federation, eventually, log, output, shell, submit, until_exists};

/// Only one node of the site may take jobs. It offers two CPUs and three GPUs.
pub async fn jobs_share_no_device_across_a_restart(member: &Client, gate: &Path, restart: impl FnOnce()) {
    let job = |gpus, rest: &str| {
        let script = shell(&format!("echo \"${{CUDA_VISIBLE_DEVICES-unset}}\"; {rest}"));
        let mut spec = JobSpec { env: [("CUDA_VISIBLE_DEVICES".into(), "0".into())].into(), ..script };
        spec.resources.gpus = gpus;
        spec
    };
    let devices_of = async |gpus| output(member, submit(member, &job(gpus, "")).await).await;
    let first = submit(member, &job(1, &until_exists(gate))).await;
    eventually("it has the first device", async || {
        (log(member, first, LogStream::Stdout).await == "0\n").then_some(())
    })
    .await;
    restart();
    assert_eq!(devices_of(2).await, "1,2\n");
    assert_eq!(devices_of(0).await, "\n");
    std::fs::write(gate, "").unwrap();
    assert_eq!(devices_of(3).await, "0,1,2\n");
}

#[tokio::test]
async fn one_machine_assigns_its_gpus() {
    let federation = Federation::up(0, 1).await;
    let config = federation.private("solo.toml");
    std::fs::write(&config, "builtin = { cpus = 2, gpus = 3 }").unwrap();
    let flags = ["--scheduler", "builtin", "--vo", "demo", "--config", config.to_str().unwrap()];
    let mut site = federation.add_site("solo", |site| _ = site.args(flags)).await;
    jobs_share_no_device_across_a_restart(&federation.member, &federation.shared("gate"), || site.restart()).await;
}
