//! The pieces that pages are made of. Markup goes through `maud`, which escapes every value.

pub mod graph;
pub mod history;
pub mod jobs;
pub mod nodes;
pub mod text;
pub mod timeline;

use std::fmt::Display;

use actix_web::HttpRequest;
use maud::{Markup, Render, html};
use url::form_urlencoded;

/// A state, in its colour.
pub fn badge(state: impl Display) -> Markup {
    html! { span class={ "badge " (state) } { (state) } }
}

/// One figure, large.
pub fn tile(label: &str, value: impl Render, note: impl Render) -> Markup {
    html! { .card.tile { span.label { (label) } strong { (value) } span.muted { (note) } } }
}

/// One entry of a `dl.facts`.
pub fn fact(name: &str, value: impl Render) -> Markup {
    html! { div { dt { (name) } dd { (value) } } }
}

/// Stands where there is nothing to show, and says how to get something.
pub fn empty(title: &str, advice: impl Render) -> Markup {
    html! { .empty { h3 { (title) } p { (advice) } } }
}

/// A bar of `whole`, filled from the left by amounts that each have a CSS class. The text beside it says the same.
pub fn bar<'a>(whole: f64, amounts: impl IntoIterator<Item = (&'a str, f64)>) -> Markup {
    let percent = |amount: f64| format!("{:.2}%", if whole > 0.0 { 100.0 * amount / whole } else { 0.0 });
    let mut filled = 0.0;
    let mut place = |amount: f64| {
        filled += amount;
        filled - amount
    };
    html! {
        svg.bar aria-hidden="true" {
            @for (class, amount) in amounts.into_iter().filter(|(_, amount)| *amount > 0.0) {
                rect class=(class) x=(percent(place(amount))) width=(percent(amount)) height="100%" {}
            }
        }
    }
}

/// A table that scrolls sideways if it must. A heading may end in `|CLASS`: `number` aligns a column, and `wide`
/// leaves it out on a phone. Its cells need the same class.
pub fn table(label: &str, headings: &[&str], rows: Markup) -> Markup {
    html! {
        .scroll role="region" aria-label=(label) tabindex="0" {
            table {
                thead { tr {
                    @for heading in headings {
                        @let (name, class) = heading.split_once('|').unzip();
                        th scope="col" class=[class] { (name.unwrap_or(heading)) }
                    }
                } }
                tbody { (rows) }
            }
        }
    }
}

/// A button that asks before it posts to `action`.
pub fn cancel_button(action: &str, what: &str) -> Markup {
    html! {
        button.danger popovertarget="confirm" { "Cancel " (what) }
        form #confirm .card popover method="post" action=(action) role="alertdialog" aria-labelledby="question" {
            h2 #question { "Cancel this " (what) "?" }
            p { "Whatever is running is stopped. What it has printed is kept." }
            .actions {
                button type="button" popovertarget="confirm" popovertargetaction="hide" autofocus { "Keep it" }
                button.danger.primary { "Yes, cancel it" }
            }
        }
    }
}

/// A request's query as it was typed, for links and fields that carry it on.
pub struct Query(Vec<(String, String)>);

impl Query {
    pub fn of(request: &HttpRequest) -> Self {
        let pairs = form_urlencoded::parse(request.query_string().as_bytes()).into_owned();
        Self(pairs.filter(|(name, value)| !value.is_empty() && name != "cursor").collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, name: &str) -> &str {
        self.0.iter().find(|(key, _)| key == name).map_or("", |(_, value)| value)
    }

    /// A link to this page with one parameter changed.
    fn with(&self, name: &str, value: &str) -> String {
        let kept = self.0.iter().filter(|(key, _)| key != name);
        let mut query = form_urlencoded::Serializer::new(String::new());
        format!(
            "?{}",
            query.extend_pairs(kept).extend_pairs(Some((name, value)).filter(|_| !value.is_empty())).finish()
        )
    }

    /// Links that each give `name` a value, the default being empty.
    pub fn choices<'a>(&self, name: &str, choices: impl IntoIterator<Item = (&'a str, &'a str)>) -> Markup {
        html! {
            nav.choices aria-label=(name) {
                @for (value, label) in choices {
                    a href=(self.with(name, value)) aria-current=[(self.get(name) == value).then_some("true")] {
                        (label)
                    }
                }
            }
        }
    }

    /// Links to the first page of a list, unless this is it, and to the next.
    pub fn pager(&self, is_first: bool, next_cursor: Option<impl Display>) -> Markup {
        html! {
            @if !is_first || next_cursor.is_some() {
                nav.pager aria-label="Pages" {
                    @if !is_first { a.button href=(self.with("cursor", "")) { "First page" } }
                    @if let Some(cursor) = next_cursor {
                        a.button rel="next" href=(self.with("cursor", &cursor.to_string())) { "Next page" }
                    }
                }
            }
        }
    }
}
