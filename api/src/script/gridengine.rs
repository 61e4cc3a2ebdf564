//! `#$` directives.

use super::wants::{Per, Wants, count, least, seconds, size};
use super::{Dialect, Setting, Unhonoured, Verdict};

pub const DIALECT: Dialect = Dialect { prefix: "#$", joins_values: false, reads_whole_script: true, apply };

fn apply(wants: &mut Wants, Setting { option, value }: &Setting) -> Verdict {
    match &**option {
        "-N" => wants.spec.name = Some(value.clone()),
        "-S" => wants.shell = Some(value.clone()),
        "-t" => wants.array(value)?,
        "-tc" => wants.cap = Some(count(value)?),
        // A parallel environment's name means something only at its own site, so its slots go on one node.
        "-pe" => wants.tasks = Some(least(value.split_once(' ').map_or("", |(_, slots)| slots))?),
        "-cwd" | "-hard" => {}
        "-l" => return resource(wants, value),
        "-v" => return wants.export(value),
        "-V" => return Ok(Some(Unhonoured::Environment)),
        "-q" | "-A" | "-P" => return Ok(Some(Unhonoured::Placement)),
        "-o" | "-e" | "-j" => return Ok(Some(Unhonoured::Logs)),
        "-wd" => return Ok(Some(Unhonoured::Folder)),
        _ => return Ok(Some(Unhonoured::Unknown)),
    }
    Ok(None)
}

fn resource(wants: &mut Wants, entry: &str) -> Verdict {
    match entry.split_once('=').unwrap_or((entry, "")) {
        ("h_rt", time) => wants.spec.resources.walltime_s = seconds(time)?,
        ("h_vmem" | "h_rss" | "mem_free" | "m_mem_free" | "mem", memory) => {
            wants.memory_mb = Some(Per::Cpu(size(memory, 1)?));
        }
        ("gpu" | "gpus", gpus) => wants.gpus = Some(Per::Node(count(gpus)?.into())),
        _ => return Ok(Some(Unhonoured::Unknown)),
    }
    Ok(None)
}
