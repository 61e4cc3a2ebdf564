//! The REST API, one file for each resource. Each file lists its handlers once, with [`routes!`].
//! What the dashboard also shows is a public function beside its handler.

/// Defines `mount`, which serves these handlers, and `Docs`, which describes them.
macro_rules! routes {
    ($($handler:ident),+ $(,)?) => {
        #[derive(utoipa::OpenApi)]
        #[openapi(paths($($handler),+))]
        pub struct Docs;

        pub fn mount(config: &mut actix_web::web::ServiceConfig) {
            $(config.service($handler);)+
        }
    };
}

pub mod accounting;
pub mod arrays;
pub mod explain;
pub mod files;
mod health;
pub mod input;
pub mod jobs;
pub mod logs;
pub mod openapi;
pub mod sites;
mod staging;
mod sync;
mod tes;
mod tokens;
mod vos;
pub mod workflows;

use std::sync::Arc;

use actix_web::HttpResponse;
use actix_web::http::header;
use actix_web::web::{Data, Json, ServiceConfig};
use gridmoot_platform::http::{HttpError, refuse_other_methods};
use serde::Serialize;
use utoipa::OpenApi;

use crate::app::App;

type Answer<T> = Result<Json<T>, HttpError>;

fn created(location: String, body: &impl Serialize) -> HttpResponse {
    HttpResponse::Created().insert_header((header::LOCATION, location)).json(body)
}

macro_rules! resources {
    ($($resource:ident),+) => {
        pub fn mount(config: &mut ServiceConfig, app: Arc<App>) {
            config.app_data(Data::from(app));
            // Routes are tried in order, and each path with a parameter costs a regular expression.
            config.service((jobs::submit_job, tes::create_task, sync::sync));
            $($resource::mount(config);)+
            refuse_other_methods(config, openapi::operations());
        }

        fn docs() -> Vec<utoipa::openapi::OpenApi> {
            vec![$($resource::Docs::openapi()),+]
        }
    };
}

resources!(
    jobs, sync, tes, logs, files, staging, explain, arrays, workflows, sites, vos, tokens, accounting, health, openapi
);
