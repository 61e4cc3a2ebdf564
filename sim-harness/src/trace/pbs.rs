//! The accounting logs of PBS Professional, OpenPBS and Torque. Only the `E` record, at a job's end, is needed.

use super::collect::{Collector, Times};
use super::fields::{self, count, duration, number, value_of};
use super::lines::Lines;
use super::{Fault, Skip, Trace, TraceJob};

/// The type, job id and attributes of `date time;type;id;attributes`.
fn parts(line: &str) -> Option<(&str, &str, &str)> {
    let mut parts = line.splitn(4, ';');
    let (date, kind, id, attributes) = (parts.next()?, parts.next()?, parts.next()?, parts.next()?);
    let is_type = kind.len() == 1 && kind.bytes().all(|letter| letter.is_ascii_alphabetic());
    (date.contains(':') && is_type).then_some((kind, id, attributes))
}

pub fn is_record(line: &str) -> bool {
    parts(line).is_some()
}

pub fn read(lines: &mut Lines, mut collector: Collector) -> Result<Trace, Fault> {
    while let Some(line) = lines.next()? {
        let (kind, id, attributes) = parts(line).ok_or(Fault::value("the line", line, "`date;type;job;attributes`"))?;
        if kind == "E" {
            read_end(id, attributes, &mut collector)?;
        }
    }
    collector.finish()
}

fn read_end(id: &str, attributes: &str, collector: &mut Collector) -> Result<(), Fault> {
    let get = |key| value_of(key, attributes.split(' ')).unwrap_or("");
    let Some(start) = number("start", get("start"))?.filter(|start| *start > 0) else {
        collector.skip(Skip::NeverStarted);
        return Ok(());
    };
    // An array has a record of its own, beside those of its elements.
    if id.contains("[]") {
        collector.skip(Skip::PartOfJob);
        return Ok(());
    }
    let times = Times {
        submit: number("qtime", get("qtime"))?.or(number("ctime", get("ctime"))?),
        start: Some(start),
        run: number("end", get("end"))?.map(|end| end - start),
        walltime: duration("Resource_List.walltime", get("Resource_List.walltime"))?,
    };
    let nodes = get("Resource_List.nodes");
    let asked = count("Resource_List.ncpus", get("Resource_List.ncpus"))?.max(node_total(nodes, "ppn", 1));
    let job = TraceJob {
        id: fields::job_id(id)?,
        cpus: asked.max(allocated_cpus(get("exec_host"))),
        memory_mb: fields::megabytes(get("Resource_List.mem")),
        gpus: count("Resource_List.ngpus", get("Resource_List.ngpus"))?.max(node_total(nodes, "gpus", 0)),
        user: collector.users.number(get("user")),
        app: collector.apps.number(get("jobname")),
        ..TraceJob::default()
    };
    collector.add(job, times);
    Ok(())
}

/// The sum of one per-node amount over Torque's `2:ppn=8:gpus=1+bigmem01:ppn=4`.
fn node_total(nodes: &str, key: &str, default: u32) -> u32 {
    let totals = nodes.split_terminator('+').map(|part| {
        let count: u32 = part.split(':').next().and_then(|count| count.parse().ok()).unwrap_or(1);
        count.saturating_mul(value_of(key, part.split(':')).and_then(|each| each.parse().ok()).unwrap_or(default))
    });
    totals.fold(0, u32::saturating_add)
}

/// The CPUs in PBS's `a/0*8+b/0*8`, or in Torque's `a/0+a/1+b/0-3,6`.
fn allocated_cpus(exec_host: &str) -> u32 {
    let slots = exec_host.split('+').filter_map(|host| Some(host.split_once('/')?.1)).flat_map(|list| list.split(','));
    let sizes = slots.filter_map(|slot| match (slot.split_once('*'), slot.split_once('-')) {
        (Some((_, cpus)), _) => cpus.parse().ok(),
        (_, Some((first, last))) => last.parse::<u32>().ok()?.checked_sub(first.parse().ok()?)?.checked_add(1),
        _ => Some(1),
    });
    sizes.fold(0, u32::saturating_add)
}
