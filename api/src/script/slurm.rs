//! `#SBATCH` directives.

use super::wants::{Per, Wants, count, least, seconds, size};
use super::{Dialect, Setting, Unhonoured, Verdict};

pub const DIALECT: Dialect = Dialect { prefix: "#SBATCH", joins_values: true, reads_whole_script: false, apply };

const MEGABYTE: u64 = 1 << 20;

fn apply(wants: &mut Wants, Setting { option, value }: &Setting) -> Verdict {
    match &**option {
        "-J" | "--job-name" => wants.spec.name = Some(value.clone()),
        "-t" | "--time" => wants.spec.resources.walltime_s = time(value)?,
        "-N" | "--nodes" => wants.nodes = Some(least(value)?),
        "-n" | "--ntasks" => wants.tasks = Some(count(value)?),
        "--ntasks-per-node" | "--tasks-per-node" => wants.tasks_per_node = Some(count(value)?),
        "-c" | "--cpus-per-task" => wants.cpus_per_task = Some(count(value)?),
        "--mem" => wants.memory_mb = Some(Per::Node(size(value, MEGABYTE)?)),
        "--mem-per-cpu" => wants.memory_mb = Some(Per::Cpu(size(value, MEGABYTE)?)),
        "--tmp" => wants.spec.resources.disk_mb = size(value, MEGABYTE)?,
        "-a" | "--array" => wants.array(value)?,
        "-C" | "--constraint" if !value.contains(['|', '[', '*', '(']) => {
            wants.spec.requires.features.extend(value.split(['&', ',']).map(String::from));
        }
        "--no-requeue" => {}
        "-G" | "--gpus" => return gpus(wants, Per::Job, value),
        "--gpus-per-node" => return gpus(wants, Per::Node, value),
        "--gpus-per-task" => return gpus(wants, Per::Task, value),
        "--gres" => return generic_resources(wants, value),
        "--export" => return wants.export(value),
        "-p" | "--partition" | "-A" | "--account" | "-q" | "--qos" => return Ok(Some(Unhonoured::Placement)),
        "-o" | "--output" | "-e" | "--error" => return Ok(Some(Unhonoured::Logs)),
        "-D" | "--chdir" => return Ok(Some(Unhonoured::Folder)),
        _ => return Ok(Some(Unhonoured::Unknown)),
    }
    Ok(None)
}

/// A bare number is minutes.
fn time(text: &str) -> Result<u32, String> {
    let limit = match count(text) {
        Ok(minutes) => minutes.saturating_mul(60),
        Err(_) if ["infinite", "unlimited"].contains(&&*text.to_lowercase()) => 0,
        Err(_) => seconds(text)?,
    };
    if limit == 0 { Err("a job needs a time limit".into()) } else { Ok(limit) }
}

/// `[model:]count`
fn gpus(wants: &mut Wants, per: fn(u64) -> Per<u64>, text: &str) -> Verdict {
    let (model, number) = text.rsplit_once(':').map_or((None, text), |(model, number)| (Some(model), number));
    wants.gpus = Some(per(count(number)?.into()));
    Ok(model.map(|_| Unhonoured::GpuModel))
}

/// A list of `name[:model][:count]`.
fn generic_resources(wants: &mut Wants, list: &str) -> Verdict {
    let mut verdict = None;
    for entry in list.split(',') {
        let counted = entry.rsplit_once(':').is_some_and(|(_, last)| count(last).is_ok());
        let entry = if counted { entry.to_owned() } else { format!("{entry}:1") };
        verdict = match entry.strip_prefix("gpu:") {
            Some(rest) => verdict.or(gpus(wants, Per::Node, rest)?),
            None => Some(Unhonoured::Unknown),
        };
    }
    Ok(verdict)
}
