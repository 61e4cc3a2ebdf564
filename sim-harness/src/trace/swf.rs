//! The Standard Workload Format, and the Grid Workloads Format, which extends it and has names in place of numbers.

use std::io::{self, Write};

use super::collect::{Collector, Times};
use super::fields::{self, count, number};
use super::lines::Lines;
use super::{Fault, Skip, Trace, TraceJob};

const SWF_FIELDS: usize = 18;
const GWF_FIELDS: usize = 29;

pub fn is_comment(line: &str) -> bool {
    line.trim_start_matches(['"', '\t']).starts_with([';', '#'])
}

/// Whether the line starts as a record does, though it may turn out to be damaged.
pub fn is_record(line: &str) -> bool {
    let mut words = line.split([' ', '\t', ',', ';', '|', '"']).filter(|word| !word.is_empty());
    words.by_ref().take(5).filter(|word| word.parse::<f64>().is_ok()).count() >= 4 && words.next().is_some()
}

/// Takes the machine's size and the sites' names from comments such as `; MaxProcs: 128`.
pub fn read_header(line: &str, collector: &mut Collector) {
    let Some((label, value)) = line.split_once(':') else { return };
    let mut words = value.split([' ', '\t', ',', ';', '"']).filter(|word| !word.is_empty());
    let Some(number) = words.next().and_then(|word| word.parse().ok()).filter(|number| *number > 0) else { return };
    let trace = &mut collector.trace;
    match label.trim_matches(|letter: char| !letter.is_alphabetic()).to_ascii_lowercase().as_str() {
        "maxprocs" => trace.stated_cpus = Some(number),
        "maxnodes" => trace.stated_cpus = trace.stated_cpus.or(Some(number)),
        "partition" => trace.site_names.extend(words.next().map(|name| (number, name.into()))),
        _ => {}
    }
}

pub fn read(lines: &mut Lines, mut collector: Collector) -> Result<Trace, Fault> {
    let first = lines.peek()?.unwrap_or_default();
    let separator = b";|,\t".iter().copied().find(|&separator| {
        let cells = first.split(char::from(separator));
        cells.take(SWF_FIELDS).filter(|cell| !cell.trim().contains(' ')).count() == SWF_FIELDS
    });
    while let Some(line) = lines.next()? {
        match separator {
            _ if is_comment(line) => read_header(line, &mut collector),
            Some(separator) => read_record(fields::split(line, separator)?.iter(), &mut collector)?,
            None => read_record(line.split_ascii_whitespace(), &mut collector)?,
        }
    }
    collector.finish()
}

fn read_record<'a>(words: impl Iterator<Item = &'a str>, collector: &mut Collector) -> Result<(), Fault> {
    let mut field = [""; GWF_FIELDS];
    let found = field.iter_mut().zip(words).map(|(slot, word)| *slot = word).count();
    if found < SWF_FIELDS {
        return Err(Fault::FieldCount { expected: SWF_FIELDS, found });
    }
    let is_gwf = !field[GWF_FIELDS - 1].is_empty();
    let cpus = match (count("the requested CPUs", field[7])?, count("the allocated CPUs", field[4])?) {
        (0, allocated) => allocated,
        (requested, _) => requested,
    };
    // Dialects with fields of their own also give memory in units of their own.
    let is_standard = is_gwf || field[SWF_FIELDS].is_empty();
    let kb_per_cpu = if is_standard { number("the requested memory", field[9])?.unwrap_or(0) } else { 0 };
    let (user, app, site) = if is_gwf {
        (collector.users.number(field[11]), collector.apps.number(field[13]), collector.sites.number(field[16]))
    } else {
        (count("the user", field[11])?, count("the executable", field[13])?, count("the partition", field[15])?)
    };
    let memory_mb = u32::try_from(kb_per_cpu.saturating_mul(cpus.into()) / 1024).unwrap_or(0);
    let job = TraceJob { id: fields::job_id(field[0])?, cpus, memory_mb, user, app, site, ..TraceJob::default() };
    let submit = number("the submit time", field[1])?;
    let times = Times {
        submit,
        start: submit.zip(number("the wait", field[2])?).map(|(submit, wait)| submit + wait),
        run: number("the run time", field[3])?,
        walltime: number("the requested time", field[8])?,
    };
    match field[10] {
        // A preempted job has a line for each stretch that it ran, beside the line for the whole.
        "2" | "3" | "4" if !is_gwf => collector.skip(Skip::PartOfJob),
        _ => collector.add(job, times),
    }
    Ok(())
}

/// Writes jobs as SWF, numbered from 1, for a machine of `cpus`.
pub fn write_swf(mut out: impl Write, cpus: u32, jobs: &[TraceJob]) -> io::Result<()> {
    writeln!(out, "; Version: 2.2\n; MaxJobs: {}\n; MaxProcs: {cpus}", jobs.len())?;
    let known = |value: u64| if value == 0 { -1 } else { value as i64 };
    for (number, job) in (1..).zip(jobs) {
        let TraceJob { submit, run, walltime, cpus, .. } = *job;
        let memory = known((u64::from(job.memory_mb) * 1024).div_ceil(cpus.max(1).into()));
        let [user, app, site] = [job.user, job.app, job.site].map(|number| known(number.into()));
        writeln!(
            out,
            "{number} {submit} -1 {run} {cpus} -1 -1 {cpus} {walltime} {memory} 1 {user} -1 {app} -1 {site} -1 -1"
        )?;
    }
    out.flush()
}
