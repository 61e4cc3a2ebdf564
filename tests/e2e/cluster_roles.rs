//! Every route of the cluster's listener, against every kind of token.

use gridmoot_api::client::Client;
use gridmoot_api::id::{AttemptId, JobId};
use gridmoot_platform::config::read_secret;
use reqwest::Method;

use crate::support::{Federation, claim_ports, gridmoot, run};

/// Read from the listener's table, so that no new one is left out.
fn routes() -> impl Iterator<Item = (Method, &'static str)> {
    include_str!("../../broker/src/cluster/routes.rs")
        .split("Endpoint::new(Method::")
        .skip(1)
        .map(|row| (row.split(',').next().unwrap().parse().unwrap(), row.split('"').nth(1).unwrap()))
}

/// Who gets past authorization. A job's launcher has a token of its own, which the tests of parallel jobs use.
fn admitted(path: &str) -> &str {
    match path {
        "/v1/node/launches" => "launcher",
        _ if path.starts_with("/v1/node/") => "node",
        _ if path.starts_with("/v1/cluster") => "operator",
        _ => panic!("say who may use {path}"),
    }
}

#[tokio::test]
async fn each_route_admits_only_its_kind_of_token() {
    let (federation, (port, _claim)) = (Federation::up(0, 1).await, claim_ports(2));
    let address = format!("127.0.0.1:{port}");
    let _site = federation.add_site("lab", |site| _ = site.args(["--vo", "demo", "--nodes-listen", &address])).await;
    let (url, operator) = (format!("http://{address}"), federation.private("lab/operator.token"));
    let mut add = gridmoot(&["cluster", "add", "n1"]);
    let node = run(add.env("GRIDMOOT_SITE_URL", &url).env("GRIDMOOT_OPERATOR_TOKEN_FILE", &operator)).ok();
    let tag = AttemptId { job: JobId::from_number(1), number: 1 }.to_string();
    let callers = [
        ("operator", read_secret(&operator).unwrap()),
        ("node", node),
        ("site", read_secret(&federation.private("lab.token")).unwrap()),
        ("member", read_secret(&federation.private("gridmoot/member.token")).unwrap()),
        ("guesser", format!("{tag}.00")),
        ("nobody", String::new()),
    ];
    assert!(routes().count() >= 13);
    for (method, path) in routes() {
        let path = path.replace("{run}", &tag).replace("{what}", "inbox");
        let segments = Vec::from_iter(path.split('/').skip(1));
        for (caller, token) in &callers {
            let client = Client::new(url.parse().unwrap(), token, None).unwrap();
            let status = async |method| client.request(method, &segments).send().await.unwrap().status().as_u16();
            let expected: &[u16] = match (admitted(&path), *caller) {
                // No body is sent, and no run exists.
                (allowed, _) if allowed == *caller => &[200, 400, 404],
                ("operator", "node") | ("node", "operator") => &[403],
                _ => &[401],
            };
            let got = status(method.clone()).await;
            assert!(expected.contains(&got), "{caller}: {path}: {got}");
            assert_eq!(status(Method::PATCH).await, 405, "{path}");
        }
    }
}
