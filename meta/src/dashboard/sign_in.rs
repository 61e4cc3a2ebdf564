//! Signing in and out, and the switch for reloading.

use actix_web::http::{Method, StatusCode, Uri};
use actix_web::web::{Data, Payload};
use actix_web::{HttpMessage, HttpRequest, HttpResponse, Responder, ResponseError};
use gridmoot_platform::http::read_body;
use maud::html;

use super::cookie::Cookie;
use super::layout::{LOGO, Page};
use super::parts::text::sentence;
use super::{Shown, see_other, visitor};
use crate::app::App;
use crate::auth::Session;

/// Room for a token of an outside issuer.
const FORM_BYTES: usize = 32 << 10;

/// The form, which leads back to the page that was asked for.
pub fn in_place_of(request: &HttpRequest, problem: Option<&str>) -> Page {
    let asked = request.uri().path_and_query().filter(|_| request.method() == Method::GET);
    let from_elsewhere = request.headers().get("sec-fetch-site").is_some_and(|relation| relation == "cross-site");
    page(local(asked.map_or("/", |asked| asked.as_str())), problem, from_elsewhere)
}

fn page(next: &str, problem: Option<&str>, from_elsewhere: bool) -> Page {
    let body = html! {
        form.card.sign-in method="post" action="/sign-in" {
            (LOGO)
            h1 { "Sign in to Gridmoot" }
            @if let Some(problem) = problem { p #problem .notice.failed role="alert" { (sentence(problem)) } }
            label for="token" { "Token" }
            input #token name="token" type="password" required autofocus autocomplete="current-password"
                aria-describedby="problem help";
            input type="hidden" name="next" value=(next);
            button.primary { "Sign in" }
            p #help .muted {
                "Use a member’s, an operator’s or an admin’s token. " code { "gridmoot up" } " keeps its own in the "
                code { "env" } " file that it names as it starts."
            }
            // A browser holds the cookie back when a link on another site is followed.
            @if from_elsewhere { p { "Already signed in? " a href=(next) { "Continue" } } }
        }
    };
    Page::new(None, "Sign in", body)
}

/// A form may lead only to a page of this server.
fn local(path: &str) -> &str {
    let is_path = path.starts_with('/') && !path[1..].starts_with(['/', '\\']) && path.parse::<Uri>().is_ok();
    if is_path { path } else { "/" }
}

fn field(form: &[u8], name: &str) -> String {
    url::form_urlencoded::parse(form).find(|(key, _)| key == name).map(|(_, value)| value.into()).unwrap_or_default()
}

pub async fn sign_in(app: Data<App>, request: HttpRequest, body: Payload) -> Shown<HttpResponse> {
    let form = read_body(&request, body, FORM_BYTES).await?;
    let (token, next) = (field(&form, "token"), field(&form, "next"));
    match Session::open(&app, token.trim(), visitor::account(&request).await).await {
        Ok(id) => Ok(Cookie::Session.write(&request, Some(&id), see_other(local(&next)))),
        Err(error) if matches!(error.status_code(), StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => {
            let page = page(local(&next), Some(&error.to_string()), false);
            Ok(page.with_status(error.status_code()).respond_to(&request))
        }
        Err(error) => Err(error),
    }
}

pub async fn revisit() -> HttpResponse {
    see_other("/")
}

pub async fn sign_out(app: Data<App>, request: HttpRequest) -> Shown<HttpResponse> {
    let session = request.extensions().get::<Session>().copied();
    if let Some(session) = session {
        session.close(&app).await?;
    }
    Ok(Cookie::Session.write(&request, None, see_other("/")))
}

pub async fn toggle_live(request: HttpRequest, body: Payload) -> Shown<HttpResponse> {
    let next = field(&read_body(&request, body, FORM_BYTES).await?, "next");
    let switched = Cookie::Live.read(&request).is_none().then_some("on");
    Ok(Cookie::Live.write(&request, switched, see_other(local(&next))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_form_leads_only_to_this_server() {
        assert_eq!(local("/jobs?state=failed"), "/jobs?state=failed");
        for path in ["", "jobs", "https://example.org/", "//example.org", "/\\example.org", "/\t/example.org"] {
            assert_eq!(local(path), "/", "{path:?}");
        }
    }
}
