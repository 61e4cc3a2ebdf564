//! The files in `deploy/`: the commented configurations, and backup and restore.

use std::path::{Path, PathBuf};
use std::process::Command;

use gridmoot_api::client::Client;
use gridmoot_api::job::JobState;
use serde::de::DeserializeOwned;

use crate::support::*;

fn deploy(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("deploy").join(name)
}

/// The file as it is shipped, and with every optional line in use.
fn load<Config: DeserializeOwned>(name: &str) -> [Config; 2] {
    let shipped = std::fs::read_to_string(deploy(name)).unwrap();
    let lines =
        shipped.lines().map(|line| line.strip_prefix('#').filter(|rest| !rest.starts_with(' ')).unwrap_or(line));
    [&shipped, &lines.collect::<Vec<_>>().join("\n")].map(|text| toml::from_str(text).unwrap())
}

#[test]
fn the_commented_configurations_load() {
    let [shipped, full] = load::<gridmoot_meta::Config>("meta.toml");
    assert!(shipped.listen.tls().unwrap().is_none() && full.database.url.is_some());
    let [shipped, full] = load::<gridmoot_broker::Config>("site.toml");
    assert!(shipped.scheduler.is_none() && full.vos["demo"].max_cpus.is_some());
}

#[tokio::test]
async fn a_restored_meta_broker_learns_what_happened_after_its_backup() {
    let (home, scratch) = (folder(0o700), folder(0o1777));
    let (private, shared) = (|name| home.path().join(name), |name| scratch.path().join(name));
    let script = |verb, from, to| run(Command::new(deploy("backup.sh")).arg(verb).arg(private(from)).arg(private(to)));
    let (port, _claim) = claim_ports(2);
    let url = format!("http://127.0.0.1:{port}");
    let start = |name, arguments: &[&str]| {
        let mut command = gridmoot(arguments);
        command.args(["--dir", name]).current_dir(home.path());
        Process::start(command, &home.path().join(format!("{name}.log")))
    };
    let mut meta = start("meta", &["meta", "--listen", &format!("127.0.0.1:{port}")]);
    let client = |token: &str| Client::new(url.parse().unwrap(), token, None).unwrap();
    let admin = eventually("the meta-broker is up", async || {
        let admin = client(&std::fs::read_to_string(private("meta/admin.token")).ok()?);
        admin.sites().await.ok().map(|_| admin)
    })
    .await;
    let add = |kind, name| {
        let mut command = gridmoot(&["admin", kind, "add", name, "--json"]);
        let token = std::fs::read_to_string(private("meta/admin.token")).unwrap();
        run(command.env("GRIDMOOT_URL", &url).env("GRIDMOOT_ADMIN_TOKEN", token)).json()["token"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    let member = client(&add("vo", "demo"));
    std::fs::write(private("token"), add("site", "north")).unwrap();
    let site =
        ["site", "--name=north", "--token-file=token", "--vo=demo", "--scheduler=builtin", "--cpus=4", "--meta", &url];
    let _site = start("north", &site);
    eventually("the site is online", async || admin.sites().await.ok()?.sites[0].summary.clone()).await;

    let before = submit(&member, &shell("echo kept")).await;
    output(&member, before).await;
    let gated = |gate| shell(&format!("echo >>{}; {}; exit 3", shared("runs").display(), until_exists(&shared(gate))));
    let (ends_between, runs_through) =
        (submit(&member, &gated("between")).await, submit(&member, &gated("after")).await);
    for id in [ends_between, runs_through] {
        reaches(&member, id, JobState::Running).await;
    }
    script("save", "meta", "backup").ok();
    std::fs::write(shared("between"), "").unwrap();
    ended(&member, ends_between).await;

    assert!(script("restore", "backup", "meta").failure().contains("not empty"));
    meta.terminate();
    std::fs::remove_dir_all(private("meta")).unwrap();
    script("restore", "backup", "meta").ok();
    meta.restart();
    assert_eq!(output(&member, before).await, "kept\n");
    assert_eq!(ended(&member, ends_between).await.exit_code, Some(3));
    std::fs::write(shared("after"), "").unwrap();
    assert_eq!(ended(&member, runs_through).await.exit_code, Some(3));
    assert_eq!(std::fs::read_to_string(shared("runs")).unwrap(), "\n\n");
}
