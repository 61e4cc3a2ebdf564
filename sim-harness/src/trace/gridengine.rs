//! Grid Engine's `accounting` file, as accounting(5) describes it.

use super::collect::{Collector, Times};
use super::fields::{self, count, duration, number};
use super::lines::Lines;
use super::{Fault, Skip, Trace, TraceId, TraceJob};

const FIELDS: usize = 43;

pub fn is_record(line: &str) -> bool {
    let fields: Vec<_> = line.split(':').collect();
    fields.len() >= FIELDS && fields[8..=10].iter().all(|time| time.parse::<u64>().is_ok())
}

pub fn read(lines: &mut Lines, mut collector: Collector) -> Result<Trace, Fault> {
    while let Some(line) = lines.next()? {
        if !line.starts_with('#') {
            read_record(&line.split(':').collect::<Vec<_>>(), &mut collector)?;
        }
    }
    collector.finish()
}

fn read_record(field: &[&str], collector: &mut Collector) -> Result<(), Fault> {
    if field.len() < FIELDS {
        return Err(Fault::FieldCount { expected: FIELDS, found: field.len() });
    }
    let (start, end) = (time("start_time", field[9])?, time("end_time", field[10])?);
    let requested = |key| fields::value_of(key, field[39].split([' ', ','])).unwrap_or("");
    let times = Times {
        submit: time("submission_time", field[8])?,
        start,
        run: start.zip(end).map(|(start, end)| end - start),
        walltime: duration("h_rt", requested("h_rt"))?,
    };
    let cpus = count("slots", field[34])?;
    let element = Some(count("task_number", field[35])?).filter(|task| *task > 0);
    let job = TraceJob {
        id: TraceId { element, ..fields::job_id(field[5])? },
        cpus,
        memory_mb: fields::megabytes(requested("mem_free")).saturating_mul(cpus),
        user: collector.users.number(field[3]),
        app: collector.apps.number(field[4]),
        ..TraceJob::default()
    };
    match (start, field[41]) {
        (None, _) => collector.skip(Skip::NeverStarted),
        (_, "NONE") => collector.add(job, times),
        // One task of a parallel job, whose master has a record for the whole.
        _ => collector.skip(Skip::PartOfJob),
    }
    Ok(())
}

/// Unix time, which Univa's versions give in milliseconds. 0 means never.
fn time(field: &'static str, text: &str) -> Result<Option<i64>, Fault> {
    let time = number(field, text)?.filter(|time| *time > 0);
    Ok(time.map(|time| if time > 100_000_000_000 { time / 1000 } else { time }))
}
