//! Every route in the OpenAPI document, against every role.

use std::collections::BTreeSet;

use gridmoot_api::admin::Role;
use gridmoot_api::problem;
use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{Grid, named};

/// Who gets past authorization. The job is `owner`'s and runs at `operator`'s site. A `colleague` is of its VO, a
/// `stranger` of another, and a `neighbour` operates another site; those marked `?` are told that there is no such job.
const ROUTES: &[(&str, &str)] = &[
    ("get /healthz", "anyone"),
    ("get /readyz", "anyone"),
    ("get /openapi.json", "anyone"),
    ("get /metrics", "admin metrics"),
    ("get /v1/whoami", "admin metrics owner colleague stranger operator neighbour site peer"),
    ("post /v1/jobs", "owner colleague stranger"),
    ("post /v1/dry-run", "owner colleague stranger"),
    ("get /v1/jobs", "admin owner colleague stranger operator neighbour"),
    ("get /v1/jobs/{id}", "admin owner colleague operator stranger? neighbour?"),
    ("get /v1/jobs/{id}/logs/{stream}", "admin owner colleague stranger?"),
    ("get /v1/jobs/{id}/explain", "admin owner colleague stranger?"),
    ("get /v1/jobs/{id}/attempts", "admin owner colleague stranger?"),
    ("post /v1/jobs/{id}/cancel", "admin owner stranger?"),
    ("get /v1/jobs/{id}/elements", "admin owner colleague stranger?"),
    ("post /v1/jobs/{id}/rerun", "owner stranger?"),
    ("post /v1/workflows", "owner colleague stranger"),
    ("get /v1/workflows", "admin owner colleague stranger"),
    ("get /v1/workflows/{id}", "admin owner colleague stranger?"),
    ("post /v1/workflows/{id}/cancel", "admin owner stranger?"),
    ("post /v1/workflows/{id}/resume", "owner stranger?"),
    ("post /v1/sync", "site peer"),
    ("post /v1/blobs", "owner colleague stranger"),
    ("post /v1/blobs/missing", "owner colleague stranger"),
    ("get /v1/storage", "owner colleague stranger"),
    ("post /v1/storage/prune", "owner colleague stranger"),
    ("get /v1/jobs/{id}/outputs", "admin owner colleague stranger?"),
    ("get /v1/jobs/{id}/outputs/{path}", "admin? owner? colleague? stranger?"),
    ("get /v1/attempts/{tag}/inputs", "site? peer?"),
    ("get /v1/attempts/{tag}/inputs/{key}", "site? peer?"),
    ("put /v1/attempts/{tag}/results", "site? peer?"),
    ("get /ga4gh/tes/v1/service-info", "anyone"),
    ("post /ga4gh/tes/v1/tasks", "owner colleague stranger"),
    ("get /ga4gh/tes/v1/tasks", "admin owner colleague stranger"),
    ("get /ga4gh/tes/v1/tasks/{id}", "admin owner colleague stranger?"),
    ("post /ga4gh/tes/v1/tasks/{id}:cancel", "admin owner stranger?"),
    ("get /v1/sites", "admin owner colleague stranger operator neighbour"),
    ("post /v1/sites", "admin"),
    ("post /v1/peers", "admin"),
    ("post /v1/sites/{name}/drain", "admin operator"),
    ("post /v1/sites/{name}/resume", "admin operator"),
    ("get /v1/vos", "admin owner colleague stranger"),
    ("post /v1/vos", "admin"),
    ("put /v1/vos/{name}/share", "admin"),
    ("get /v1/tokens", "admin"),
    ("post /v1/tokens", "admin"),
    ("post /v1/tokens/{id}/rotate", "admin"),
    ("post /v1/tokens/{id}/revoke", "admin"),
    ("get /v1/usage", "admin owner colleague stranger operator neighbour"),
    ("get /v1/audit", "admin"),
    // Last, as it revokes the tokens of the site.
    ("delete /v1/sites/{name}", "admin"),
];

#[tokio::test(flavor = "multi_thread")]
async fn each_route_admits_only_its_roles() {
    let grid = Grid::start().await;
    let mut site = grid.add_site("north", 4).await;
    let job = site.start(grid.submit().await).await.job;
    grid.add_site("south", 4).await;
    let array = json!({"command": ["true"], "array": {"count": 2}});
    let workflow = serde_json::from_value(json!({"tasks": {"only": array}})).unwrap();
    let workflow = grid.member.submit_workflow(&workflow, None).await.unwrap();
    let array = grid.member.submit(&serde_json::from_value(array).unwrap(), None).await.unwrap();
    grid.member.cancel(array.id).await.unwrap();
    let issued = async |role| grid.client(&grid.token(role).await);
    let callers = [
        ("nobody", grid.client("gm_wrong")),
        ("metrics", issued(Role::Metrics).await),
        ("site", site.client.clone()),
        ("peer", issued(Role::Peer { site: named("north") }).await),
        ("operator", issued(Role::Operator { site: named("north") }).await),
        ("neighbour", issued(Role::Operator { site: named("south") }).await),
        ("stranger", grid.add_vo("other").await),
        ("colleague", issued(Role::Member { vo: named("demo"), user: named("ada") }).await),
        ("owner", grid.member.clone()),
        ("admin", grid.admin.clone()),
    ];
    grid.token(Role::Metrics).await;
    let token = grid.admin.tokens().await.unwrap().tokens.pop().unwrap().id;

    for (route, allowed) in ROUTES {
        let (method, path) = route.split_once(" /").unwrap();
        let id = match path {
            _ if path.contains("tokens") => token,
            _ if path.contains("workflows") => workflow.id.0,
            _ if path.ends_with("elements") || path.ends_with("rerun") => array.id.0,
            _ => job.0,
        };
        let path = path.replace("{id}", &id.to_string()).replace("{name}", "north").replace("{stream}", "stdout");
        let is_listed = |name: &str| allowed.split(' ').any(|listed| listed == name);
        for (role, client) in &callers {
            let request = client.request(named(&method.to_uppercase()), &Vec::from_iter(path.split('/')));
            let answer = request.send().await.unwrap();
            let expected: &[u16] = match *role {
                // A route that wants a body gets none here.
                _ if is_listed("anyone") || is_listed(role) => &[200, 201, 204, 400],
                _ if is_listed(&format!("{role}?")) => &[404],
                "nobody" => &[401],
                _ => &[403],
            };
            assert!(expected.contains(&answer.status().as_u16()), "{role}: {route}: {}", answer.status());
            assert!(answer.status().is_success() || answer.headers()["content-type"] == problem::MEDIA_TYPE);
        }
    }

    let document: Value =
        grid.admin.request(Method::GET, &["openapi.json"]).send().await.unwrap().json().await.unwrap();
    let paths = document["paths"].as_object().unwrap().iter();
    let described =
        paths.flat_map(|(path, item)| item.as_object().unwrap().keys().map(move |verb| format!("{verb} {path}")));
    assert_eq!(BTreeSet::from_iter(described), ROUTES.iter().map(|(route, _)| route.to_string()).collect());
    for reference in document.to_string().split("\"#/components/schemas/").skip(1) {
        let name = reference.split('"').next().unwrap();
        assert!(document["components"]["schemas"][name].is_object(), "{name} is not described");
    }
}
