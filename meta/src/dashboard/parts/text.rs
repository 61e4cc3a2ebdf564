//! Times, amounts and messages as pages word them.

use chrono::Utc;
use gridmoot_api::Timestamp;
pub use gridmoot_plot::text::{amount, count, mebibytes, plural, seconds};
use maud::{Markup, html};

/// For a value that is missing.
pub const NONE: &str = "–";

/// A message of the API, with a capital and a full stop.
pub fn sentence(message: &str) -> String {
    let mut letters = message.chars();
    let first = letters.next().map(|letter| letter.to_uppercase().to_string()).unwrap_or_default();
    format!("{first}{}.", letters.as_str())
}

/// At most `most` characters.
pub fn shortened(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some(_) => text.chars().take(most - 1).chain(['…']).collect(),
        None => text.into(),
    }
}

pub fn percent(part: f64, whole: f64) -> String {
    if whole > 0.0 { format!("{:.0}%", 100.0 * part / whole) } else { NONE.into() }
}

/// From one moment to another, or to now.
pub fn elapsed(from: Timestamp, to: Option<Timestamp>) -> String {
    seconds((to.unwrap_or_else(Utc::now) - from).as_seconds_f64())
}

pub fn exact(at: Timestamp) -> Markup {
    html! { time datetime=(at.to_rfc3339()) { (at.format("%b %-d, %H:%M:%S")) } }
}

/// As in `5m ago` or `in 2h`, with the exact time as its tip.
pub fn relative(at: Timestamp) -> Markup {
    let ahead_s = (at - Utc::now()).num_seconds();
    let distance = seconds(ahead_s.abs() as f64);
    html! {
        time datetime=(at.to_rfc3339()) title=(at.format("%Y-%m-%d %H:%M:%S UTC")) {
            @match ahead_s {
                0 => "now",
                1.. => { "in " (distance) }
                _ => { (distance.split(' ').next().unwrap_or_default()) " ago" }
            }
        }
    }
}
