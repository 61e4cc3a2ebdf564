//! `#PBS` directives, as OpenPBS and Torque write them.

use super::wants::{Per, Wants, count, seconds, size};
use super::{Dialect, Setting, Unhonoured, Verdict};

pub const DIALECT: Dialect = Dialect { prefix: "#PBS", joins_values: true, reads_whole_script: false, apply };

fn apply(wants: &mut Wants, Setting { option, value }: &Setting) -> Verdict {
    match &**option {
        "-N" => wants.spec.name = Some(value.clone()),
        "-S" => wants.shell = Some(value.clone()),
        "-J" | "-t" => wants.array(value)?,
        "-l" => return resource(wants, value),
        "-v" => return wants.export(value),
        "-V" => return Ok(Some(Unhonoured::Environment)),
        "-q" | "-A" | "-P" => return Ok(Some(Unhonoured::Placement)),
        "-o" | "-e" | "-j" | "-k" => return Ok(Some(Unhonoured::Logs)),
        "-d" => return Ok(Some(Unhonoured::Folder)),
        _ => return Ok(Some(Unhonoured::Unknown)),
    }
    Ok(None)
}

fn resource(wants: &mut Wants, entry: &str) -> Verdict {
    match entry.split_once('=').unwrap_or((entry, "")) {
        ("walltime", time) => wants.spec.resources.walltime_s = seconds(time)?,
        ("ncpus" | "procs", cpus) => wants.tasks = Some(count(cpus)?),
        ("mem", memory) => wants.memory_mb = Some(Per::Job(size(memory, 1)?)),
        ("pmem", memory) => wants.memory_mb = Some(Per::Cpu(size(memory, 1)?)),
        ("ngpus", gpus) => wants.gpus = Some(Per::Job(count(gpus)?.into())),
        ("select" | "nodes", chunk) => return nodes(wants, chunk),
        _ => return Ok(Some(Unhonoured::Unknown)),
    }
    Ok(None)
}

/// `[count][:name=value]...`
fn nodes(wants: &mut Wants, chunk: &str) -> Verdict {
    if chunk.contains('+') {
        return Err("a job's nodes must all be alike".into());
    }
    let mut verdict = None;
    for (place, part) in chunk.split(':').enumerate() {
        match part.split_once('=') {
            None if place == 0 => wants.nodes = Some(count(part)?),
            None => wants.spec.requires.features.push(part.into()),
            Some(("ncpus" | "ppn", cpus)) => wants.tasks_per_node = Some(count(cpus)?),
            Some(("mem", memory)) => wants.memory_mb = Some(Per::Node(size(memory, 1)?)),
            Some(("ngpus" | "gpus", gpus)) => wants.gpus = Some(Per::Node(count(gpus)?.into())),
            Some(("ompthreads", threads)) => _ = wants.spec.env.insert("OMP_NUM_THREADS".into(), threads.into()),
            Some(_) => verdict = Some(Unhonoured::Unknown),
        }
    }
    Ok(verdict)
}
