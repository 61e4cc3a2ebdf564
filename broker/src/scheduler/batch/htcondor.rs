//! HTCondor, through `condor_submit`, `condor_q`, `condor_status` and `condor_rm`. A pool is one queue.

use async_trait::async_trait;
use gridmoot_api::ending::Ending;
use gridmoot_api::summary::Room;
use gridmoot_api::sync::Refusal;
use serde_json::Value;

use super::commands::{Call, Commands};
use super::survey::{Job, Node, Queue, State, Survey};
use super::{Dialect, Profile, Submission};
use crate::scheduler::{Listed, SchedulerError};

const PROFILE: Profile = Profile {
    programs: &["condor_submit", "condor_q", "condor_status", "condor_rm"],
    variables: &["CONDOR_CONFIG"],
    configuration: &["/etc/condor/condor_config"],
    refusals: &[("MAX_JOBS_", Refusal::Busy), ("Submit requirement", Refusal::Unfit)],
};

const JOB_ATTRIBUTES: &str =
    "ClusterId,ProcId,Owner,JobStatus,RequestCpus,GridmootTag,JobCurrentStartDate,AllowedExecuteDuration,HoldReason";
const SLOT_ATTRIBUTES: &str =
    "SlotType,State,Arch,Cpus,Memory,Disk,GPUs,TotalSlotCpus,TotalSlotMemory,TotalSlotDisk,TotalSlotGPUs";

pub struct HtCondor;

#[async_trait]
impl Dialect for HtCondor {
    fn profile(&self) -> &'static Profile {
        &PROFILE
    }

    fn submission(&self, request: &Submission) -> Result<Call, String> {
        let Submission { job, vo, runner, notes, .. } = request;
        let resources = job.resources;
        if resources.nodes > 1 {
            return Err("HTCondor runs a job on one node here".into());
        }
        let lines = [
            Some(format!("executable = {}\narguments = {}", runner[0], runner[1..].join(" "))),
            Some("universe = vanilla\ninitialdir = /\ngetenv = false\nnotification = never".into()),
            Some("should_transfer_files = NO\ntransfer_executable = false".into()),
            Some(format!("error = {notes}\nbatch_name = gridmoot\nMY.GridmootTag = \"{}\"", job.attempt)),
            Some(format!("request_cpus = {}\nallowed_execute_duration = {}", resources.cpus, request.walltime_s)),
            (resources.memory_mb > 0).then(|| format!("request_memory = {}M", resources.memory_mb)),
            (resources.disk_mb > 0).then(|| format!("request_disk = {}M", resources.disk_mb)),
            (resources.gpus > 0).then(|| format!("request_gpus = {}", resources.gpus)),
            vo.project.as_ref().map(|project| format!("accounting_group = {project}")),
            Some("queue\n".into()),
        ];
        let input = lines.into_iter().flatten().collect::<Vec<_>>().join("\n");
        Ok(Call { input, ..Call::new("condor_submit", vo.flags.iter().map(String::as_str).chain(["-terse", "-"])) })
    }

    fn removal(&self, job: &Listed) -> Call {
        Call::new("condor_rm", [&job.id])
    }

    async fn survey(&self, commands: &Commands) -> Result<Survey, SchedulerError> {
        let (jobs, slots) = tokio::try_join!(
            commands.query(Call::new("condor_q", ["-allusers", "-json", "-attributes", JOB_ATTRIBUTES])),
            commands.query(Call::new("condor_status", ["-json", "-attributes", SLOT_ATTRIBUTES])),
        )?;
        survey(&jobs, &slots)
    }
}

pub(super) fn survey(jobs: &str, slots: &str) -> Result<Survey, SchedulerError> {
    let nodes = ads(slots)?.iter().filter_map(node).collect();
    let mut jobs = ads(jobs)?;
    jobs.sort_by_key(|ad| (number(ad, "ClusterId"), number(ad, "ProcId")));
    Ok(Survey {
        queues: vec![Queue { name: "pool".into(), nodes, ..Queue::default() }],
        jobs: jobs.iter().map(job).collect(),
    })
}

/// With nothing to list, the commands print no list at all.
fn ads(output: &str) -> Result<Vec<Value>, SchedulerError> {
    let list: Vec<&str> = output.lines().skip_while(|line| *line != "[").collect();
    if list.is_empty() {
        return Ok(Vec::new());
    }
    serde_json::from_str(&list.join("\n"))
        .map_err(|error| SchedulerError::Unclear(format!("cannot read HTCondor's JSON: {error}")))
}

/// An attribute may be an unevaluated expression, which reads as missing.
fn number(ad: &Value, name: &str) -> Option<u32> {
    ad[name].as_f64().map(|number| number as u32)
}

fn job(ad: &Value) -> Job {
    let id = format!("{}.{}", ad["ClusterId"], ad["ProcId"]);
    let state = match number(ad, "JobStatus") {
        Some(1) => State::Queued { expected_start: None },
        Some(2 | 6 | 7) => State::Running { since: number(ad, "JobCurrentStartDate").map(Into::into) },
        // Removed, and perhaps still on its way out.
        Some(3) => State::Aside,
        Some(4) => State::Finished(Ending::Lost { message: "HTCondor ended it".into() }),
        Some(5) => State::Stuck(format!("HTCondor holds it: {}", ad["HoldReason"].as_str().unwrap_or_default())),
        other => State::unknown(&id, &format!("{other:?}")),
    };
    Job {
        id,
        owner: ad["Owner"].as_str().unwrap_or_default().into(),
        tag: ad["GridmootTag"].as_str().and_then(|tag| tag.parse().ok()),
        queues: Vec::new(),
        cpus: number(ad, "RequestCpus").unwrap_or(1),
        walltime_s: number(ad, "AllowedExecuteDuration").map(Into::into),
        state,
    }
}

/// A partitionable slot shows what its dynamic slots have left of it, so those are not counted again.
fn node(slot: &Value) -> Option<Node> {
    let amount = |prefix: &str, name: &str| slot[format!("{prefix}{name}")].as_f64().unwrap_or_default() as u64;
    let room = |prefix| Room {
        cpus: amount(prefix, "Cpus") as u32,
        memory_mb: amount(prefix, "Memory"),
        disk_mb: amount(prefix, "Disk") >> 10,
        gpus: amount(prefix, "GPUs") as u32,
    };
    let (size, free) = match (slot["SlotType"].as_str()?, slot["State"].as_str()?) {
        ("Partitionable", _) => (room("TotalSlot"), room("")),
        ("Static", "Unclaimed") => (room(""), room("")),
        ("Static", _) => (room(""), Room::default()),
        _ => return None,
    };
    let used = Room {
        cpus: size.cpus.saturating_sub(free.cpus),
        memory_mb: size.memory_mb.saturating_sub(free.memory_mb),
        disk_mb: 0,
        gpus: size.gpus.saturating_sub(free.gpus),
    };
    // Free disk differs a little on every machine, which would make each a class of its own.
    let size = Room { disk_mb: size.disk_mb.checked_ilog2().map_or(0, |power| 1 << power), ..size };
    let up = !matches!(slot["State"].as_str()?, "Owner" | "Drained");
    Some(Node { size, used, up, features: Vec::new(), arch: slot["Arch"].as_str().map(str::to_lowercase) })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn no_list_is_an_empty_list_and_half_a_list_is_an_error() {
        assert!(ads("").unwrap().is_empty());
        assert_eq!(ads("Welcome [to] the pool\n[\n{}\n]\n").unwrap().len(), 1);
        assert!(ads("[\n{}\n,").is_err());
    }

    #[test]
    fn dynamic_slots_are_counted_through_their_parent() {
        let parent = json!({"SlotType": "Partitionable", "State": "Unclaimed", "Cpus": 3, "TotalSlotCpus": 8.0});
        assert_eq!(node(&parent).map(|node| (node.size.cpus, node.used.cpus)), Some((8, 5)));
        assert_eq!(node(&json!({"SlotType": "Dynamic", "State": "Claimed", "Cpus": 5})), None);
    }

    #[test]
    fn a_held_job_is_stuck_and_an_expression_is_no_number() {
        let held =
            job(&json!({"ClusterId": 4, "ProcId": 0, "JobStatus": 5, "HoldReason": "bad", "RequestCpus": "/Expr(x)/"}));
        assert_eq!((&*held.id, held.cpus, held.state), ("4.0", 1, State::Stuck("HTCondor holds it: bad".into())));
    }
}
