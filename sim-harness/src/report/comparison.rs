//! The report of a comparison: the winners, every figure, and plots of what the means hide.

use gridmoot_plot::{Axis, MOST_SERIES, Mark, Plot, Series, Unit};
use maud::{Markup, html};
use strum::VariantArray;

use super::flows::flows;
use super::page::{page, panel, plot_panel};
use crate::metrics::{Curve, Curves};
use crate::study::{Figure, Row};

const SLOWDOWN: Axis = Axis::logarithmic("Slowdown", Unit::Amount);
const WAIT: Axis = Axis::logarithmic("Wait", Unit::Seconds);
const TAIL: Axis = Axis::logarithmic("Jobs at or above", Unit::Percent);
const DAY: Axis = Axis::linear("Day", Unit::Amount);
const BUSY: Axis = Axis::linear("CPUs busy", Unit::Percent);
const SIZE: Axis = Axis::logarithmic("Summary size", Unit::Bytes);

/// The figures that say something of these rows: not those that are 0 or absent in all.
pub fn telling_figures(rows: &[Row]) -> impl Iterator<Item = Figure> {
    let is_telling = |figure: &Figure| rows.iter().any(|row| row.get(*figure).is_some_and(|value| value != 0.0));
    Figure::VARIANTS.iter().copied().filter(is_telling)
}

/// The page for the rows of `scenario`, of which there is at least one.
pub fn comparison_page(scenario: &str, seeds: u32, rows: &[Row]) -> String {
    let mut ranked: Vec<_> = rows.iter().collect();
    ranked.sort_by(|a, b| slowdown(a).total_cmp(&slowdown(b)));
    let (best, plotted) = (ranked[0], representatives(&ranked));
    let lines = |curve: fn(&Curves) -> &Curve| -> Vec<_> {
        let in_percent = |&(x, share): &(f64, f64)| (x, share * 100.0);
        let line = |row: &&Row| Series::new(name(row), Mark::Line, curve(&row.curves).iter().map(in_percent));
        plotted.iter().map(line).collect()
    };
    let cpus: u64 = best.sites.iter().map(|site| site.cpus).sum();
    let repeats = if seeds > 1 { format!("; means over {seeds} seeds, plots of the first") } else { String::new() };
    let subtitle = format!("{} sites, {cpus} CPUs, {} grid jobs{repeats}", best.sites.len(), best.show(Figure::Jobs));
    let body = html! {
        div.cards {
            (card("Least slowdown", Figure::MeanBsld, &ranked))
            (card("Least mean wait", Figure::MeanWaitS, &ranked))
            (card("Shortest worst wait", Figure::MaxWaitS, &ranked))
            (card("Smallest summary", Figure::SummaryBytes, &ranked))
        }
        (panel("Results", "The least slowdown comes first. ± is a 95% confidence interval over seeds.", table(rows, &ranked)))
        div.pair {
            (plot_panel(Plot { title: "Slowdown", x: SLOWDOWN, y: TAIL, series: lines(|curves| &curves.slowdown) },
                "How many grid jobs were slowed this much or more. Lower is better."))
            (plot_panel(Plot { title: "Wait", x: WAIT, y: TAIL, series: lines(|curves| &curves.wait) },
                "How many grid jobs waited this long or longer. Lower is better."))
            (plot_panel(Plot { title: "Summary size against slowdown", x: SIZE, y: SLOWDOWN, series: trade_offs(&ranked) },
                "Lower left is better. f is full, s simple, c categorized and o openings."))
            (plot_panel(Plot { title: "Utilization over time", x: DAY, y: BUSY, series: lines(|curves| &curves.utilization) },
                "All sites together, local jobs included."))
        }
        (panel("Who ran whose jobs", "Each row shows where one site's grid jobs ran.", html! {
            @for (place, row) in plotted.iter().enumerate() {
                details open[place == 0] { summary { (name(row)) } (flows(&row.sites)) }
            }
        }))
        (panel("What the figures mean", "", html! {
            dl { @for figure in telling_figures(rows) { dt { (figure.title()) } dd { (figure.meaning()) } } }
        }))
    };
    page(scenario, &subtitle, body)
}

fn card(title: &str, figure: Figure, ranked: &[&Row]) -> Markup {
    let value = |row: &Row| row.get(figure).unwrap_or(f64::INFINITY);
    html! {
        @if let Some(row) = ranked.iter().min_by(|a, b| value(a).total_cmp(&value(b))) {
            section { p.note { (title) } strong { (row.show(figure)) } (name(row)) }
        }
    }
}

fn table(rows: &[Row], ranked: &[&Row]) -> Markup {
    let figures: Vec<_> = telling_figures(rows).filter(|figure| *figure != Figure::Jobs).collect();
    let worst = rows.iter().map(slowdown).fold(1.0, f64::max);
    html! {
        table {
            thead { tr {
                @for (key, _) in rows[0].settings() { th.name { (key) } }
                th {}
                @for figure in &figures { th title=(figure.meaning()) { (figure.title()) } }
            } }
            @for (place, row) in ranked.iter().enumerate() {
                tr.best[place == 0] {
                    @for (_, value) in row.settings() { td.name { (value) } }
                    td.bar { div style=(format!("width:{:.1}%", (100.0 * slowdown(row) / worst).min(100.0))) {} }
                    @for figure in &figures { td { (row.show(*figure)) } }
                }
            }
        }
    }
}

/// The rows worth a curve: all of a few, or else the best for each value of each setting.
fn representatives<'a>(ranked: &[&'a Row]) -> Vec<&'a Row> {
    let mut seen = std::collections::HashSet::new();
    let mut is_news = |row: &'a Row| row.settings().filter(|setting| seen.insert(setting.clone())).count() > 0;
    ranked.iter().copied().filter(|row| is_news(row) || ranked.len() <= 6).take(MOST_SERIES).collect()
}

/// A series for each selection, with a point for each of its rows, marked with its aggregation's initial.
fn trade_offs(ranked: &[&Row]) -> Vec<Series> {
    let mut all = Vec::<Series>::new();
    for row in ranked.iter().filter(|row| slowdown(row).is_finite()) {
        let name = row.selection.to_string();
        let place = all.iter().position(|series| series.name == name).unwrap_or_else(|| {
            all.push(Series::new(name, Mark::Dots, []));
            all.len() - 1
        });
        all[place].points.push((row.get(Figure::SummaryBytes).unwrap_or(0.0).max(1.0), slowdown(row)));
        all[place].labels.push(row.aggregation.to_string()[..1].into());
    }
    all
}

fn name(row: &Row) -> String {
    let swept = row.swept.iter().map(|(key, value)| format!(", {key} = {value}"));
    format!("{} on {}{}", row.selection, row.aggregation, swept.collect::<String>())
}

/// A run in which every grid job failed has none, and ranks last.
fn slowdown(row: &Row) -> f64 {
    row.get(Figure::MeanBsld).filter(|slowdown| *slowdown >= 1.0).unwrap_or(f64::INFINITY)
}
