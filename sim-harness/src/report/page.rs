//! The frame of every report: one file that needs no network and runs no script.

use gridmoot_plot::Plot;
use maud::{DOCTYPE, Markup, PreEscaped, html};

pub fn page(title: &str, subtitle: &str, body: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Gridmoot" }
                style { (PreEscaped(include_str!("page.css"))) (PreEscaped(gridmoot_plot::STYLE)) }
            }
            body {
                header { p.brand { "Gridmoot simulator" } h1 { (title) } p.note { (subtitle) } }
                main { (body) }
                footer.note { "Gridmoot " (env!("CARGO_PKG_VERSION")) }
            }
        }
    };
    page.into_string()
}

/// A titled panel, with a line on how to read it.
pub fn panel(title: &str, note: &str, content: Markup) -> Markup {
    html! { section { h2 { (title) } p.note { (note) } div.scroll { (content) } } }
}

/// A panel that holds a plot, with a line on how to read it.
pub fn plot_panel(plot: Plot, note: &str) -> Markup {
    html! { section { (plot) p.note { (note) } } }
}
