//! The frame of every page, and the two files that it loads.

use std::sync::LazyLock;

use actix_web::body::BoxBody;
use actix_web::http::{StatusCode, header};
use actix_web::{HttpRequest, HttpResponse, Responder};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use sha2::{Digest, Sha256};

use super::cookie::Cookie;
use crate::auth::Caller;

pub const HTML: &str = "text/html; charset=utf-8";
pub const LOGO: PreEscaped<&str> = PreEscaped(include_str!("logo.svg"));
const RELOAD_S: u32 = 10;
const AWAIT_S: u32 = 2;

static STYLE: LazyLock<String> = LazyLock::new(|| [gridmoot_plot::STYLE, include_str!("style.css")].concat());
/// It changes with the stylesheet, so that browsers may keep that for good.
static STYLE_URL: LazyLock<String> =
    LazyLock::new(|| format!("/style.css?{}", hex::encode(&Sha256::digest(&*STYLE)[..6])));

pub async fn stylesheet() -> HttpResponse {
    asset("text/css; charset=utf-8", STYLE.as_str())
}

pub async fn icon() -> HttpResponse {
    asset("image/svg+xml", LOGO.0)
}

fn asset(media_type: &str, text: &'static str) -> HttpResponse {
    HttpResponse::Ok().content_type(media_type).insert_header((header::CACHE_CONTROL, "max-age=2592000")).body(text)
}

/// A page's own part, which is framed as it is sent.
pub struct Page {
    caller: Option<Caller>,
    title: String,
    body: Markup,
    status: StatusCode,
    is_changing: bool,
    is_awaiting: bool,
}

impl Page {
    pub fn new(caller: Option<&Caller>, title: impl ToString, body: Markup) -> Self {
        Self {
            caller: caller.cloned(),
            title: title.to_string(),
            body,
            status: StatusCode::OK,
            is_changing: false,
            is_awaiting: false,
        }
    }

    pub fn with_status(self, status: StatusCode) -> Self {
        Self { status, ..self }
    }

    /// Such a page offers to reload itself.
    pub fn changing(self, is_changing: bool) -> Self {
        Self { is_changing, ..self }
    }

    /// Such a page reloads itself unasked.
    pub fn awaiting(self, is_awaiting: bool) -> Self {
        Self { is_awaiting, ..self }
    }

    fn sections(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let caller = self.caller.as_ref();
        let (is_person, is_owner) = (caller.is_some(), caller.is_some_and(|caller| caller.owner_scope().is_ok()));
        [
            ("/", "Overview", true),
            ("/sites", "Sites", is_person),
            ("/jobs", "Jobs", is_person),
            ("/workflows", "Workflows", is_owner),
            ("/usage", "Usage", is_person),
            ("/predictions", "Predictions", is_owner),
            ("/policies", "Policies", caller.is_some_and(|caller| caller.admin().is_ok())),
            ("/docs", "API", true),
        ]
        .into_iter()
        .filter_map(|(path, name, is_shown)| is_shown.then_some((path, name)))
    }

    fn header(&self, request: &HttpRequest, is_live: bool) -> Markup {
        let section = request.path().split('/').nth(1);
        html! {
            header.top {
                a.brand href="/" { (LOGO) "Gridmoot" }
                nav aria-label="Sections" {
                    @for (path, name) in self.sections() {
                        a href=(path) aria-current=[(section == Some(&path[1..])).then_some("page")] { (name) }
                    }
                }
                .account {
                    @if self.is_changing {
                        form method="post" action="/live" {
                            input type="hidden" name="next" value=[request.uri().path_and_query()];
                            button.quiet.live aria-pressed=(is_live) title={ "Reload every " (RELOAD_S) " seconds" } {
                                "Live"
                            }
                        }
                    }
                    @if let Some(caller) = &self.caller {
                        span.who.wide { (caller.role) }
                        form method="post" action="/sign-out" { button.quiet { "Sign out" } }
                    }
                }
            }
        }
    }
}

/// Everything before a document's body.
pub fn head(title: &str) -> Markup {
    html! {
        (DOCTYPE)
        (PreEscaped(r#"<html lang="en">"#))
        head {
            meta charset="utf-8";
            meta name="viewport" content="width=device-width, initial-scale=1";
            title { (title) " · Gridmoot" }
            link rel="stylesheet" href=(*STYLE_URL);
            link rel="icon" href="/icon.svg";
        }
    }
}

impl Responder for Page {
    type Body = BoxBody;

    fn respond_to(self, request: &HttpRequest) -> HttpResponse {
        let is_live = self.is_changing && Cookie::Live.read(request).is_some();
        let document = html! {
            (head(&self.title))
            body {
                a.skip href="#main" { "Skip to the content" }
                (self.header(request, is_live))
                main #main { (self.body) }
                footer {
                    "Gridmoot " (env!("CARGO_PKG_VERSION")) " · Times are in UTC"
                    @if let Some(caller) = &self.caller { " · Signed in as " (caller.role) }
                }
            }
        };
        let mut response = HttpResponse::build(self.status);
        if is_live || self.is_awaiting {
            response.insert_header(("refresh", if is_live { RELOAD_S } else { AWAIT_S }));
        }
        response.content_type(HTML).body(document.into_string())
    }
}
