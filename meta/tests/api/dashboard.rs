//! The dashboard over plain HTTP: sessions, who sees what, and users' text.

use std::os::unix::process::CommandExt;
use std::process::Command;

use gridmoot_api::admin::Role;
use gridmoot_api::spec::JobSpec;
use reqwest::header::{ACCEPT, COOKIE, SET_COOKIE};
use reqwest::{Method, RequestBuilder};
use serde_json::json;
use url::Url;

use crate::support::{Grid, eventually, job, named, refusal};

/// A browser that follows no redirect.
pub struct Visitor {
    http: reqwest::Client,
    url: Url,
    cookie: String,
}

impl Visitor {
    pub fn stranger(grid: &Grid) -> Self {
        let http = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
        Self { http: http.tls_certs_only([]).build().unwrap(), url: grid.admin.url().clone(), cookie: String::new() }
    }

    async fn signed_in(grid: &Grid, role: Role) -> Self {
        let (stranger, token) = (Self::stranger(grid), grid.token(role).await);
        let answer = stranger.sign_in(&token).send().await.unwrap();
        let line = answer.headers()[SET_COOKIE].to_str().unwrap();
        assert!(line.contains("HttpOnly; SameSite=Strict") && !line.contains(&token), "{line}");
        Self { cookie: line.split(';').next().unwrap().into(), ..stranger }
    }

    /// Without a browser's headers.
    pub fn plain_request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, self.url.join(path).unwrap())
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.plain_request(method, path).header(ACCEPT, "text/html").header(COOKIE, &self.cookie)
    }

    fn sign_in(&self, token: &str) -> RequestBuilder {
        self.request(Method::POST, "/sign-in").body(format!("token={token}"))
    }

    async fn get(&self, path: &str) -> (u16, String) {
        let answer = self.request(Method::GET, path).send().await.unwrap();
        (answer.status().as_u16(), answer.text().await.unwrap())
    }

    async fn page(&self, path: &str) -> String {
        let (status, html) = self.get(path).await;
        assert_eq!(status, 200, "{path}: {html}");
        html
    }
}

async fn status(request: RequestBuilder) -> u16 {
    request.send().await.unwrap().status().as_u16()
}

fn member(vo: &str, user: &str) -> Role {
    Role::Member { vo: named(vo), user: named(user) }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_session_works_only_in_the_dashboard_and_ends_with_its_token() {
    let grid = Grid::start().await;
    let stranger = Visitor::stranger(&grid);
    assert!(stranger.page("/").await.contains("Sign in"));
    assert!(stranger.page("/docs").await.contains("/v1/jobs/{id}/cancel"));
    assert_eq!(status(stranger.sign_in("gm_wrong")).await, 401);
    assert_eq!(status(stranger.sign_in(&grid.token(Role::Metrics).await)).await, 403);

    let visitor = Visitor::signed_in(&grid, Role::Admin).await;
    assert!(visitor.page("/").await.contains("No sites yet"));
    assert_eq!(visitor.get("/v1/jobs").await.0, 401);
    assert_eq!(refusal(grid.client(visitor.cookie.split_once('=').unwrap().1).whoami().await).0, 401);
    let sign_out = || visitor.request(Method::POST, "/sign-out");
    assert_eq!(status(sign_out().header("sec-fetch-site", "same-site")).await, 403);
    assert_eq!(status(sign_out().header("origin", "http://127.0.0.1:1")).await, 403);
    assert_eq!(visitor.get("/jobs").await.0, 200);
    assert_eq!(status(sign_out().header("origin", visitor.url.origin().ascii_serialization())).await, 303);
    assert_eq!(visitor.get("/jobs").await.0, 401);

    let visitor = Visitor::signed_in(&grid, Role::Admin).await;
    let token = grid.admin.tokens().await.unwrap().tokens.pop().unwrap().id;
    grid.admin.revoke_token(token).await.unwrap();
    let (status, html) = visitor.get("/jobs").await;
    assert!(status == 401 && html.contains("Your session has ended"), "{html}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cookie_that_reaches_another_account_of_this_machine_is_useless() {
    if !nix::unistd::geteuid().is_root() {
        return eprintln!("skipped, as it needs root");
    }
    let grid = Grid::start().await;
    let visitor = Visitor::signed_in(&grid, Role::Admin).await;
    let status_as = |account| {
        let mut curl = Command::new("curl");
        curl.args(["-q", "--silent", "--noproxy", "*", "--output", "/dev/null", "--write-out", "%{http_code}"]);
        curl.args(["--cookie", &visitor.cookie, &format!("{}jobs", visitor.url)]).uid(account).output().unwrap().stdout
    };
    assert_eq!([status_as(0), status_as(65_534)], [b"200", b"401"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_session_counts_against_its_tokens_rate() {
    let grid = Grid::start_with(|config| config.limits.requests_per_s = named("2")).await;
    let visitor = Visitor::signed_in(&grid, member("demo", "ada")).await;
    eventually("a page is refused", async || {
        let answers = futures_util::future::join_all((0..8).map(|_| visitor.get("/workflows"))).await;
        answers.into_iter().find(|(status, _)| *status == 429)
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn each_role_sees_only_its_own_and_users_text_stays_text() {
    const MARKUP: &str = "\"><script>";
    let grid = Grid::start().await;
    let mut site = grid.add_site("north", 4).await;
    let author = grid.client(&grid.token(member("demo", MARKUP)).await);
    let spec = JobSpec { name: Some(MARKUP.into()), command: vec![MARKUP.into()], ..job() };
    let id = author.submit(&spec, None).await.unwrap().id;
    let attempt = site.start(id).await;
    site.print(attempt, 0, MARKUP.as_bytes());
    site.finish(attempt, 0).await;
    let graph = json!({"name": MARKUP, "tasks": {"first": spec, "second": {"command": ["true"], "after": ["first"]}}});
    let flow = author.submit_workflow(&serde_json::from_value(graph).unwrap(), None).await.unwrap().id;
    grid.add_site("south", 4).await;
    grid.add_vo("other").await;

    let (admin, colleague) =
        (Visitor::signed_in(&grid, Role::Admin).await, Visitor::signed_in(&grid, member("demo", "ada")).await);
    let outsider = Visitor::signed_in(&grid, member("other", "eve")).await;
    let operator = Visitor::signed_in(&grid, Role::Operator { site: named("north") }).await;
    let (job, flow) = (format!("/jobs/{id}"), format!("/workflows/{flow}"));
    // 1 stands for a page that shows the text, and 0 for one that does not.
    let pages = [
        ("/", [1, 1, 1, 0]),
        ("/jobs", [1, 1, 1, 0]),
        ("/jobs?vo=demo", [1, 1, 1, 0]),
        (&job, [1, 1, 1, 404]),
        (&format!("{job}/logs/stdout"), [1, 1, 403, 404]),
        ("/workflows", [1, 1, 403, 0]),
        (&flow, [1, 1, 403, 404]),
        ("/usage", [1, 1, 1, 0]),
        ("/predictions", [0, 0, 403, 0]),
        ("/policies", [0, 403, 403, 403]),
        ("/sites/south", [0, 0, 404, 0]),
        ("/jobs?name=%22%3E%3Cscript%3E&state=%3Cscript%3E", [400; 4]),
    ];
    for (path, expected) in pages {
        for (visitor, expected) in [&admin, &colleague, &operator, &outsider].into_iter().zip(expected) {
            let (status, html) = visitor.get(path).await;
            assert!(!html.contains("<script"), "{path}: {html}");
            assert_eq!(
                if status == 200 { html.contains("&lt;script").into() } else { status },
                expected,
                "{path}: {html}"
            );
        }
        assert_eq!(Visitor::stranger(&grid).get(path).await.0, if path == "/" { 200 } else { 401 });
    }
    assert!(!outsider.page("/usage").await.contains("demo"));
    assert!(admin.page("/predictions").await.contains("the mean of 1 job"));
    let download = format!("/download/v1{job}/logs/stdout");
    assert_eq!((colleague.page(&download).await.as_str(), outsider.get(&download).await.0), (MARKUP, 404));

    let cancel = async |visitor: &Visitor| status(visitor.request(Method::POST, &format!("{flow}/cancel"))).await;
    assert_eq!([cancel(&outsider).await, cancel(&colleague).await, cancel(&admin).await], [404, 403, 303]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_wait_that_was_forecast_is_set_against_the_real_one() {
    let grid = Grid::start().await;
    let mut site = grid.add_site("north", 4).await;
    grid.submit().await;
    let attempt = site.next_offer().await.attempt;
    let sampled = "DO $$ BEGIN PERFORM 1 / count(*) FROM forecasts, site_samples; END $$";
    eventually("the job and its site are sampled", async || {
        site.sync().await;
        grid.try_sql(sampled).await.ok()
    })
    .await;
    site.report(attempt, gridmoot_api::sync::Report::Started);
    site.finish(attempt, 0).await;
    let visitor = Visitor::signed_in(&grid, member("demo", "ada")).await;
    assert!(visitor.page("/predictions").await.contains("the median of 1 job"));
    assert!(visitor.page("/sites?span=month").await.contains("100% up"));
}
