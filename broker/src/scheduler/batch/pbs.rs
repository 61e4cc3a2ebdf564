//! OpenPBS and PBS Professional, through `qsub`, `qstat`, `pbsnodes` and `qdel`.
//!
//! It reads the long text form: the JSON form has bad escapes in some releases, and the short form cuts ids.

use std::collections::HashMap;

use async_trait::async_trait;
use chrono::NaiveDateTime;
use gridmoot_api::Time;
use gridmoot_api::ending::Ending;
use gridmoot_api::summary::Room;
use gridmoot_api::sync::Refusal;
use gridmoot_api::units;

use super::commands::{Call, Commands};
use super::survey::{Job, Node, Queue, State, Survey, memory_mb, time_limit};
use super::{Dialect, Profile, Submission};
use crate::scheduler::{Listed, SchedulerError};

const PROFILE: Profile = Profile {
    programs: &["qsub", "qstat", "qdel", "pbsnodes"],
    variables: &["PBS_CONF_FILE", "PBS_SERVER", "PBS_DEFAULT"],
    configuration: &["/etc/pbs.conf"],
    refusals: &[
        ("Maximum number of jobs", Refusal::Busy),
        ("would exceed", Refusal::Busy),
        ("Job violates queue and/or server resource limits", Refusal::Unfit),
        ("Unknown resource", Refusal::Unfit),
        ("Queue is not enabled", Refusal::Fault),
        ("Invalid Account", Refusal::Fault),
    ],
};

pub struct Pbs;

#[async_trait]
impl Dialect for Pbs {
    fn profile(&self) -> &'static Profile {
        &PROFILE
    }

    fn submission(&self, request: &Submission) -> Result<Call, String> {
        let Submission { job, vo, .. } = request;
        let resources = job.resources;
        let mut select = format!("select={}:ncpus={}", resources.nodes, resources.cpus);
        select.extend((resources.memory_mb > 0).then(|| format!(":mem={}mb", resources.memory_mb)));
        select.extend((resources.gpus > 0).then(|| format!(":ngpus={}", resources.gpus)));
        let mut call = Call::new("qsub", &vo.flags);
        call.push(["-r", "n", "-m", "n", "-S", "/bin/sh", "-j", "oe", "-o", "/dev/null", "-q", &job.cluster]);
        call.push(["-N", &job.attempt.to_string(), "-l", &select, "-l", &format!("walltime={}", request.walltime_s)]);
        if resources.nodes > 1 {
            call.push(["-l", "place=scatter"]);
        }
        call.push(vo.project.iter().flat_map(|project| ["-A", project]));
        Ok(Call { input: request.script(), ..call })
    }

    fn removal(&self, job: &Listed) -> Call {
        Call::new("qdel", [&job.id])
    }

    async fn survey(&self, commands: &Commands) -> Result<Survey, SchedulerError> {
        let query = |call| commands.query(Call { variables: vec![("TZ", "UTC0")], ..call });
        let (server, queues, nodes, jobs) = tokio::try_join!(
            query(Call::new("qstat", ["-B", "-f", "-w"])),
            query(Call::new("qstat", ["-Q", "-f", "-w"])),
            query(Call::new("pbsnodes", ["-a"])),
            query(Call::new("qstat", ["-f", "-w", "-t"])),
        )?;
        Ok(survey(&server, &queues, &nodes, &jobs))
    }
}

/// A heading and the indented `name = value` lines under it.
struct Record<'a> {
    name: &'a str,
    attributes: HashMap<&'a str, &'a str>,
}

impl<'a> Record<'a> {
    /// A banner has no attributes, and so is left out.
    fn all(text: &'a str, heading: &str) -> Vec<Self> {
        let mut records: Vec<Self> = Vec::new();
        for line in text.lines() {
            if !line.starts_with(char::is_whitespace) {
                records.extend(
                    line.strip_prefix(heading).map(|name| Self { name: name.trim(), attributes: HashMap::new() }),
                );
            } else if let Some((record, (name, value))) = records.last_mut().zip(line.split_once(" = ")) {
                record.attributes.entry(name.trim()).or_insert(value.trim());
            }
        }
        records.retain(|record| !record.attributes.is_empty());
        records
    }

    fn get(&self, name: &str) -> &'a str {
        self.attributes.get(name).copied().unwrap_or_default()
    }

    fn time(&self, name: &str) -> Option<Time> {
        Some(NaiveDateTime::parse_from_str(self.get(name), "%a %b %e %T %Y").ok()?.and_utc().timestamp())
    }

    fn room(&self, prefix: &str) -> Room {
        let get = |name| self.get(&format!("{prefix}.{name}"));
        let (cpus, gpus) = (get("ncpus").parse().unwrap_or(0), get("ngpus").parse().unwrap_or(0));
        Room { cpus, gpus, memory_mb: memory_mb(get("mem")), disk_mb: 0 }
    }
}

pub(super) fn survey(server: &str, queues: &str, nodes: &str, jobs: &str) -> Survey {
    let default = Record::all(server, "Server: ").first().map(|server| server.get("default_queue"));
    let (queues, nodes) = (Record::all(queues, "Queue: "), Record::all(nodes, ""));
    // A queue with nodes of its own uses only those. The other queues share the rest.
    let pool_of = |queue: &str| {
        if nodes.iter().any(|node| node.get("queue") == queue) { queue.to_owned() } else { String::new() }
    };
    let pools: Vec<(&str, String)> = queues.iter().map(|queue| (queue.name, pool_of(queue.name))).collect();
    let jobs = Record::all(jobs, "Job Id: ").into_iter().map(|record| {
        let pool = pools.iter().find(|(name, _)| *name == record.get("queue")).map(|(_, pool)| pool);
        let sharing = pools.iter().filter(|(_, other)| Some(other) == pool);
        job(&record, sharing.map(|(name, _)| name.to_string()).collect())
    });
    let queues = queues.iter().zip(&pools).map(|(queue, (_, pool))| {
        let is_open = queue.get("enabled") == "True" && queue.get("started") == "True";
        Queue {
            name: queue.name.into(),
            is_default: Some(queue.name) == default,
            max_walltime_s: time_limit(queue.get("resources_max.walltime")),
            nodes: nodes
                .iter()
                .filter(|record| record.get("queue") == pool)
                .map(|record| node(record, is_open))
                .collect(),
            reservations: Vec::new(),
        }
    });
    Survey { queues: queues.collect(), jobs: jobs.collect() }
}

fn node(record: &Record, queue_is_open: bool) -> Node {
    let size = record.room("resources_available");
    let states: Vec<&str> = record.get("state").split(',').collect();
    let is_taken = states.iter().any(|state| state.ends_with("exclusive") || *state == "busy");
    let is_working = |state: &&str| matches!(*state, "free" | "busy" | "job-busy") || state.ends_with("exclusive");
    let used = if is_taken { size } else { record.room("resources_assigned") };
    Node { size, used, up: queue_is_open && states.iter().all(is_working), features: Vec::new(), arch: None }
}

fn job(record: &Record, queues: Vec<String>) -> Job {
    let comment = record.get("comment");
    let state = match record.get("job_state") {
        "Q" if comment.starts_with("Can Never Run") => State::Stuck(format!("PBS says: {comment}")),
        "Q" => State::Queued { expected_start: record.time("estimated.start_time") },
        "R" | "E" => State::Running { since: record.time("stime") },
        "H" => State::Stuck(format!("PBS holds it: {comment}")),
        "B" | "M" | "S" | "T" | "U" | "W" => State::Aside,
        "F" | "X" => State::Finished(Ending::Lost { message: format!("PBS ended it: {comment}") }),
        other => State::unknown(record.name, other),
    };
    Job {
        id: record.name.into(),
        owner: record.get("Job_Owner").split('@').next().unwrap_or_default().into(),
        tag: record.get("Job_Name").parse().ok(),
        queues,
        cpus: record.room("Resource_List").cpus.max(1),
        walltime_s: units::seconds(record.get("Resource_List.walltime")),
        state,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample() -> Survey {
        let parts: Vec<&str> = include_str!("samples/pbs.txt").split("\n$ ").collect();
        survey(parts[1], parts[2], parts[3], parts[4])
    }

    #[test]
    fn a_queue_has_its_own_nodes_or_else_the_common_ones() {
        let Survey { queues, .. } = sample();
        let sizes = |queue: &Queue| {
            queue.nodes.iter().map(|node| (node.size.cpus, node.used.cpus, node.up)).collect::<Vec<_>>()
        };
        assert_eq!(
            (&*queues[0].name, queues[0].is_default, queues[0].max_walltime_s),
            ("workq", true, Some(48 * 3600))
        );
        assert_eq!(sizes(&queues[0]), [(32, 8, true), (32, 0, false)]);
        assert_eq!(sizes(&queues[1]), [(16, 16, true)]);
        assert_eq!(queues[1].nodes[0].size, Room { cpus: 16, memory_mb: 256 * 1024, disk_mb: 0, gpus: 4 });
    }

    #[test]
    fn jobs_keep_their_whole_ids_and_their_states_are_told_apart() {
        let Survey { jobs, .. } = sample();
        assert_eq!(
            (&*jobs[0].id, &*jobs[0].owner, jobs[0].cpus),
            ("1234567.pbs-server.cluster.example.org", "grid", 8)
        );
        assert!(jobs[0].tag.is_some() && jobs[1].tag.is_none());
        assert_eq!(jobs[0].state, State::Running { since: Some(1_767_614_400) });
        assert_eq!(jobs[1].state, State::Queued { expected_start: Some(1_767_621_600) });
        assert!(matches!(jobs[2].state, State::Stuck(_)));
        assert_eq!((jobs.len(), &jobs[3].state), (4, &State::Aside));
    }
}
