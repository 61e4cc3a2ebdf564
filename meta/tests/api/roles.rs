//! Every route of the API and of the dashboard, against every role.

use std::collections::BTreeSet;

use gridmoot_api::admin::{NewToken, Role};
use gridmoot_api::id::{AttemptId, JobId};
use gridmoot_api::problem;
use gridmoot_api::workflow::WorkflowId;
use reqwest::RequestBuilder;
use reqwest::header::{ALLOW, AUTHORIZATION, CONTENT_TYPE, COOKIE, HeaderName, SET_COOKIE};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::dashboard::Visitor;
use crate::support::{Grid, named};

/// Who gets past authorization. The job is `owner`'s and runs at `operator`'s site. A `colleague` is of its VO, a
/// `stranger` of another, and a `neighbour` operates another site, whose broker is the `rival`. Those marked `?` are
/// told that there is no such thing. `nobody` has a wrong token, and a `stray` none.
const ROUTES: &[(&str, &str)] = &[
    ("get /healthz", "anyone"),
    ("get /readyz", "anyone"),
    ("get /openapi.json", "anyone"),
    ("get /metrics", "admin metrics"),
    ("get /v1/whoami", "admin metrics owner colleague stranger operator neighbour site peer rival"),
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
    ("post /v1/sync", "site peer rival"),
    ("post /v1/blobs", "owner colleague stranger"),
    ("post /v1/blobs/missing", "owner colleague stranger"),
    ("get /v1/storage", "owner colleague stranger"),
    ("post /v1/storage/prune", "owner colleague stranger"),
    ("get /v1/jobs/{id}/outputs", "admin owner colleague stranger?"),
    ("get /v1/jobs/{id}/outputs/{path}", "admin? owner? colleague? stranger?"),
    ("get /v1/attempts/{tag}/inputs", "site peer rival?"),
    ("get /v1/attempts/{tag}/inputs/{key}", "site? peer? rival?"),
    ("put /v1/attempts/{tag}/results", "site peer rival?"),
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

/// The same, with a session as well as with a token.
const PAGES: &[(&str, &str)] = &[
    ("get /", "nobody stray admin owner colleague stranger operator neighbour"),
    ("get /sites", "admin owner colleague stranger operator neighbour"),
    ("get /sites/{name}", "admin owner colleague stranger operator neighbour?"),
    ("get /jobs", "admin owner colleague stranger operator neighbour"),
    ("get /jobs/{id}", "admin owner colleague operator stranger? neighbour?"),
    ("post /jobs/{id}/cancel", "admin owner stranger?"),
    ("get /jobs/{id}/logs/{stream}", "admin owner colleague stranger?"),
    ("get /download/v1/jobs/{id}/logs/{stream}", "admin owner colleague stranger?"),
    ("get /download/v1/jobs/{id}/outputs/{path:.+}", "admin? owner? colleague? stranger?"),
    ("get /workflows", "admin owner colleague stranger"),
    ("get /workflows/{id}", "admin owner colleague stranger?"),
    ("post /workflows/{id}/cancel", "admin owner stranger?"),
    ("get /usage", "admin owner colleague stranger operator neighbour"),
    ("get /predictions", "admin owner colleague stranger"),
    ("get /policies", "admin"),
    // This meta-broker has no simulator.
    ("post /policies", "admin?"),
    ("get /docs", "anyone"),
    ("get /style.css", "anyone"),
    ("get /icon.svg", "anyone"),
    ("get /sign-in", "anyone"),
    ("post /sign-in", "anyone"),
    ("post /live", "anyone"),
    // Last, as it ends the sessions.
    ("post /sign-out", "anyone"),
];

/// A federation with something behind every path, and a caller of every kind.
struct Scene {
    grid: Grid,
    /// Each with the header that says who they are.
    callers: Vec<(&'static str, HeaderName, String)>,
    attempt: AttemptId,
    array: JobId,
    workflow: WorkflowId,
    token: Uuid,
}

impl Scene {
    async fn new() -> Self {
        let grid = Grid::start().await;
        let attempt = grid.add_site("north", 4).await.start(grid.submit().await).await;
        grid.add_site("south", 4).await;
        grid.add_vo("other").await;
        let array = json!({"command": ["true"], "array": {"count": 2}});
        let workflow = serde_json::from_value(json!({"tasks": {"only": array}})).unwrap();
        let workflow = grid.member.submit_workflow(&workflow, None).await.unwrap().id;
        let array = grid.member.submit(&serde_json::from_value(array).unwrap(), None).await.unwrap().id;
        grid.member.cancel(array).await.unwrap();
        let member = |vo, user| Role::Member { vo: named(vo), user: named(user) };
        let mut callers = vec![("nobody", AUTHORIZATION, "Bearer gm_wrong".into()), ("stray", COOKIE, String::new())];
        for (name, role) in [
            ("metrics", Role::Metrics),
            ("site", Role::Site { site: named("north") }),
            ("peer", Role::Peer { site: named("north") }),
            ("rival", Role::Site { site: named("south") }),
            ("operator", Role::Operator { site: named("north") }),
            ("neighbour", Role::Operator { site: named("south") }),
            ("stranger", member("other", "demo")),
            ("colleague", member("demo", "ada")),
            ("owner", member("demo", "demo")),
            ("admin", Role::Admin),
        ] {
            callers.push((name, AUTHORIZATION, format!("Bearer {}", grid.token(role).await)));
        }
        let spare = grid.admin.issue_token(&NewToken { bearer: Role::Metrics, expires_in_s: None }).await.unwrap();
        Self { grid, callers, attempt, array, workflow, token: spare.info.id }
    }

    fn request(&self, method: &str, path: &str) -> RequestBuilder {
        let id = match path {
            _ if path.contains("tokens") => self.token,
            _ if path.contains("workflows") => self.workflow.0,
            _ if path.ends_with("elements") || path.ends_with("rerun") => self.array.0,
            _ => self.attempt.job.0,
        };
        let path = path.replace("{id}", &id.to_string()).replace("{tag}", &self.attempt.to_string());
        let path = path.replace("{name}", "north").replace("{stream}", "stdout");
        Visitor::stranger(&self.grid).plain_request(named(&method.to_uppercase()), &path)
    }

    async fn check(&self, routes: &[(&str, &str)]) {
        for (route, allowed) in routes {
            let (method, path) = route.split_once(' ').unwrap();
            let is_listed = |name: &str| allowed.split(' ').any(|listed| listed == name);
            for (caller, header, value) in &self.callers {
                let answer = self.request(method, path).header(header, value).send().await.unwrap();
                let expected: &[u16] = match *caller {
                    // A route that wants a body gets none here.
                    _ if *route == "post /sign-in" => &[401],
                    _ if (is_listed("anyone") || is_listed(caller)) && method == "get" => &[200, 303],
                    _ if is_listed("anyone") || is_listed(caller) => &[200, 201, 204, 303, 400],
                    _ if is_listed(&format!("{caller}?")) => &[404],
                    "nobody" | "stray" => &[401],
                    _ => &[403],
                };
                let status = answer.status().as_u16();
                assert!(expected.contains(&status), "{caller} by {header}: {route}: {status}");
                assert!(status < 400 || path == "/sign-in" || answer.headers()[CONTENT_TYPE] == problem::MEDIA_TYPE);
            }
            let wrong = self.request("patch", path).send().await.unwrap();
            assert_eq!((wrong.status().as_u16(), path), (405, path));
            assert!(wrong.headers()[ALLOW].to_str().unwrap().contains(&method.to_uppercase()), "{route}");
        }
    }
}

fn listed(routes: &[(&str, &str)]) -> BTreeSet<String> {
    routes.iter().map(|(route, _)| route.to_string()).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn each_route_admits_only_its_roles() {
    let scene = Scene::new().await;
    let document: Value = scene.request("get", "/openapi.json").send().await.unwrap().json().await.unwrap();
    let paths = document["paths"].as_object().unwrap().iter();
    let described =
        paths.flat_map(|(path, item)| item.as_object().unwrap().keys().map(move |verb| format!("{verb} {path}")));
    assert_eq!(BTreeSet::from_iter(described), listed(ROUTES));
    for reference in document.to_string().split("\"#/components/schemas/").skip(1) {
        let name = reference.split('"').next().unwrap();
        assert!(document["components"]["schemas"][name].is_object(), "{name} is not described");
    }
    assert_eq!(scene.request("get", "/v1/nothing").send().await.unwrap().status(), 404);
    scene.check(ROUTES).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn each_page_admits_only_its_roles() {
    let served = gridmoot_meta::dashboard_endpoints().into_iter();
    let served = served.map(|endpoint| format!("{} {}", endpoint.method.as_str().to_lowercase(), endpoint.path));
    assert_eq!(BTreeSet::from_iter(served), listed(PAGES));

    let mut scene = Scene::new().await;
    for (caller, _, bearer) in scene.callers.clone() {
        let token = bearer.trim_start_matches("Bearer ");
        let answer = scene.request("post", "/sign-in").body(format!("token={token}")).send().await.unwrap();
        let cookie = answer.headers().get(SET_COOKIE).and_then(|line| line.to_str().ok()?.split(';').next());
        let is_person = ["operator", "neighbour", "stranger", "colleague", "owner", "admin"].contains(&caller);
        assert_eq!(cookie.is_some(), is_person, "{caller}");
        scene.callers.extend(cookie.map(|cookie| (caller, COOKIE, cookie.to_owned())));
    }
    scene.check(PAGES).await;
}
