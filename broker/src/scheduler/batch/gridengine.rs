//! Grid Engine, through `qsub`, `qstat -xml` and `qdel`.

use async_trait::async_trait;
use chrono::NaiveDateTime;
use gridmoot_api::summary::Room;
use gridmoot_api::sync::Refusal;
use gridmoot_api::units;
use serde::Deserialize;

use super::commands::{Call, Commands};
use super::survey::{Job, Node, Queue, State, Survey, memory_mb, time_limit};
use super::{Dialect, Profile, Submission};
use crate::scheduler::{Listed, SchedulerError};

const PROFILE: Profile = Profile {
    // `qconf` is never run. It tells Grid Engine from PBS, whose other commands have the same names.
    programs: &["qsub", "qstat", "qdel", "qconf"],
    variables: &["SGE_ROOT", "SGE_CELL", "SGE_QMASTER_PORT", "SGE_EXECD_PORT", "SGE_CLUSTER_NAME"],
    configuration: &[],
    refusals: &[
        ("jobs are allowed", Refusal::Busy),
        ("parallel environment", Refusal::Unfit),
        ("no suitable queues", Refusal::Unfit),
        ("job rejected", Refusal::Fault),
    ],
};

pub struct GridEngine {
    /// Gives a job several slots on one host.
    pub parallel_environment: String,
}

#[async_trait]
impl Dialect for GridEngine {
    fn profile(&self) -> &'static Profile {
        &PROFILE
    }

    fn submission(&self, request: &Submission) -> Result<Call, String> {
        let Submission { job, vo, .. } = request;
        let resources = job.resources;
        if resources.nodes > 1 || resources.gpus > 0 {
            return Err("Grid Engine has no standard way to ask for GPUs or for whole nodes".into());
        }
        let mut call = Call::new("qsub", &vo.flags);
        // With `-notify` the runner is warned before it is killed, and ends the job's processes.
        call.push(["-terse", "-notify", "-r", "n", "-m", "n", "-b", "n", "-S", "/bin/sh", "-wd", "/"]);
        call.push(["-j", "y", "-o", "/dev/null", "-q", &job.cluster, "-N", &job.attempt.to_string()]);
        call.push(["-l", &format!("h_rt={}", request.walltime_s)]);
        if resources.memory_mb > 0 {
            call.push(["-l", &format!("mem_free={}M", resources.memory_mb.div_ceil(resources.cpus.into()))]);
        }
        if resources.cpus > 1 {
            call.push(["-pe", &self.parallel_environment, &resources.cpus.to_string()]);
        }
        call.push(vo.project.iter().flat_map(|project| ["-P", project]));
        Ok(Call { input: request.script(), ..call })
    }

    fn removal(&self, job: &Listed) -> Call {
        Call::new("qdel", [&job.id])
    }

    async fn survey(&self, commands: &Commands) -> Result<Survey, SchedulerError> {
        let call = Call::new("qstat", ["-xml", "-f", "-r", "-F", "h_rt,mem_total", "-u", "*"]);
        survey(&commands.query(Call { variables: vec![("TZ", "UTC0")], ..call }).await?)
    }
}

#[derive(Deserialize)]
struct Status {
    queue_info: Instances,
    job_info: Pending,
}

#[derive(Deserialize)]
struct Instances {
    #[serde(rename = "Queue-List", default)]
    instances: Vec<Instance>,
}

#[derive(Deserialize)]
struct Pending {
    #[serde(default)]
    job_list: Vec<Entry>,
}

/// One queue on one host.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Instance {
    name: String,
    slots_used: u32,
    slots_resv: u32,
    slots_total: u32,
    arch: String,
    /// Any letter here keeps new jobs away.
    state: String,
    resource: Vec<Named>,
    job_list: Vec<Entry>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    #[serde(rename = "JB_job_number")]
    number: String,
    #[serde(rename = "JB_name")]
    name: String,
    #[serde(rename = "JB_owner")]
    owner: String,
    state: String,
    #[serde(rename = "JAT_start_time")]
    start: String,
    slots: u32,
    hard_request: Vec<Named>,
    hard_req_queue: Vec<String>,
}

#[derive(Deserialize)]
struct Named {
    #[serde(rename = "@name")]
    name: String,
    #[serde(rename = "$text", default)]
    value: String,
}

fn value<'a>(list: &'a [Named], name: &str) -> Option<&'a str> {
    list.iter().find(|entry| entry.name == name).map(|entry| &*entry.value)
}

fn queue_of(instance: &str) -> String {
    instance.split('@').next().unwrap_or_default().into()
}

pub(super) fn survey(output: &str) -> Result<Survey, SchedulerError> {
    let status: Status = quick_xml::de::from_str(&output[output.find("<?xml").unwrap_or_default()..])
        .map_err(|error| SchedulerError::Unclear(format!("cannot read the output of qstat: {error}")))?;
    let mut survey = Survey::default();
    for instance in status.queue_info.instances {
        let name = queue_of(&instance.name);
        let limit = value(&instance.resource, "h_rt").and_then(time_limit);
        let queue = survey.queue(&name, || Queue { max_walltime_s: limit, ..Queue::default() });
        let memory_mb = value(&instance.resource, "mem_total").map_or(0, memory_mb);
        let arch =
            instance.arch.split_once('-').map(|(_, arch)| arch.replace("amd64", "x86_64").replace("arm64", "aarch64"));
        queue.nodes.push(Node {
            size: Room { cpus: instance.slots_total, memory_mb, ..Room::default() },
            used: Room {
                cpus: instance.slots_used.saturating_add(instance.slots_resv).min(instance.slots_total),
                ..Room::default()
            },
            up: instance.state.is_empty(),
            features: Vec::new(),
            arch,
        });
        survey.jobs.extend(instance.job_list.into_iter().map(|entry| Job { queues: vec![name.clone()], ..job(entry) }));
    }
    survey.jobs.extend(status.job_info.job_list.into_iter().map(job));
    Ok(survey)
}

fn job(entry: Entry) -> Job {
    let state = match &*entry.state {
        error if error.contains('E') => State::Stuck(format!("Grid Engine keeps it in the error state {error}")),
        running if running.contains(['r', 't', 's', 'S', 'T']) => {
            State::Running { since: entry.start.parse::<NaiveDateTime>().ok().map(|start| start.and_utc().timestamp()) }
        }
        held if held.contains('h') => State::Stuck("Grid Engine holds it".into()),
        waiting if waiting.contains('q') => State::Queued { expected_start: None },
        other => State::unknown(&entry.number, other),
    };
    Job {
        id: entry.number,
        owner: entry.owner,
        tag: entry.name.parse().ok(),
        queues: entry.hard_req_queue.iter().filter(|queue| !queue.contains('*')).map(|queue| queue_of(queue)).collect(),
        cpus: entry.slots,
        walltime_s: value(&entry.hard_request, "h_rt").and_then(units::seconds),
        state,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn recorded_output_gives_queues_and_jobs_in_each_state() {
        let Survey { queues, jobs } =
            survey(concat!("Welcome\n", include_str!("samples/gridengine-qstat.xml"))).unwrap();
        assert_eq!((&*queues[0].name, queues[0].max_walltime_s), ("all.q", Some(2 * 86_400 + 3600)));
        assert_eq!((queues[0].nodes[0].size.cpus, queues[0].nodes[0].arch.as_deref()), (2, Some("x86_64")));
        let states: Vec<_> = jobs.iter().map(|job| (&job.state, job.tag.is_some())).collect();
        use State::*;
        assert!(
            matches!(
                states[..],
                [(Running { since: Some(_) }, false), (Queued { .. }, false), (Stuck(_), true), (Stuck(_), false)]
            ),
            "{states:?}"
        );
        assert_eq!(jobs[0].walltime_s, Some(100));
    }

    #[test]
    fn output_that_is_cut_short_is_an_error() {
        assert!(survey(&include_str!("samples/gridengine-qstat.xml")[..900]).is_err());
        assert!(survey("").is_err());
    }
}
