//! What happens round every page: the session is read, forms from elsewhere are refused, errors become pages, and
//! the browser is told to run and load nothing else.

use actix_web::body::BoxBody;
use actix_web::dev::{ServiceRequest, ServiceResponse};
use actix_web::http::StatusCode;
use actix_web::http::header::{self, HeaderValue};
use actix_web::middleware::Next;
use actix_web::{Error, HttpMessage, HttpRequest, HttpResponse, Responder};
use gridmoot_platform::http::HttpError;
use maud::html;

use super::cookie::Cookie;
use super::layout::Page;
use super::parts::text::sentence;
use super::{sign_in, visitor};
use crate::app::App;
use crate::auth::{self, Session};

const POLICY: &str = "default-src 'none'; style-src 'self'; img-src 'self'; frame-src 'self'; \
                      form-action 'self'; frame-ancestors 'self'; base-uri 'none'";

pub async fn guard(request: ServiceRequest, next: Next<BoxBody>) -> Result<ServiceResponse, Error> {
    if let Some(id) = Cookie::Session.read(request.request()) {
        let session = Session::with_id(id, visitor::account(request.request()).await);
        request.extensions_mut().insert(session);
    }
    let mut response = if request.method().is_safe() || is_same_origin(request.request()) {
        next.call(request).await?
    } else {
        request.error_response(HttpError::new(StatusCode::FORBIDDEN, "that form was sent from another site"))
    };
    let is_browser = header_text(response.request(), "accept").is_some_and(|types| types.contains("text/html"));
    if let Some(cause) = response.response().error().filter(|_| is_browser).map(ToString::to_string) {
        let page = error_page(response.request(), response.status(), &cause).await;
        response = response.into_response(page);
    }
    let defaults = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::CACHE_CONTROL, "no-store"),
        (header::REFERRER_POLICY, "same-origin"),
    ];
    for (name, value) in defaults {
        if !response.headers().contains_key(&name) {
            response.headers_mut().insert(name, HeaderValue::from_static(value));
        }
    }
    Ok(response)
}

/// `SameSite` is not enough: to a browser, a job that listens on another port of this host is the same site.
/// Browsers send at least one of these headers with every form, so a request with neither is not a forged one.
fn is_same_origin(request: &HttpRequest) -> bool {
    match (header_text(request, "sec-fetch-site"), header_text(request, "origin")) {
        (Some(relation), _) => relation == "same-origin",
        (None, Some(origin)) => {
            origin.split_once("://").is_some_and(|(_, host)| host == request.connection_info().host())
        }
        (None, None) => true,
    }
}

fn header_text<'a>(request: &'a HttpRequest, name: &str) -> Option<&'a str> {
    request.headers().get(name).map(|value| value.to_str().unwrap_or_default())
}

async fn error_page(request: &HttpRequest, status: StatusCode, cause: &str) -> HttpResponse {
    if status == StatusCode::UNAUTHORIZED {
        let had_session = request.extensions().contains::<Session>();
        return sign_in::in_place_of(request, had_session.then_some(cause)).with_status(status).respond_to(request);
    }
    let (title, advice) = match status {
        StatusCode::NOT_FOUND => {
            ("Not found", "It may be outside what your token can see, or old enough to be deleted.")
        }
        StatusCode::FORBIDDEN => ("Not allowed", "Nothing was changed."),
        _ if status.is_client_error() => ("That did not work", "Nothing was changed."),
        _ => ("Not available just now", "Running jobs are not affected. Reload the page in a moment."),
    };
    let body = html! {
        section.card.empty {
            p.code { (status.as_u16()) }
            h1 { (title) }
            p { (sentence(cause)) " " (advice) }
            p { a.button href="/" { "Go to the overview" } }
        }
    };
    // With the database gone, asking who calls would only make the visitor wait again.
    let caller = if status.is_client_error() { auth::verify(App::of(request), request).await.ok() } else { None };
    Page::new(caller.as_ref(), title, body).with_status(status).respond_to(request)
}
