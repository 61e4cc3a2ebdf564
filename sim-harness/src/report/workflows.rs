//! A comparison of workflow policies as tables, and as one HTML page.

use gridmoot_plot::{self as plot, Axis, Mark, Plot, Series};
use maud::{Markup, html};

use super::page::{page, panel, plot_panel};
use crate::metrics::Spread;
use crate::study::Unit;
use crate::workflow::{Row, Workflows};

const MAKESPAN: Axis = Axis::logarithmic("Makespan", plot::Unit::Seconds);
const COMPLETED: Axis = Axis::linear("Workflows completed", plot::Unit::Percent);
/// Points on each policy's curve.
const POINTS: usize = 200;

/// A header and its rows.
pub struct Sheet {
    pub header: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

/// One row for each policy, with 95% confidence intervals over the seeds.
pub fn by_policy(rows: &[Row]) -> Sheet {
    let shown = |spread: Spread, text: &dyn Fn(f64) -> String| match spread.ci95 {
        Some(half) => format!("{} ± {}", text(spread.mean), text(half)),
        None => text(spread.mean),
    };
    let cells = |row: &Row| {
        vec![
            row.policy.to_string(),
            shown(row.mean_makespan_s, &seconds),
            format!("{:.3}", row.mean_makespan_s.mean / rows[0].mean_makespan_s.mean),
            shown(row.lost_cpu_s, &|time| format!("{:.1}", time / 3600.0)),
            percent(row.lost_share.mean),
            percent(row.completion_rate.mean),
        ]
    };
    let header = ["Policy", "Mean makespan", "Of first", "CPU-hours lost", "Share lost", "Completed"];
    Sheet { header: header.map(String::from).into(), rows: rows.iter().map(cells).collect() }
}

/// The mean makespan of each recording under each policy.
pub fn by_file(rows: &[Row], workflows: &Workflows) -> Sheet {
    let cells = |(position, file): (usize, &std::path::PathBuf)| {
        let name = file.file_name().unwrap_or_default().to_string_lossy().escape_debug().to_string();
        let makespan = |row: &Row| row.makespan_by_file_s[position].map_or("-".into(), seconds);
        [name].into_iter().chain(rows.iter().map(makespan)).collect()
    };
    Sheet {
        header: ["Recording".into()].into_iter().chain(rows.iter().map(|row| row.policy.to_string())).collect(),
        rows: workflows.files.iter().enumerate().map(cells).collect(),
    }
}

pub fn workflows_page(title: &str, rows: &[Row], workflows: &Workflows, seeds: u64) -> String {
    let curve = |row: &Row| {
        let share = |rank: usize| (rank + 1) as f64 / row.makespans_s.len() as f64 * row.completion_rate.mean;
        let ranked = row.makespans_s.iter().enumerate().rev().step_by(row.makespans_s.len() / POINTS + 1);
        Series::new(row.policy, Mark::Line, ranked.map(|(rank, &time)| (time as f64, share(rank) * 100.0)))
    };
    let makespan = "Makespan runs from a workflow's submission to its last task's end, if every task succeeded.";
    let curves = Plot { title: "Completion", x: MAKESPAN, y: COMPLETED, series: rows.iter().map(curve).collect() };
    let body = html! {
        (panel("Policies", makespan, table(&by_policy(rows))))
        (panel("Recordings", "The mean makespan of each.", table(&by_file(rows, workflows))))
        (plot_panel(curves, "The share of workflows that completed within a time. Higher is better."))
    };
    page(title, &format!("Workflow policies over {seeds} seeds, with 95% confidence intervals"), body)
}

fn table(sheet: &Sheet) -> Markup {
    html! {
        table {
            thead { tr { @for (column, title) in sheet.header.iter().enumerate() { th.name[column == 0] { (title) } } } }
            @for row in &sheet.rows {
                tr { @for (column, cell) in row.iter().enumerate() { td.name[column == 0] { (cell) } } }
            }
        }
    }
}

/// Minutes would hide the differences between policies.
fn seconds(time: f64) -> String {
    format!("{time:.0} s")
}

fn percent(share: f64) -> String {
    Unit::Share.show(share)
}
