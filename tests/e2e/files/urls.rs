//! Inputs from, and outputs to, `http` and `file` URLs.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::sync::{Arc, Mutex};

use actix_web::web::{self, Bytes};
use actix_web::{HttpRequest, HttpResponse};
use gridmoot_api::job::JobState;
use gridmoot_platform::http::{ListenConfig, serve};
use serde_json::json;

use super::{job, staging_failure, upload};
use crate::support::{Federation, ended, eventually, folder, output, refusal, submit};

/// The bodies of the requests to each path.
type Seen = Arc<Mutex<BTreeMap<String, Vec<Bytes>>>>;

/// Fails the first request to each path.
async fn flaky(seen: Seen, request: HttpRequest, body: Bytes) -> HttpResponse {
    let is_first = {
        let mut seen = seen.lock().unwrap();
        let bodies = seen.entry(request.path().into()).or_default();
        bodies.push(body);
        bodies.len() == 1
    };
    match request.path() {
        "/files/absent" => HttpResponse::NotFound().finish(),
        "/files/silent" => std::future::pending().await,
        _ if is_first => HttpResponse::ServiceUnavailable().finish(),
        _ => HttpResponse::Ok().body("served\n"),
    }
}

#[tokio::test]
async fn http_transfers_are_retried_checked_cached_and_can_be_cancelled() {
    let (federation, seen) = (Federation::up(1, 2).await, Seen::default());
    let (member, shared) = (&federation.member, seen.clone());
    let (server, _running) = serve(&ListenConfig::loopback(0), move |routes| {
        let seen = shared.clone();
        routes.route("/files/{name:.*}", web::to(move |request, body| flaky(seen.clone(), request, body)));
    })
    .unwrap();
    let url = |name: &str| format!("{server}files/{name}");
    let requests = |name: &str| seen.lock().unwrap().get(&format!("/files/{name}")).cloned().unwrap_or_default();

    let sha256 = upload(member, "served\n").await.sha256;
    let files = json!({
        "inputs": [{"path": "in", "url": url("data"), "sha256": sha256}],
        "outputs": [{"path": "*.txt", "url": url("results")}],
    });
    for _ in 0..2 {
        output(member, submit(member, &job("cat in in >out.txt", files.clone())).await).await;
    }
    assert_eq!(requests("data").len(), 2, "one failure, one success, and then the cache");
    assert_eq!(requests("results/out.txt"), ["served\nserved\n"; 3]);
    assert_eq!(ended(member, submit(member, &job("touch out.txt; false", files)).await).await.exit_code, Some(1));
    assert_eq!(requests("results/out.txt").len(), 3, "a failed job replaces no result");

    let fetch = |input| job("true", json!({"inputs": [input]}));
    let wrong = fetch(json!({"path": "in", "url": url("data"), "sha256": "0".repeat(64)}));
    assert!(staging_failure(member, &wrong).await.contains("SHA-256"));
    let absent = staging_failure(member, &fetch(json!({"path": "in", "url": url("absent?signature=secret")}))).await;
    assert!(absent.contains("404") && !absent.contains("secret"), "{absent}");

    let stuck = submit(member, &fetch(json!({"path": "in", "url": url("silent")}))).await;
    eventually("the download has begun", async || requests("silent").pop()).await;
    member.cancel(stuck).await.unwrap();
    assert_eq!(ended(member, stuck).await.state, JobState::Cancelled);
}

#[tokio::test]
async fn file_urls_reach_only_the_folders_that_the_operator_lists() {
    let (open, closed) = (folder(0o1777), folder(0o1777));
    let federation = Federation::up_with(1, 2, |up| _ = up.arg("--share").arg(open.path())).await;
    let member = &federation.member;
    let url = |name: &str| format!("file://{}/{name}", open.path().display());
    fs::create_dir_all(open.path().join("set/deep")).unwrap();
    fs::write(open.path().join("set/deep/a b"), "open").unwrap();
    fs::write(closed.path().join("private"), "closed").unwrap();
    symlink(closed.path(), open.path().join("door")).unwrap();

    let files =
        json!({"inputs": [{"path": "in", "url": url("set")}], "outputs": [{"path": "in", "url": url("new/copy")}]});
    output(member, submit(member, &job("true", files)).await).await;
    assert_eq!(fs::read_to_string(open.path().join("new/copy/deep/a b")).unwrap(), "open");

    let read = |url: String| job("cat in", json!({"inputs": [{"path": "in", "url": url}]}));
    let write = |url: String| job("touch out", json!({"outputs": [{"path": "out", "url": url}]}));
    let beside = url(&format!("../{}/private", closed.path().file_name().unwrap().display()));
    for spec in [read(beside.clone()), write(beside)] {
        let problem = refusal(member.submit(&spec, None).await);
        assert!(problem.status == 422 && problem.detail.contains(open.path().to_str().unwrap()), "{problem:?}");
    }
    for spec in [read(url("door/private")), write(url("door/private")), write(url("door/new/file"))] {
        assert!(staging_failure(member, &spec).await.contains("leads out"));
    }
    assert_eq!(fs::read_dir(closed.path()).unwrap().count(), 1);
    assert_eq!(fs::read_to_string(closed.path().join("private")).unwrap(), "closed");
}
