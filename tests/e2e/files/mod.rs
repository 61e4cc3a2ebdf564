//! Files into and out of jobs, by the command line and through the meta-broker's storage.

mod s3;
mod systems;
mod urls;

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use futures_util::TryStreamExt;
use gridmoot_api::client::{Client, receive};
use gridmoot_api::ending::Reason;
use gridmoot_api::files::{Blob, Prune};
use gridmoot_api::id::JobId;
use gridmoot_api::job::JobState;
use gridmoot_api::spec::JobSpec;
use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{Federation, ended, eventually, folder, output, reaches, refusal, run, submit, until_exists};

/// A shell script, with more of a job's fields.
pub fn job(script: &str, mut fields: Value) -> JobSpec {
    fields["command"] = json!(["sh", "-c", script]);
    serde_json::from_value(fields).unwrap()
}

pub async fn upload(client: &Client, content: impl Into<reqwest::Body>) -> Blob {
    receive(client.request(Method::POST, &["v1", "blobs"]).body(content)).await.unwrap()
}

pub async fn kept(client: &Client, id: JobId, path: &str) -> String {
    let chunks: Vec<_> = client.output(id, path).await.unwrap().try_collect().await.unwrap();
    String::from_utf8(chunks.concat()).unwrap()
}

/// The message of a job whose files must fail to move.
async fn staging_failure(client: &Client, spec: &JobSpec) -> String {
    let job = ended(client, submit(client, spec).await).await;
    assert_eq!(job.reason, Some(Reason::StagingFailed), "{job:?}");
    job.message.unwrap()
}

#[tokio::test]
async fn local_files_go_in_and_come_back() {
    let (federation, here) = (Federation::up(1, 2).await, folder(0o700));
    let cli = |arguments: &[&str]| run(federation.command(arguments).current_dir(here.path()));
    let (path, odd) = (|name: &str| here.path().join(name), "data/deep/50% #1? é.txt");
    let large: Vec<u8> = (0..12_000_000u32).map(|number| (number % 251) as u8).collect();
    let script = "#!/bin/sh\nmkdir plots; cp -r data out; touch plots/a.png plots/b.svg; pwd; echo spoilt >data/large";
    fs::create_dir_all(path("data/deep")).unwrap();
    for (name, content) in [(odd, &b"odd"[..]), ("data/large", &large), ("run.sh", script.as_bytes())] {
        fs::write(path(name), content).unwrap();
    }
    fs::set_permissions(path("run.sh"), Permissions::from_mode(0o755)).unwrap();
    let submit = || {
        let flags = ["-i", "data", "-i", "go=run.sh", "-o", "out", "-o", "plots/*.png", "-o", "go", "--", "./go"];
        cli(&[&["submit"], &flags[..]].concat()).ok().trim().to_owned()
    };

    let id = submit();
    let listed = cli(&["get", &id, "--wait", "--to", "back"]).ok();
    assert_eq!(listed, "back/go\nback/out/deep/50% #1? é.txt\nback/out/large\nback/plots/a.png\n");
    assert!(fs::read(path("back/out/large")).unwrap() == large);
    assert_ne!(fs::metadata(path("back/go")).unwrap().permissions().mode() & 0o100, 0);
    let job_folder = output(&federation.member, id.parse().unwrap()).await;
    eventually("the job's folder is gone", async || (!fs::exists(job_folder.trim()).unwrap()).then_some(())).await;

    fs::write(path("back/go"), "mine").unwrap();
    assert!(cli(&["get", &id, "--to", "back"]).failure().contains("--force"));
    assert_eq!(fs::read_to_string(path("back/go")).unwrap(), "mine");
    cli(&["get", &id, "go", "--to", "back", "--force"]).ok();
    assert_eq!(fs::read_to_string(path("back/go")).unwrap(), script);
    assert!(cli(&["submit", "-i", "absent", "--", "true"]).failure().contains("absent"));

    // The first job changed its own copy. The second gets the cached file unspoilt, and so nothing has to move.
    let again = ended(&federation.member, submit().parse().unwrap()).await;
    assert_eq!((again.state, again.usage.unwrap().staged_bytes), (JobState::Succeeded, 0));
    let used = cli(&["storage", "--json"]).json()["used_bytes"].clone();
    assert_eq!(used, large.len() + script.len() + 3);

    let square = "echo $((GRIDMOOT_ARRAY_INDEX * GRIDMOOT_ARRAY_INDEX)) >n; test -x run.sh";
    let array = cli(&["submit", "--array", "3", "-i", "run.sh", "-o", "n", "--", "sh", "-c", square]).ok();
    assert_eq!(cli(&["get", array.trim(), "--wait", "--to", "all"]).ok(), "all/0/n\nall/1/n\nall/2/n\n");
    assert_eq!(fs::read_to_string(path("all/2/n")).unwrap(), "4\n");
    output(&federation.member, array.trim().parse::<JobId>().unwrap().element(2)).await;
}

#[tokio::test]
async fn a_site_fetches_no_large_output_that_it_made_itself() {
    let federation = Federation::up(2, 2).await;
    let (member, alias) = (&federation.member, federation.shared("alias"));
    let script = format!("seq 300000 >a; touch -d 2001-01-01 a; seq 400000 >b; ln b {}", alias.display());
    let maker = json!({"outputs": [{"path": "a"}, {"path": "b"}], "requires": {"sites": ["local-1"]}});
    let maker = submit(member, &job(&script, maker)).await;
    let sent_bytes = ended(member, maker).await.usage.unwrap().sent_bytes;
    assert_eq!(sent_bytes, 1_988_895 + 2_688_895);
    fs::write(&alias, fs::read_to_string(&alias).unwrap().replace('4', "5")).unwrap();

    let inputs = ["a", "b"].map(|name| json!({"path": name, "job": maker, "output": name}));
    for (site, fetched_bytes) in [("local-1", 0), ("local-2", sent_bytes)] {
        let taker =
            submit(member, &job("tail -qn1 a b", json!({"inputs": inputs, "requires": {"sites": [site]}}))).await;
        assert_eq!(output(member, taker).await, "300000\n400000\n");
        assert_eq!(ended(member, taker).await.usage.unwrap().staged_bytes, fetched_bytes, "{site}");
    }
}

#[tokio::test]
async fn outputs_pass_between_sites_and_never_between_vos() {
    let federation = Federation::up(2, 2).await;
    let (member, stranger) = (&federation.member, federation.add_vo("other").await);
    let blob = upload(member, "one\n").await.sha256;
    let maker = json!({
        "inputs": [{"path": "a", "blob": blob}, {"path": "b", "content": "two\n"}],
        "outputs": [{"path": "parts"}], "requires": {"sites": ["local-1"]},
    });
    let maker =
        submit(member, &job("mkdir parts; cp a parts/1.txt; ln -s ../b parts/2.txt; touch parts/x", maker)).await;
    output(member, maker).await;
    let taken = json!([{"path": "in", "job": maker, "output": "parts/*.txt"}, {"path": "x", "job": maker, "output": "parts/x"}]);
    let taker = job("cat in/* x", json!({"inputs": taken, "requires": {"sites": ["local-2"]}}));
    assert_eq!(output(member, submit(member, &taker).await).await, "one\ntwo\n");

    let route = ["v1", "jobs", &maker.to_string(), "outputs", "parts", "2.txt"];
    let part = member.request(Method::GET, &route).header("Range", "bytes=1-2").send().await.unwrap();
    assert_eq!((part.status().as_u16(), part.text().await.unwrap()), (206, "wo".into()));
    assert_eq!(stranger.request(Method::GET, &route).send().await.unwrap().status(), 404);
    assert_eq!(refusal(stranger.submit(&taker, None).await).field.unwrap(), "inputs[0].output");
    let by_checksum = job("true", json!({"inputs": [{"path": "a", "blob": blob}]}));
    assert_eq!(refusal(stranger.submit(&by_checksum, None).await).field.unwrap(), "inputs[0]");
    let damaged = member.request(Method::POST, &["v1", "blobs"]).query(&[("sha256", blob)]).body("other");
    assert!(refusal(receive::<Blob>(damaged).await).detail.contains("SHA-256"));

    assert_eq!(member.prune(Prune { unused_for_s: 0 }).await.unwrap().used_bytes, 0);
    assert_eq!(member.request(Method::GET, &route).send().await.unwrap().status(), 410);
    let left = walkdir::WalkDir::new(federation.private("gridmoot/meta/files")).into_iter().flatten();
    assert_eq!(left.filter(|entry| entry.file_type().is_file()).count(), 0);
}

#[tokio::test]
async fn an_output_that_cannot_be_had_fails_the_job_and_loses_no_other() {
    let federation = Federation::up(1, 4).await;
    let (member, outside) = (&federation.member, federation.shared("outside"));
    fs::write(&outside, "not the job's").unwrap();
    let cases = [
        ("true".to_owned(), "No such file"),
        (format!("ln -s {} bad", outside.display()), "leads out"),
        (format!("mkdir bad; ln -s {} bad/up", outside.parent().unwrap().display()), "leads out"),
        ("mkfifo bad".into(), "neither a plain file"),
    ];
    let outputs = json!({"outputs": [{"path": "bad"}, {"path": "good"}]});
    for (script, cause) in cases {
        let ran =
            ended(member, submit(member, &job(&format!("echo fine >good; {script}"), outputs.clone())).await).await;
        assert!(ran.reason == Some(Reason::StagingFailed) && ran.message.as_ref().unwrap().contains(cause), "{ran:?}");
        let files = member.outputs(ran.id).await.unwrap().files;
        assert_eq!(Vec::from_iter(files.iter().map(|file| &*file.path)), ["good"]);
    }
    let failed = ended(member, submit(member, &job("echo why >good; exit 3", outputs)).await).await;
    assert_eq!((failed.exit_code, kept(member, failed.id, "good").await), (Some(3), "why\n".into()));
}

#[tokio::test]
async fn files_outlive_a_crash_of_both_brokers_and_a_prune() {
    let mut federation = Federation::up(1, 1).await;
    let (member, gate) = (federation.member.clone(), federation.shared("gate"));
    let files = async |content| json!({"inputs": [{"path": "in", "blob": upload(&member, content).await.sha256}], "outputs": [{"path": "out"}]});
    let first = submit(&member, &job(&format!("{}; cp in out", until_exists(&gate)), files("first").await)).await;
    reaches(&member, first, JobState::Running).await;
    let second = submit(&member, &job("cp in out", files("second").await)).await;
    assert_eq!(member.prune(Prune { unused_for_s: 0 }).await.unwrap().used_bytes, 11);

    federation.process.kill();
    fs::write(gate, "").unwrap();
    federation.restart().await;
    for (id, content) in [(first, "first"), (second, "second")] {
        output(&member, id).await;
        assert_eq!(kept(&member, id, "out").await, content);
    }
}
