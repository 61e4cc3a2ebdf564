//! The commands, as people type them.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::*;

#[tokio::test]
async fn a_member_submits_lists_reads_and_cancels_with_no_set_up() {
    let federation = Federation::up(2, 4).await;
    let ran = federation.cli(&["submit", "--wait", "--", "sh", "-c", "echo out; echo err >&2; exit 3"]);
    assert_eq!((ran.code, &*ran.stdout), (Some(3), "out\n"));
    assert!(ran.stderr.starts_with("err\n") && ran.stderr.contains("exited with code 3"), "{ran:?}");
    assert_eq!(federation.cli(&["submit", "--wait", "--", "sh", "-c", "kill -9 $$"]).code, Some(137));

    let id = federation
        .cli(&["submit", "--cpus=2", "--time=90m", "--memory=0.5G", "--name=a\x1b[2Jb", "--", "echo", "hi"])
        .ok();
    let id = id.trim();
    let job = federation.cli(&["status", "--wait", "--json", id]).json();
    let resources = ["cpus", "walltime_s", "memory_mb"].map(|amount| job["resources"][amount].as_u64());
    assert_eq!((job["state"].as_str(), resources), (Some("succeeded"), [Some(2), Some(5400), Some(512)]));
    assert_eq!(federation.cli(&["logs", id]).ok(), "hi\n");
    assert_eq!(federation.cli(&["logs", "--json", id]).json()["stdout"], "hi\n");
    for shown in [federation.cli(&["status", id]).ok(), federation.cli(&["jobs", "--state", "succeeded"]).ok()] {
        assert!(shown.contains(id) && shown.contains("a\\u{1b}[2Jb") && !shown.contains("failed"), "{shown}");
    }
    assert_eq!(federation.cli(&["jobs", "--json"]).json()["jobs"].as_array().unwrap().len(), 3);
    assert_eq!(federation.cli(&["sites"]).ok().matches("online").count(), 2);

    let sleeper = federation.cli(&["submit", "--json", "--", "sleep", "600"]).json()["id"].as_str().unwrap().to_owned();
    federation.cli(&["cancel", &sleeper]).ok();
    assert_eq!(federation.cli(&["status", "--wait", "--json", &sleeper]).json()["state"], "cancelled");

    assert!(federation.cli(&["submit", "--cpus=5", "--", "true"]).failure().contains("resources.cpus"));
    assert!(federation.cli(&["submit", "--time=soon", "--", "true"]).failure().contains("10m"));
    let array = federation.cli(&["submit", "--json", "--time=10M", "--array=1-4%2", "--", "true"]).json();
    assert_eq!([&array["resources"]["walltime_s"], &array["array"]["max_running"]], [600, 2]);
    assert!(federation.cli(&["jobs", "--state=done"]).failure().contains("succeeded"));
    assert_eq!(federation.cli(&["jobs", "--user=nobody"]).ok(), "No job matches.\n");

    let mut check = federation.command(&["site", "check", "--name=local-2", "--vo=demo", "--scheduler=builtin"]);
    check.args(["--meta", federation.member.url().as_str(), "--dir"]).arg(federation.private("check"));
    check.arg("--token-file").arg(federation.private("gridmoot/local-1.token"));
    assert!(run(&mut check).failure().contains("the token is that of site local-1"));
}

#[tokio::test]
async fn a_slurm_script_saved_on_windows_runs_where_there_is_no_slurm() {
    let federation = Federation::up(1, 4).await;
    let (script, seen) = (federation.private("my job.sh"), federation.shared("seen"));
    let text = "\u{feff}#!/bin/sh -e\n#SBATCH -c 2 -p long\n#SBATCH --array=3-7:4\ncd $SLURM_SUBMIT_DIR\n\
                echo $SLURM_ARRAY_TASK_ID $SLURM_CPUS_PER_TASK $GRIDMOOT_CPUS >> \"$1\"\n";
    fs::write(&script, text.replace('\n', "\r\n")).unwrap();
    let ran = federation.cli(&["submit", "--wait", script.to_str().unwrap(), seen.to_str().unwrap()]);
    assert!(ran.code == Some(0) && ran.stderr.contains("line 2: ignored #SBATCH -p long"), "{ran:?}");
    let seen = fs::read_to_string(seen).unwrap();
    assert!(["3 2 2\n7 2 2\n", "7 2 2\n3 2 2\n"].contains(&&*seen), "{seen}");
    assert!(federation.cli(&["submit", "hostname"]).failure().contains("gridmoot submit -- hostname"));
    let workflow = federation.private("flow.toml");
    fs::write(&workflow, "[tasks.a]").unwrap();
    assert!(federation.cli(&["submit", workflow.to_str().unwrap()]).failure().contains("gridmoot workflow submit"));

    federation.cli(&["down"]).ok();
    assert!(federation.cli(&["jobs"]).failure().contains("resume it with `gridmoot up`"));
}

#[tokio::test]
async fn a_meta_broker_serves_tls_to_an_admin_who_trusts_its_authority() {
    let home = folder(0o700);
    let path = |name: &str| home.path().join(name).to_str().unwrap().to_owned();
    let identity = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    fs::write(path("cert.pem"), identity.cert.pem()).unwrap();
    fs::write(path("key.pem"), identity.signing_key.serialize_pem()).unwrap();
    let settings = format!(
        "dir = {:?}\n[listen]\naddress = '127.0.0.1:0'\ntls_cert = {:?}\ntls_key = {:?}\n",
        path("meta"),
        path("cert.pem"),
        path("key.pem")
    );
    fs::write(path("meta.toml"), format!("{settings}colour = 'red'\n")).unwrap();
    let meta = || gridmoot(&["meta", "--config", &path("meta.toml")]);
    assert!(run(&mut meta()).failure().contains("meta.toml, line 6"));

    fs::write(path("meta.toml"), settings).unwrap();
    let mut process = Process::start(meta(), path("meta.log").as_ref());
    let port = eventually("it listens", async || {
        process.assert_running();
        Some(process.log().split_once("https://127.0.0.1:")?.1.split_once('/')?.0.to_owned())
    })
    .await;
    let admin = |arguments: &[&str]| {
        let url = format!("https://localhost:{port}");
        run(gridmoot(&["admin", "--url", &url, "--token-file", &path("meta/admin.token")]).args(arguments))
    };
    assert!(admin(&["vo", "list"]).failure().contains("certificate"));
    let added = admin(&["--ca-file", &path("cert.pem"), "site", "add", "north", "--json"]).json();
    assert!(added["token"].as_str().unwrap().len() >= 32);
}

#[test]
fn a_token_goes_only_where_it_is_safe() {
    assert!(run(&mut gridmoot(&["jobs"])).failure().contains("gridmoot up"));
    assert!(run(&mut gridmoot(&["jobs", "--url", "https://grid.invalid"])).failure().contains("no token"));
    let in_the_clear = run(gridmoot(&["jobs", "--url", "http://grid.invalid"]).env("GRIDMOOT_TOKEN", "secret"));
    assert!(in_the_clear.failure().contains("use https"));
}

#[tokio::test]
async fn a_file_that_a_token_is_sent_to_becomes_private() {
    let federation = Federation::up(0, 1).await;
    let path = federation.shared("north.token");
    let file = fs::File::create(&path).unwrap();
    file.set_permissions(PermissionsExt::from_mode(0o644)).unwrap();
    run(federation.command(&["admin", "site", "add", "north"]).stdout(file)).ok();
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert!(federation.client(&fs::read_to_string(path).unwrap()).whoami().await.is_ok());
}
