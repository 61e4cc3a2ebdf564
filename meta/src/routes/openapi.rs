//! `/openapi.json`, generated from the handlers and the API's types.

use std::sync::LazyLock;

use actix_web::get;
use actix_web::http::Method;
use actix_web::web::Json;
use gridmoot_api::problem::{self, Problem};
use serde_json::{Value, json};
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
pub static DOCUMENT: LazyLock<Value> = LazyLock::new(|| {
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
    let mut document = json!(document);
    let schemas = document["components"]["schemas"].clone();
    correct(&mut document, &schemas);
    document
});

/// The method and path of every route.
pub fn operations() -> impl Iterator<Item = (Method, &'static str)> {
    let entries = |object: &'static Value| object.as_object().into_iter().flatten();
    let method = |name: &str| name.to_uppercase().parse().expect("a path holds only operations");
    entries(&DOCUMENT["paths"])
        .flat_map(move |(path, item)| entries(item).map(move |(name, _)| (method(name), &**path)))
}

/// Mends what utoipa says of every type of some kind.
fn correct(node: &mut Value, schemas: &Value) {
    // It calls a `u32` an `int32`, which has half the range.
    if node["format"] == "int32" && node["minimum"].as_u64().is_some() && node["maximum"].is_null() {
        (node["format"], node["maximum"]) = (json!("int64"), json!(u32::MAX));
    }
    if node["in"] == "query" {
        node["allowEmptyValue"] = json!(true);
    }
    // A type that refuses unknown fields would refuse those of the type that it is flattened into.
    for part in node.get_mut("allOf").and_then(Value::as_array_mut).into_iter().flatten() {
        let named = part["$ref"].as_str().and_then(|path| path.rsplit('/').next()).map(|name| &schemas[name]);
        if let Some(closed) = named.filter(|schema| schema["additionalProperties"] == false) {
            *part = json!({"type": "object", "properties": closed["properties"]});
        }
    }
    match node {
        Value::Object(fields) => fields.values_mut().for_each(|field| correct(field, schemas)),
        Value::Array(items) => items.iter_mut().for_each(|item| correct(item, schemas)),
        _ => {}
    }
}

/// Describe this API
#[utoipa::path(
    tag = "Service",
    security(()),
    responses((status = 200, description = "An OpenAPI document", content_type = "application/json")),
)]
#[get("/openapi.json")]
async fn describe_api() -> Json<&'static Value> {
    Json(&DOCUMENT)
}
