//! The output of Slurm's `sacct --parsable2`: any columns in any order under a header, or Open XDMoD's without one.

use csv::StringRecord;

use super::collect::{Collector, Times};
use super::fields::{self, count, duration, moment, number};
use super::lines::Lines;
use super::{Fault, Skip, Trace, TraceJob};

const XDMOD_HEADER: &str = "jobid|jobidraw|cluster|partition|qos|account|group|gid|user|uid|submit|eligible|start|end|\
    elapsed|exitcode|state|nnodes|ncpus|reqcpus|reqmem|reqtres|alloctres|timelimit|nodelist|jobname";

const ID: &[&str] = &["jobid", "jobidraw"];
const CPUS: &[&str] = &["ncpus", "alloccpus", "reqcpus"];

pub struct Layout {
    separator: u8,
    columns: Vec<String>,
    has_header: bool,
}

impl Layout {
    /// The layout of a file that starts with this line, if it is one of `sacct`'s.
    pub fn of(line: &str) -> Result<Option<Self>, Fault> {
        for separator in *b"|\t;," {
            let cells = fields::split(line, separator)?;
            let plain = |name: &str| name.to_ascii_lowercase().replace([' ', '_'], "");
            let named = Self { separator, columns: cells.iter().map(plain).collect(), has_header: true };
            // The column titles that people put above SWF have a job id too.
            if named.column(ID).is_some() && named.column(&["submit", "elapsed", "state", "start"]).is_some() {
                return named.checked().map(Some);
            }
            let columns: Vec<_> = XDMOD_HEADER.split('|').map(String::from).collect();
            if cells.len() >= columns.len() && cells[15].contains(':') {
                return Ok(Some(Self { separator, columns, has_header: false }));
            }
        }
        Ok(None)
    }

    fn checked(self) -> Result<Self, Fault> {
        let has = |names: &[&str]| self.column(names).is_some();
        let has_run_time = has(&["elapsed", "elapsedraw"]) || (has(&["start"]) && has(&["end"]));
        match [("Submit", has(&["submit"])), ("NCPUS", has(CPUS)), ("Elapsed", has_run_time)].iter().find(|it| !it.1) {
            Some((name, _)) => Err(Fault::MissingColumn(name)),
            None => Ok(self),
        }
    }

    fn column(&self, names: &[&str]) -> Option<usize> {
        names.iter().find_map(|name| self.columns.iter().position(|column| column == name))
    }

    /// The cells of a line, one for each column. `sacct` does not escape a separator in a job's name.
    fn cells(&self, line: &str) -> Result<StringRecord, Fault> {
        let cells = fields::split(line, self.separator)?;
        let miscounted = Fault::FieldCount { expected: self.columns.len(), found: cells.len() };
        match (cells.len().checked_sub(self.columns.len()), self.column(&["jobname"])) {
            (Some(0), _) => Ok(cells),
            (Some(extra), Some(name)) => {
                Ok(cells.iter().take(name + 1).chain(cells.iter().skip(name + 1 + extra)).collect())
            }
            _ => Err(miscounted),
        }
    }
}

pub fn read(lines: &mut Lines, layout: &Layout, mut collector: Collector) -> Result<Trace, Fault> {
    let header = if layout.has_header { lines.next()?.map(String::from) } else { None };
    while let Some(line) = lines.next()? {
        // The outputs of several calls are often appended to one file.
        if Some(line) != header.as_deref() && !line.starts_with('#') {
            read_record(&layout.cells(line)?, layout, &mut collector)?;
        }
    }
    collector.finish()
}

fn read_record(cells: &StringRecord, layout: &Layout, collector: &mut Collector) -> Result<(), Fault> {
    let cell = |names: &[&str]| layout.column(names).and_then(|column| cells.get(column)).unwrap_or("");
    let tres = |key| fields::value_of(key, cell(&["alloctres", "reqtres"]).split(',')).unwrap_or("");
    let id = fields::job_id(cell(ID))?;
    let (start, end) = (moment("Start", cell(&["start"]))?, moment("End", cell(&["end"]))?);
    let is_blank = |name, value: Option<i64>| value.is_none() && layout.column(&[name]).is_some();
    if cell(ID).contains('.') {
        collector.skip(Skip::PartOfJob);
    } else if is_blank("start", start) {
        collector.skip(Skip::NeverStarted);
    } else if is_blank("end", end) || cell(&["state"]).eq_ignore_ascii_case("RUNNING") {
        collector.skip(Skip::Unfinished);
    } else {
        // Unlike End less Start, Elapsed is right across a change of daylight saving time.
        let elapsed = duration("Elapsed", cell(&["elapsed", "elapsedraw"]))?;
        let limit_in_minutes = number("TimelimitRaw", cell(&["timelimitraw"])).unwrap_or(None);
        let times = Times {
            submit: moment("Submit", cell(&["submit"]))?,
            start,
            run: elapsed.or(start.zip(end).map(|(start, end)| end - start)),
            walltime: duration("Timelimit", cell(&["timelimit"]))?.or(limit_in_minutes.map(|minutes| minutes * 60)),
        };
        let job = TraceJob {
            id,
            cpus: count("NCPUS", cell(CPUS))?,
            memory_mb: fields::megabytes(tres("mem")),
            gpus: count("gres/gpu", tres("gres/gpu"))?,
            user: collector.users.number(cell(&["user", "uid"])),
            app: collector.apps.number(cell(&["jobname"])),
            site: collector.sites.number(cell(&["cluster"])),
            ..TraceJob::default()
        };
        collector.add(job, times);
    }
    Ok(())
}
