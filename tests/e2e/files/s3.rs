//! A real S3 server, as the meta-broker's storage and as a location of a site; and the limits on what is stored.

use std::fs;
use std::path::Path;
use std::process::Command;

use gridmoot_api::admin::{NewSite, NewVo};
use gridmoot_api::client::Client;
use gridmoot_api::files::Prune;
use gridmoot_platform::config::{read_secret, write_secret};
use gridmoot_platform::http::ListenConfig;
use gridmoot_platform::service::Service;
use serde_json::json;

use super::{job, kept, staging_failure, upload};
use crate::support::{Process, Testbed, claim_ports, eventually, folder, gridmoot, output, refusal, submit};

/// A meta-broker with this `[files]` table, its admin, and a member of `demo`.
async fn meta_broker(dir: &Path, files: &str) -> (Service, Client, Client) {
    let config = gridmoot_meta::Config {
        dir: dir.join("meta"),
        listen: ListenConfig::loopback(0),
        files: toml::from_str(files).unwrap(),
        ..Default::default()
    };
    let (url, service) = gridmoot_meta::start(config).await.unwrap();
    let client = |token: &str| Client::new(url.clone(), token, None).unwrap();
    let admin = client(&read_secret(&dir.join("meta").join(gridmoot_meta::ADMIN_TOKEN_FILE)).unwrap());
    let member = client(&admin.add_vo(&NewVo { name: "demo".parse().unwrap(), user: None }).await.unwrap().token);
    (service, admin, member)
}

#[tokio::test(flavor = "multi_thread")]
async fn files_pass_through_s3_and_only_where_the_operator_allows() {
    if Command::new("micromamba").arg("--version").output().is_err() {
        return eprintln!("skipped, as it needs micromamba to install SeaweedFS: S3");
    }
    let ((port, _claim), home) = (claim_ports(8), folder(0o700));
    let server = Testbed::up("s3", &[&format!("port={port}"), "buckets=store data"]);
    let secret = server.path().join("secret");
    let keys = format!(
        "s3 = {{ endpoint = 'http://127.0.0.1:{port}', access_key_id = 'test', secret_key_file = {secret:?} }}"
    );
    let (meta, admin, member) = meta_broker(home.path(), &format!("url = 's3://store/gridmoot'\n{keys}")).await;

    let (config, token) = (home.path().join("site.toml"), home.path().join("site.token"));
    write_secret(&token, &admin.add_site(&NewSite { name: "north".parse().unwrap() }).await.unwrap().token).unwrap();
    let location =
        |url, writable| format!("[[files.locations]]\nurl = '{url}'\nvos = ['demo']\nwritable = {writable}\n{keys}\n");
    fs::write(&config, location("s3://data/demo", true) + &location("s3://data/reference", false)).unwrap();
    let mut site =
        gridmoot(&["site", "--meta", member.url().as_str(), "--name=north", "--vo=demo", "--scheduler=builtin"]);
    site.arg("--config").arg(config).arg("--token-file").arg(token).arg("--dir").arg(home.path().join("site"));
    let site = Process::start(site, &home.path().join("site.log"));

    // Large enough to go in several parts.
    let large = "0123456789ab".repeat(1_000_000);
    let blob = upload(&member, large.clone()).await.sha256;
    let files = json!({"inputs": [{"path": "set/deep/large", "blob": blob}], "outputs": [{"path": "set", "url": "s3://data/demo/run 1"}]});
    output(&member, submit(&member, &job("echo odd >'set/50% #1+é'; touch set/empty", files)).await).await;
    let inputs = json!([{"path": "in", "url": "s3://data/demo/run 1"}, {"path": "one", "url": "s3://data/demo/run 1/deep/large", "sha256": blob}]);
    let script = "cat in/50* in/deep/large in/empty one >all; ls in; env | grep -ci 'secret\\|token' || true";
    let reader = submit(&member, &job(script, json!({"inputs": inputs, "outputs": [{"path": "all"}]}))).await;
    assert_eq!(output(&member, reader).await, "50% #1+é\ndeep\nempty\n0\n");
    assert!(kept(&member, reader, "all").await == format!("odd\n{large}{large}"));
    assert!(!home.path().join("meta/files").exists());

    let read = |url| job("true", json!({"inputs": [{"path": "in", "url": url}]}));
    assert!(staging_failure(&member, &read("s3://data/reference/absent")).await.contains("no such object"));
    let write = job("touch out", json!({"outputs": [{"path": "out", "url": "s3://data/reference/out"}]}));
    for spec in [read("s3://store/gridmoot"), read("s3://data/demo/../other"), read("s3://data/demonstration"), write] {
        assert_eq!(refusal(member.submit(&spec, None).await).status, 422);
    }
    assert_eq!(member.prune(Prune { unused_for_s: 0 }).await.unwrap().used_bytes, 0);
    drop(site);
    meta.stop().await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_vo_is_held_to_its_quota_and_unused_files_expire() {
    let home = folder(0o700);
    let (meta, _, member) = meta_broker(home.path(), "quotas = { demo = '10 B' }").await;
    let stored = upload(&member, "seven b").await;
    let more = gridmoot_api::files::Blob { sha256: "1".repeat(64).parse().unwrap(), size: 4 };
    assert_eq!(member.missing_blobs(vec![stored], None).await.unwrap(), []);
    assert!(refusal(member.missing_blobs(vec![stored, more], None).await).detail.contains("quota of 10 B"));
    let unasked = member.request(reqwest::Method::POST, &["v1", "blobs"]).body("four").send().await.unwrap();
    assert_eq!(unasked.status(), 413);
    meta.stop().await.unwrap();

    let home = folder(0o700);
    let (meta, _, member) = meta_broker(home.path(), "keep = '1s'").await;
    upload(&member, "soon gone").await;
    eventually("it has expired", async || (member.storage().await.unwrap().used_bytes == 0).then_some(())).await;
    meta.stop().await.unwrap();
}
