//! The dashboard: pages that the server renders, with no script and nothing from elsewhere.
//!
//! `pages` get their data from the functions behind the REST routes, which hold the rules of who sees what, and draw
//! it with `parts` inside `layout`. `guard` stands before all of them, and `sampler` records what they plot over time.

mod cookie;
mod guard;
mod layout;
mod pages;
mod parts;
pub mod sampler;
mod sign_in;
mod visitor;

use actix_web::HttpResponse;
use actix_web::http::{Method, header};
use actix_web::middleware::from_fn;
use actix_web::web::{ServiceConfig, scope};
use gridmoot_platform::http::{self, Endpoint, HttpError};

use self::pages::{job, jobs, log, overview, policies, predictions, reference, sites, usage, workflows};
use crate::routes;

type Shown<T = layout::Page> = Result<T, HttpError>;

/// Every route of the dashboard.
pub fn endpoints() -> Vec<Endpoint> {
    vec![
        Endpoint::new(Method::GET, "/", overview::show),
        Endpoint::new(Method::GET, "/sites", sites::list),
        Endpoint::new(Method::GET, "/sites/{name}", sites::show),
        Endpoint::new(Method::GET, "/jobs", jobs::list),
        Endpoint::new(Method::GET, "/jobs/{id}", job::show),
        Endpoint::new(Method::POST, "/jobs/{id}/cancel", job::cancel),
        Endpoint::new(Method::GET, "/jobs/{id}/logs/{stream}", log::show),
        Endpoint::new(Method::GET, "/download/v1/jobs/{id}/logs/{stream}", routes::logs::download),
        Endpoint::new(Method::GET, "/download/v1/jobs/{id}/outputs/{path:.+}", routes::files::download),
        Endpoint::new(Method::GET, "/workflows", workflows::list),
        Endpoint::new(Method::GET, "/workflows/{id}", workflows::show),
        Endpoint::new(Method::POST, "/workflows/{id}/cancel", workflows::cancel),
        Endpoint::new(Method::GET, "/usage", usage::show),
        Endpoint::new(Method::GET, "/predictions", predictions::show),
        Endpoint::new(Method::GET, "/policies", policies::show),
        Endpoint::new(Method::POST, "/policies", policies::compare),
        Endpoint::new(Method::GET, "/docs", reference::show),
        Endpoint::new(Method::GET, "/sign-in", sign_in::revisit),
        Endpoint::new(Method::POST, "/sign-in", sign_in::sign_in),
        Endpoint::new(Method::POST, "/sign-out", sign_in::sign_out),
        Endpoint::new(Method::POST, "/live", sign_in::toggle_live),
        Endpoint::new(Method::GET, "/style.css", layout::stylesheet),
        Endpoint::new(Method::GET, "/icon.svg", layout::icon),
    ]
}

/// It takes every path that is left, so it must be mounted last.
pub fn mount(config: &mut ServiceConfig) {
    config.service(scope("").configure(|config| http::mount(config, endpoints())).wrap(from_fn(guard::guard)));
}

/// The answer to a form, so that reloading the next page does not send it again.
fn see_other(path: &str) -> HttpResponse {
    HttpResponse::SeeOther().insert_header((header::LOCATION, path)).finish()
}
