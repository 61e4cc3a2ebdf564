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

use actix_web::HttpResponse;
use actix_web::http::header;
use actix_web::middleware::from_fn;
use actix_web::web::{ServiceConfig, scope};
use gridmoot_platform::http::HttpError;

use crate::routes;

type Shown<T = layout::Page> = Result<T, HttpError>;

/// It takes every path that is left, so it must be mounted last.
pub fn mount(config: &mut ServiceConfig) {
    let downloads = scope("/download").service(routes::logs::get_log).service(routes::files::get_output);
    let pages = scope("").configure(pages::mount).configure(sign_in::mount).configure(layout::mount);
    config.service(pages.service(downloads).wrap(from_fn(guard::guard)));
}

/// The answer to a form, so that reloading the next page does not send it again.
fn see_other(path: &str) -> HttpResponse {
    HttpResponse::SeeOther().insert_header((header::LOCATION, path)).finish()
}
