//! `gridmoot usage`

use anyhow::Result;
use chrono::NaiveDate;
use gridmoot_api::accounting::{UsageFilter, UsageReport, UsageRow};
use gridmoot_api::name::{SiteName, UserName, VoName};
use gridmoot_plot::text::csv_cell;

use crate::connection::Connection;
use crate::output::{self, Format};
use crate::units;

const HEADER: [&str; 9] = ["day", "vo", "user", "site", "runs", "failed_runs", "core_hours", "cpu_hours", "gpu_hours"];

/// Total what jobs have used, by VO, user and site
///
/// Core hours are CPUs held times the time for which they were held; CPU hours are processor time really used.
/// A run counts on the day, in UTC, on which it ended.
#[derive(clap::Args)]
pub struct Args {
    /// What to total by [default: vo,user,site]
    #[arg(long, value_delimiter = ',', value_parser = ["day", "vo", "user", "site"], ignore_case = true)]
    by: Vec<String>,
    /// The first day, as in 2027-01-31
    #[arg(long, value_name = "DATE", value_parser = units::date)]
    since: Option<NaiveDate>,
    /// The last day
    #[arg(long, value_name = "DATE", value_parser = units::date)]
    until: Option<NaiveDate>,
    /// Only this VO
    #[arg(long)]
    vo: Option<VoName>,
    /// Only this user
    #[arg(long)]
    user: Option<UserName>,
    /// Only this site
    #[arg(long)]
    site: Option<SiteName>,
    /// Print CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    connection: Connection,
}

impl Args {
    pub async fn run(self) -> Result<()> {
        let Self { by, since, until, vo, user, site, .. } = self;
        let filter = UsageFilter { by: Some(by.join(",")), since, until, vo, user, site };
        let report = self.connection.admin()?.usage(&filter).await?;
        if self.csv { output::bytes(&to_csv(&report)?) } else { self.format.print(&report, table) }
    }
}

/// Each cell with its column's name. The dimensions that were not asked for are left out.
fn cells(row: &UsageRow, decimals: usize) -> impl Iterator<Item = (&'static str, String)> {
    let hours = |seconds: f64| Some(format!("{:.decimals$}", seconds / 3600.0));
    let cells = [
        row.day.map(|day| day.to_string()),
        row.vo.as_ref().map(ToString::to_string),
        row.user.as_ref().map(ToString::to_string),
        row.site.as_ref().map(ToString::to_string),
        Some(row.runs.to_string()),
        Some(row.failed_runs.to_string()),
        hours(row.core_s),
        hours(row.cpu_s),
        hours(row.gpu_s),
    ];
    HEADER.into_iter().zip(cells).filter_map(|(name, cell)| Some((name, cell?)))
}

fn header(report: &UsageReport) -> Vec<&'static str> {
    report.rows.first().map_or(HEADER.into(), |row| cells(row, 0).map(|(name, _)| name).collect())
}

fn table(report: &UsageReport) -> String {
    if report.rows.is_empty() {
        return "No job has run to its end in that time.".into();
    }
    let header: Vec<String> = header(report).iter().map(|name| name.to_uppercase()).collect();
    let rows = report.rows.iter().map(|row| cells(row, 2).map(|(_, cell)| cell));
    output::table(&Vec::from_iter(header.iter().map(String::as_str)), rows)
}

fn to_csv(report: &UsageReport) -> Result<Vec<u8>> {
    // Quotes keep a cell whole where a spreadsheet splits on semicolons too.
    let mut csv = csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_writer(Vec::new());
    csv.write_record(header(report))?;
    for row in &report.rows {
        csv.write_record(cells(row, 6).map(|(_, cell)| csv_cell(&cell).into_owned()))?;
    }
    Ok(csv.into_inner()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_looks_like_a_formula_stays_text() {
        let row = serde_json::json!({
            "vo": "demo", "user": "=cmd(\"a\",1)", "runs": 2, "failed_runs": 0, "core_s": 5400, "cpu_s": 0, "gpu_s": 0,
        });
        let csv = to_csv(&UsageReport { rows: vec![serde_json::from_value(row).unwrap()] }).unwrap();
        let second = String::from_utf8(csv).unwrap().lines().nth(1).unwrap().to_owned();
        assert_eq!(second, r#""demo","'=cmd(""a"",1)",2,0,1.500000,0.000000,0.000000"#);
    }
}
