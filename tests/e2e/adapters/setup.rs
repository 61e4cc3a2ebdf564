//! Setting a site up: `gridmoot site check`, mistakes in the settings, and a broker without root.

use std::os::unix::process::CommandExt;
use std::process::Command;

use gridmoot_api::sync::{Refusal, Report};

use super::site::Site;
use crate::support::{Ran, Testbed, folder, gridmoot, is_root, run, shell};

fn check(arguments: &[&str], adjust: impl FnOnce(&mut Command)) -> Ran {
    let state = folder(0o700);
    let mut command = gridmoot(&["site", "check"]);
    adjust(command.args(arguments).arg("--dir").arg(state.path()));
    run(&mut command)
}

#[test]
fn a_mistake_in_the_accounts_is_named() {
    let failure = |vos: &[&str]| check(&[&["--scheduler", "builtin"], vos].concat(), |_| {}).failure();
    assert!(failure(&[]).contains("accepts no VO"));
    assert!(failure(&["--vo", "a=root"]).contains("never run as root"));
    assert!(failure(&["--vo", "a=no-such-account"]).contains("no account named"));
    assert!(failure(&["--vo", "a", "--vo", "b"]).contains("share"));
}

#[test]
fn check_runs_a_probe_on_slurm_or_says_what_is_wrong() {
    if !is_root("Slurm") {
        return;
    }
    let slurm = Testbed::slurm(2, "");
    let check = |arguments: &[&str]| {
        check(&[&["--vo", "demo"], arguments].concat(), |site| _ = site.envs(slurm.variables.clone()))
    };
    let findings = check(&["--json"]).json();
    assert!(findings[2]["detail"].as_str().unwrap().starts_with("ran as nobody"), "{findings}");
    assert!(check(&["--queue", "absent"]).failure().contains("no queue absent, only: main"));

    // An ordinary user on a login node.
    let home = folder(0o755);
    let program = home.path().join("gridmoot");
    run(Command::new("cp").arg(env!("CARGO_BIN_EXE_gridmoot")).arg(&program)).ok();
    let user = nix::unistd::User::from_name("daemon").unwrap().unwrap();
    std::os::unix::fs::chown(home.path(), Some(user.uid.as_raw()), None).unwrap();
    let mut command = Command::new(program);
    command.args(["site", "check", "--vo", "demo", "--dir", "state"]).current_dir(home.path());
    let said = run(command.envs(slurm.variables.clone()).uid(user.uid.as_raw()).gid(user.gid.as_raw())).ok();
    assert!(said.contains("ran as daemon"), "{said}");
}

#[tokio::test]
async fn a_failing_prologue_hands_the_job_back_unstarted() {
    let site = Site::start(None, "prologue = 'echo no such module; false'").await;
    let report = site.final_report(site.offer(shell("true"))).await;
    assert!(
        matches!(&report, Report::Refused { cause: Refusal::Fault, message } if message.contains("no such module")),
        "{report:?}"
    );
}

#[tokio::test]
async fn a_quota_holds_a_vo_to_its_cpus_and_metrics_count_its_jobs() {
    let site = Site::start(None, "listen = '127.0.0.1:0'\nvos.demo.max_cpus = 1").await;
    let first = site.offer(site.counted("first"));
    site.has_begun("first").await;
    let report = site.final_report(site.offer(shell("true"))).await;
    assert!(matches!(report, Report::Refused { cause: Refusal::Busy, .. }), "{report:?}");
    site.raise("first.end");
    site.succeeds(first).await;
    site.succeeds(site.offer(shell("true"))).await;

    let log = site.broker.log();
    let url = log.split_once("metrics url=").unwrap().1.split_whitespace().next().unwrap();
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    assert_eq!(client.get(format!("{url}readyz")).send().await.unwrap().status(), 200);
    let metrics = client.get(format!("{url}metrics")).send().await.unwrap().text().await.unwrap();
    assert!(metrics.contains(r#"gridmoot_broker_attempts_total{outcome="exited",site="north"} 2"#), "{metrics}");
}
