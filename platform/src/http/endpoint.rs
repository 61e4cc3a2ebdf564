//! Routes as a table, from which a wrong method is told the right ones.

use std::collections::BTreeMap;

use actix_web::http::header::{self, HeaderValue};
use actix_web::http::{Method, StatusCode};
use actix_web::web::{self, ServiceConfig};
use actix_web::{FromRequest, Handler, HttpRequest, HttpResponse, Responder, Route};

use super::HttpError;

/// One method of one path, and what answers it.
pub struct Endpoint {
    pub method: Method,
    pub path: &'static str,
    route: Route,
}

impl Endpoint {
    pub fn new<Arguments: FromRequest + 'static>(
        method: Method,
        path: &'static str,
        handler: impl Handler<Arguments, Output: Responder + 'static>,
    ) -> Self {
        Self { route: web::method(method.clone()).to(handler), method, path }
    }
}

/// Serves `endpoints`, and refuses other methods of their paths.
pub fn mount(config: &mut ServiceConfig, endpoints: Vec<Endpoint>) {
    let served = Vec::from_iter(endpoints.iter().map(|endpoint| (endpoint.method.clone(), endpoint.path)));
    for Endpoint { path, route, .. } in endpoints {
        config.route(path, route);
    }
    refuse_other_methods(config, served);
}

/// Gives a 405 for every request to these paths, so it must come after the routes that serve them.
pub fn refuse_other_methods<'a>(config: &mut ServiceConfig, served: impl IntoIterator<Item = (Method, &'a str)>) {
    let mut paths: BTreeMap<_, Vec<_>> = BTreeMap::new();
    served.into_iter().for_each(|(method, path)| paths.entry(path).or_default().push(method.to_string()));
    // `/tasks/{id}` also matches what `/tasks/{id}:cancel` does, so the longer is tried first.
    for (path, methods) in paths.into_iter().rev() {
        let allowed = methods.join(", ");
        config.service(web::resource(path).to(move |request| std::future::ready(wrong_method(request, &allowed))));
    }
}

fn wrong_method(request: HttpRequest, allowed: &str) -> HttpResponse {
    let detail = format!("{} takes {allowed}, not {}", request.path(), request.method());
    let mut response = HttpResponse::from_error(HttpError::new(StatusCode::METHOD_NOT_ALLOWED, detail));
    response.headers_mut().insert(header::ALLOW, HeaderValue::from_str(allowed).expect("methods are ASCII"));
    response
}
