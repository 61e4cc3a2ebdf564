//! Results as CSV that is safe to open in a spreadsheet.

use std::io::{self, Write};

use gridmoot_api::Seconds;
use gridmoot_plot::text::csv_cell;
use strum::VariantArray;

use crate::federation::Run;
use crate::metrics::Outcome;
use crate::study::{Figure, Row};
use crate::trace::TraceId;

/// One line of a schedule.
pub struct JobRow<'a> {
    pub id: TraceId,
    pub home: &'a str,
    pub site: &'a str,
    pub outcome: Outcome,
    pub predicted: Option<Seconds>,
    pub is_grid: bool,
}

pub fn write_jobs<'a>(out: impl Write, rows: impl IntoIterator<Item = JobRow<'a>>) -> io::Result<()> {
    let mut sheet = csv::Writer::from_writer(out);
    sheet.write_record(["job_id", "home", "site", "submit", "start", "run", "cpus", "predicted", "grid"])?;
    for JobRow { id, home, site, outcome: Outcome { submit, start, run, cpus }, predicted, is_grid } in rows {
        sheet.serialize((
            id,
            csv_cell(home),
            csv_cell(site),
            submit,
            start,
            run,
            cpus,
            predicted,
            u8::from(is_grid),
        ))?;
    }
    sheet.flush()
}

/// The schedule of a federation.
pub fn write_run(out: impl Write, run: &Run) -> io::Result<()> {
    let rows = run.jobs.iter().map(|job| JobRow {
        id: job.id,
        home: run.sites[job.home].name.as_str(),
        site: run.sites[job.site].name.as_str(),
        outcome: job.outcome,
        predicted: job.predicted.map(|(predicted, _)| predicted),
        is_grid: job.is_grid(),
    });
    write_jobs(out, rows)
}

/// A comparison: the settings of each row, then each figure with its confidence interval.
pub fn write_rows(out: impl Write, rows: &[Row]) -> io::Result<()> {
    let mut sheet = csv::Writer::from_writer(out);
    let keys = rows.iter().take(1).flat_map(Row::settings).map(|(key, _)| csv_cell(key).into_owned());
    let names = Figure::VARIANTS.iter().flat_map(|figure| [figure.to_string(), format!("{figure}_ci95")]);
    sheet.write_record(keys.chain(names))?;
    for row in rows {
        let settings: Vec<_> = row.settings().map(|(_, value)| csv_cell(&value).into_owned()).collect();
        let spreads = Figure::VARIANTS.iter().map(|figure| row.figures.get(figure));
        let numbers: Vec<_> = spreads.map(|it| (it.map(|it| it.mean), it.and_then(|it| it.ci95))).collect();
        sheet.serialize((settings, numbers))?;
    }
    sheet.flush()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_neither_a_formula_nor_two_cells() {
        let outcome = Outcome { submit: 1, start: 2, run: 3, cpus: 4 };
        let mut text = Vec::new();
        let row = JobRow { id: 7.into(), home: "=1+1", site: "a,b", outcome, predicted: Some(5), is_grid: true };
        write_jobs(&mut text, [row]).unwrap();
        assert_eq!(String::from_utf8(text).unwrap().lines().nth(1), Some("7,'=1+1,\"a,b\",1,2,3,4,5,1"));
    }
}
