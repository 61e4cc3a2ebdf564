//! `/docs`: the OpenAPI document, for people. Like that document, it needs no token.

use std::sync::LazyLock;

use maud::{Markup, html};
use serde_json::Value;

use crate::auth::Caller;
use crate::dashboard::layout::Page;
use crate::routes::openapi::DOCUMENT;

/// These tags come first, in this order.
const FIRST_TAGS: [&str; 4] = ["Jobs", "Arrays", "Workflows", "Files"];

static BODY: LazyLock<Markup> = LazyLock::new(|| reference(&DOCUMENT));

pub async fn show(caller: Option<Caller>) -> Page {
    Page::new(caller.as_ref(), "API reference", BODY.clone())
}

struct Operation<'a> {
    tag: &'a str,
    method: &'a str,
    path: &'a str,
    about: &'a Value,
}

fn entries(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

fn items(array: &Value) -> &[Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}

fn text(string: &Value) -> &str {
    string.as_str().unwrap_or_default()
}

/// A description, in which backticks mark code.
fn prose(description: &Value) -> Markup {
    html! {
        @for (place, part) in text(description).split('`').enumerate() {
            @if place % 2 == 1 { code { (part) } } @else { (part) }
        }
    }
}

fn reference(document: &Value) -> Markup {
    let mut operations = Vec::new();
    for (path, methods) in entries(&document["paths"]) {
        operations.extend(entries(methods).map(|(method, about)| Operation {
            tag: text(&about["tags"][0]),
            method,
            path,
            about,
        }));
    }
    operations.sort_by_key(|it| (FIRST_TAGS.iter().position(|&tag| tag == it.tag).unwrap_or(usize::MAX), it.tag));
    let groups = Vec::from_iter(operations.chunk_by(|one, next| one.tag == next.tag));
    let anchor = |tag: &str| tag.to_lowercase().replace(' ', "-");
    html! {
        .heading {
            div {
                h1 { "API reference" }
                p.muted {
                    "Send " code {
                        "Authorization: Bearer TOKEN"
                    } ". An error is a " a href="#Problem" { "Problem" } "."
                }
            }
            a.button href="/openapi.json" { "openapi.json" }
        }
        .reference {
            nav aria-label="Contents" {
                @for group in &groups { a href={ "#" (anchor(group[0].tag)) } { (group[0].tag) } }
                a href="#schemas" { "Schemas" }
            }
            div {
                @for group in &groups {
                    section.card id=(anchor(group[0].tag)) {
                        h2 { (group[0].tag) } @for it in *group { (operation(it)) }
                    }
                }
                section.card #schemas {
                    h2 { "Schemas" }
                    @for (name, schema) in entries(&document["components"]["schemas"]) {
                        // A link to what is inside opens it.
                        details {
                            summary { code { (name) } } div id=(name) {
                                p { (prose(&schema["description"])) } (definition(schema))
                            }
                        }
                    }
                }
            }
        }
    }
}

fn operation(&Operation { method, path, about, .. }: &Operation<'_>) -> Markup {
    let content = |body: &Value| {
        html! {
            @for (media_type, content) in entries(&body["content"]) {
                @if content["schema"].is_null() { code { (media_type) } } @else { (kind(&content["schema"])) }
            }
        }
    };
    html! {
        details {
            summary {
                span class={ "method " (method) } { (method) } code { (path) } span.muted { (text(&about["summary"])) }
            }
            div {
                p { (prose(&about["description"])) @if about.get("security").is_some() { " It needs no token." } }
                dl.fields {
                    @for parameter in items(&about["parameters"]) {
                        dt { code { (text(&parameter["name"])) } small { "in the " (text(&parameter["in"])) } }
                        dd { (kind(&parameter["schema"])) p { (prose(&parameter["description"])) } }
                    }
                    @if let Some(body) = about.get("requestBody") { dt { "Body" } dd { (content(body)) } }
                    @for (status, response) in entries(&about["responses"]) {
                        dt { @if status == "default" { "Error" } @else { "Answer " (status) } }
                        dd { (content(response)) p { (prose(&response["description"])) } }
                    }
                }
            }
        }
    }
}

/// The alternatives of a schema that has them. Null is not worth showing as one.
fn alternatives(schema: &Value) -> impl Iterator<Item = &Value> {
    items(&schema["oneOf"]).iter().filter(|it| it["type"] != "null")
}

/// A type in a few words.
fn kind(schema: &Value) -> Markup {
    let name = schema["type"].as_str().unwrap_or(text(&schema["type"][0]));
    html! {
        @if let Some((_, name)) = text(&schema["$ref"]).rsplit_once('/') {
            a href={ "#" (name) } { (name) }
        } @else if let Some(values) = schema["enum"].as_array() {
            @for value in values { code { (value) } " " }
        } @else if schema["oneOf"].is_array() {
            @for (place, it) in alternatives(schema).enumerate() { @if place > 0 { " or " } (kind(it)) }
        } @else if name == "array" {
            "list of " (kind(&schema["items"]))
        } @else if schema["additionalProperties"].is_object() {
            "map of " (kind(&schema["additionalProperties"]))
        } @else if schema["properties"].is_object() {
            (definition(schema))
        } @else {
            (if name.is_empty() { "any" } else { name }) @if name == "string" && schema["format"].is_string() {
                " (" (text(&schema["format"])) ")"
            }
        }
    }
}

/// A type in full.
fn definition(schema: &Value) -> Markup {
    html! {
        @if let Some(parts) = schema["allOf"].as_array() {
            @for part in parts {
                @if part["$ref"].is_string() { p { "Every field of " (kind(part)) } } @else { (definition(part)) }
            }
        } @else if schema["oneOf"].is_array() {
            p { "One of:" }
            ul.variants {
                @for it in alternatives(schema) { li { p { (prose(&it["description"])) } (definition(it)) } }
            }
        } @else if schema["properties"].is_object() {
            dl.fields {
                @for (name, field) in entries(&schema["properties"]) {
                    dt {
                        code { (name) } @if items(&schema["required"]).iter().any(|it| it == name) {
                            small { "required" }
                        }
                    }
                    dd {
                        (kind(field))
                        @if field["default"].is_number() { span.muted { ", by default " (field["default"]) } }
                        @let described = alternatives(field).find(|it| it["description"].is_string());
                        p { (prose(&described.unwrap_or(field)["description"])) }
                    }
                }
            }
        } @else {
            p { (kind(schema)) }
        }
    }
}
