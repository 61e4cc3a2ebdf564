//! `/openapi.json`, generated from the handlers and the API's types.

use std::sync::LazyLock;

use actix_web::get;
use actix_web::web::Json;
use gridmoot_api::problem::{self, Problem};
use utoipa::OpenApi as _;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{Content, OpenApi, Ref, ResponseBuilder};

routes!(describe_api);

#[derive(utoipa::OpenApi)]
#[openapi(
    info(title = "Gridmoot", description = "One place to submit jobs to several clusters."),
    components(schemas(Problem)),
    security(("token" = [])),
)]
struct Base;

/// The description of every route.
pub static DOCUMENT: LazyLock<OpenApi> = LazyLock::new(|| {
    let mut document = super::docs().into_iter().fold(Base::openapi(), OpenApi::merge_from);
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("token", bearer);
    let problem = ResponseBuilder::new()
        .description("Why the request failed")
        .content(problem::MEDIA_TYPE, Content::new(Some(Ref::from_schema_name("Problem"))))
        .build();
    for path in document.paths.paths.values_mut() {
        for operation in [&mut path.get, &mut path.post, &mut path.put, &mut path.delete].into_iter().flatten() {
            operation.responses.responses.entry("default".into()).or_insert_with(|| problem.clone().into());
        }
    }
    document
});

/// Describe this API
#[utoipa::path(
    tag = "Service",
    security(()),
    responses((status = 200, description = "An OpenAPI document", content_type = "application/json")),
)]
#[get("/openapi.json")]
async fn describe_api() -> Json<&'static OpenApi> {
    Json(&DOCUMENT)
}
