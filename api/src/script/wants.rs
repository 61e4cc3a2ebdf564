//! What a script asks for, in the terms that batch systems share, and the job that follows from it.

use super::{Unhonoured, Verdict};
use crate::array::{ArraySpec, ID_VARIABLE, INDEX_VARIABLE, Indices};
use crate::spec::files::Input;
use crate::spec::{JobSpec, Resources};
use crate::units;

/// What batch systems call an element's index, and a job's id.
const INDEX_NAMES: [&str; 4] = ["SLURM_ARRAY_TASK_ID", "PBS_ARRAY_INDEX", "PBS_ARRAYID", "SGE_TASK_ID"];
const ID_NAMES: [&str; 4] = ["SLURM_JOB_ID", "SLURM_JOBID", "PBS_JOBID", "JOB_ID"];

/// An amount, and what it is counted by.
#[derive(Clone, Copy, Debug)]
pub enum Per<T> {
    Job(T),
    Node(T),
    Task(T),
    Cpu(T),
}

#[derive(Debug, Default)]
pub struct Wants {
    /// Holds what needs no arithmetic: name, environment, requirements, walltime and disk.
    pub spec: JobSpec,
    pub nodes: Option<u32>,
    pub tasks: Option<u32>,
    pub tasks_per_node: Option<u32>,
    pub cpus_per_task: Option<u32>,
    pub memory_mb: Option<Per<u64>>,
    pub gpus: Option<Per<u64>>,
    pub indices: Option<String>,
    pub cap: Option<u32>,
    pub shell: Option<String>,
}

impl Wants {
    /// Indices such as `1-99:2,200`, and after any `%` how many elements may run at once.
    pub fn array(&mut self, text: &str) -> Result<(), String> {
        let (indices, cap) = text.split_once('%').map_or((text, None), |(indices, cap)| (indices, Some(cap)));
        indices.parse::<Indices>().map_err(|error| error.to_string())?;
        self.indices = Some(indices.into());
        self.cap = cap.map(count).transpose()?.or(self.cap);
        Ok(())
    }

    /// A list such as `A=1,B=2`. A bare name would copy the submitter's own variable.
    pub fn export(&mut self, list: &str) -> Verdict {
        let set = list.split(',').filter_map(|entry| entry.split_once('='));
        self.spec.env.extend(set.map(|(name, value)| (name.trim().into(), value.into())));
        Ok(list.split(',').any(|entry| !entry.contains('=') && entry != "NONE").then_some(Unhonoured::Environment))
    }

    pub fn into_spec(self, name: &str, text: &str, arguments: &[String]) -> JobSpec {
        let spread = self.tasks.zip(self.tasks_per_node).map(|(tasks, each)| tasks.div_ceil(each.max(1)));
        let nodes = self.nodes.or(spread).unwrap_or(1);
        let tasks = self.tasks_per_node.or(self.tasks.map(|tasks| tasks.div_ceil(nodes.max(1)))).unwrap_or(1);
        let cpus_per_task = self.cpus_per_task.unwrap_or(1);
        let cpus = tasks.saturating_mul(cpus_per_task);
        let on_each_node = |amount| match amount {
            Per::Job(amount) => u64::div_ceil(amount, nodes.max(1).into()),
            Per::Node(amount) => amount,
            Per::Task(amount) => amount.saturating_mul(tasks.into()),
            Per::Cpu(amount) => amount.saturating_mul(cpus.into()),
        };
        let memory_mb = self.memory_mb.map_or(0, on_each_node);
        let gpus = self.gpus.map_or(0, on_each_node).try_into().unwrap_or(u32::MAX);

        let mut spec = self.spec;
        spec.resources = Resources { cpus, nodes, memory_mb, gpus, ..spec.resources };
        let job_name = spec.name.get_or_insert_with(|| name.into()).clone();
        // A script reads these wherever it runs, so it gets them whichever batch system is there.
        let customary = [
            (&["SLURM_JOB_NAME", "PBS_JOBNAME", "JOB_NAME"][..], job_name),
            (&["SLURM_SUBMIT_DIR", "PBS_O_WORKDIR", "SGE_O_WORKDIR"], ".".into()),
            (&["SLURM_CPUS_PER_TASK"], cpus_per_task.to_string()),
            (&["SLURM_NTASKS"], self.tasks.unwrap_or(tasks.saturating_mul(nodes)).to_string()),
            (&["SLURM_JOB_NUM_NODES", "PBS_NUM_NODES", "NHOSTS"], nodes.to_string()),
            (&["NCPUS", "PBS_NUM_PPN"], cpus.to_string()),
            (&["NSLOTS", "PBS_NP"], spec.resources.total_cpus().to_string()),
        ];
        for (variables, value) in customary {
            for &variable in variables {
                spec.env.entry(variable.into()).or_insert_with(|| value.clone());
            }
        }

        let mut exports = Vec::new();
        if self.indices.is_some() {
            exports.extend(INDEX_NAMES.map(|name| format!("{name}=${INDEX_VARIABLE}")));
            exports.push(format!("SLURM_ARRAY_JOB_ID=${ID_VARIABLE}"));
            spec.array = Some(ArraySpec { count: None, indices: self.indices, max_running: self.cap });
        }
        // Scripts name scratch folders after these, and remove them. Only those that a script reads are set, as
        // they also tell MPI which batch system to call, and a site's own value is kept for the same reason.
        let words = text.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
        let read = ID_NAMES.into_iter().filter(|name| words.clone().any(|word| word == *name));
        exports.extend(read.map(|name| format!("{name}=\"${{{name}:-$GRIDMOOT_JOB_ID}}\"")));
        if !exports.is_empty() {
            let prelude = format!("export {}; exec \"$@\"", exports.join(" "));
            spec.command = ["sh", "-c", &prelude, "sh"].map(String::from).into();
        }
        let first_line = text.lines().next().and_then(|line| line.strip_prefix("#!"));
        let interpreter = self.shell.as_deref().or(first_line).filter(|line| !line.trim().is_empty()).unwrap_or("bash");
        // As the kernel has it, all that follows the interpreter is one argument.
        spec.command.extend(interpreter.trim().splitn(2, char::is_whitespace).map(|word| word.trim().to_owned()));
        spec.command.extend([format!("./{name}")].into_iter().chain(arguments.iter().cloned()));
        // A shell would read a carriage return as part of a line's last word.
        spec.inputs.push(Input { path: name.into(), content: Some(text.replace("\r\n", "\n")), ..Input::default() });
        spec
    }
}

pub fn count(text: &str) -> Result<u32, String> {
    text.trim().parse().map_err(|_| format!("{text:?} is not a whole number"))
}

/// The least that a range such as `2-4` or `-4` allows.
pub fn least(range: &str) -> Result<u32, String> {
    count(range.split('-').next().filter(|least| !least.is_empty()).unwrap_or("1"))
}

/// A time limit. A bare number is seconds.
pub fn seconds(text: &str) -> Result<u32, String> {
    let seconds = units::seconds(text).ok_or_else(|| format!("{text:?} is not a time such as 01:30:00"))?;
    Ok(seconds.try_into().unwrap_or(u32::MAX))
}

/// In MiB. A bare number counts in units of `bare_bytes`.
pub fn size(text: &str, bare_bytes: u64) -> Result<u64, String> {
    let bytes = text.parse::<u64>().ok().map(|bare| bare.saturating_mul(bare_bytes)).or_else(|| units::bytes(text));
    bytes.map(|bytes| bytes.div_ceil(1 << 20)).ok_or_else(|| format!("{text:?} is not a size such as 8G"))
}
