//! Slurm, through `sbatch`, `squeue`, `sinfo`, `scontrol` and `scancel`. It needs no accounting database.

use async_trait::async_trait;
use gridmoot_api::ending::Ending;
use gridmoot_api::summary::{Reservation, Room};
use gridmoot_api::sync::Refusal;
use gridmoot_api::units;
use uuid::Uuid;

use super::amnesia::Amnesia;
use super::commands::{Call, Commands};
use super::survey::{Job, Node, Queue, State, Survey, time_limit};
use super::{Dialect, Profile, Submission};
use crate::scheduler::{Listed, SchedulerError};

const PROFILE: Profile = Profile {
    programs: &["sbatch", "squeue", "sinfo", "scontrol", "scancel"],
    variables: &["SLURM_CONF", "SLURM_CONF_SERVER"],
    configuration: &[
        "/etc/slurm/slurm.conf",
        "/etc/slurm-llnl/slurm.conf",
        "/usr/local/etc/slurm.conf",
        "/run/slurm/conf",
    ],
    refusals: &[
        ("MaxSubmitJob", Refusal::Busy),
        ("Requested node configuration is not available", Refusal::Unfit),
        ("specification can not be satisfied", Refusal::Unfit),
        ("Requested time limit is invalid", Refusal::Unfit),
        ("Node count specification invalid", Refusal::Unfit),
        ("More processors requested than permitted", Refusal::Unfit),
        ("Job violates accounting/QOS policy", Refusal::Unfit),
        ("Batch job submission failed: Invalid", Refusal::Fault),
        ("unrecognized option", Refusal::Fault),
    ],
};

const NODE_FIELDS: &str = "Partition:|,Available:|,Time:|,NodeList:|,StateLong:|,CPUsState:|,Memory:|,AllocMem:|,Disk:|,Gres:|,GresUsed:|,Features:|";
/// The name comes last because it may hold the separator.
const JOB_FIELDS: &str = "%A|%u|%P|%C|%l|%S|%T|%r|%j";

/// Why a pending job will never start.
const HOPELESS: &[&str] = &[
    "PartitionNodeLimit",
    "PartitionTimeLimit",
    "PartitionConfig",
    "BadConstraints",
    "InvalidAccount",
    "InvalidQOS",
    "AccountNotAllowed",
    "QOSNotAllowed",
    "JobHeld",
    "JobHoldMaxRequeue",
    "launch failed",
];
/// Why a pending job is not in line for nodes just now.
const SIDELINED: &[&str] = &["Dependency", "BeginTime", "Assoc", "QOS", "Max", "JobArrayTaskLimit", "Reservation"];

#[derive(Default)]
pub struct Slurm {
    amnesia: Amnesia,
}

#[async_trait]
impl Dialect for Slurm {
    fn profile(&self) -> &'static Profile {
        &PROFILE
    }

    fn submission(&self, request: &Submission) -> Result<Call, String> {
        let Submission { job, vo, .. } = request;
        let resources = job.resources;
        let mut call = Call::new("sbatch", &vo.flags);
        // The environment is clean already, and any other `--export` makes Slurm log in as the account.
        call.push(["--parsable", "--no-requeue", "--export=ALL", "--chdir=/", "--ntasks-per-node=1"]);
        call.push([
            format!("--job-name={}", job.attempt),
            format!("--output={}", request.notes),
            format!("--partition={}", job.cluster),
            format!("--nodes={}", resources.nodes),
            format!("--cpus-per-task={}", resources.cpus),
            format!("--time={}", request.walltime_s.div_ceil(60)),
        ]);
        let optional = [
            (resources.memory_mb > 0).then(|| format!("--mem={}M", resources.memory_mb)),
            (resources.gpus > 0).then(|| format!("--gres=gpu:{}", resources.gpus)),
            (!job.features.is_empty()).then(|| format!("--constraint={}", job.features.join("&"))),
            vo.project.as_ref().map(|project| format!("--account={project}")),
            vo.qos.as_ref().map(|qos| format!("--qos={qos}")),
        ];
        call.push(optional.into_iter().flatten());
        Ok(Call { input: request.script(), ..call })
    }

    fn submitted(&self, output: &str) -> Result<(), SchedulerError> {
        let id = output.lines().rev().find_map(|line| line.split(';').next()?.trim().parse().ok());
        id.map_or(Ok(()), |id| self.amnesia.submitted(id))
    }

    /// Slurm reuses the ids of jobs that it has lost, so the name must match too.
    fn removal(&self, job: &Listed) -> Call {
        Call::new("scancel", ["--quiet".into(), format!("--name={}", job.attempt), job.id.clone()])
    }

    async fn survey(&self, commands: &Commands) -> Result<Survey, SchedulerError> {
        let query = |call| commands.query(Call { variables: vec![("SLURM_TIME_FORMAT", "%s")], ..call });
        // Job names may hold line breaks, so a true line is known by a mark that no user can foresee.
        let mark = format!("{}|", Uuid::new_v4().simple());
        let format = format!("--format={mark}{JOB_FIELDS}");
        let (jobs, nodes, reservations) = tokio::try_join!(
            query(Call::new("squeue", ["--noheader", "--all", "--array", "--states=all", "--sort=-p,i", &format])),
            query(Call::new("sinfo", ["--noheader", "--all", "--Node", "--Format", NODE_FIELDS])),
            query(Call::new("scontrol", ["--oneliner", "show", "reservation"])),
        )?;
        let jobs = jobs.lines().filter_map(|line| line.strip_prefix(&mark)).map(|line| {
            job(line).ok_or_else(|| SchedulerError::Unclear(format!("cannot read this line from squeue: {line:?}")))
        });
        let jobs: Vec<Job> = jobs.collect::<Result<_, _>>()?;
        self.amnesia.listed(jobs.iter().filter_map(|job| job.id.parse().ok()))?;
        let mut queues = queues(&nodes, &reservations);
        for queue in &mut queues {
            queue.reservations.extend(rest_of_reserved_node(queue, &jobs));
        }
        Ok(Survey { queues, jobs })
    }
}

/// Slurm reserves whole nodes, so no job is backfilled past the first in line on the CPUs that it will leave idle.
fn rest_of_reserved_node(queue: &Queue, jobs: &[Job]) -> Option<Reservation> {
    let (cpus, start) = jobs.iter().filter(|job| job.queues.contains(&queue.name)).find_map(|job| match job.state {
        State::Queued { expected_start } => Some((job.cpus, expected_start?)),
        _ => None,
    })?;
    let node_cpus = queue.nodes.iter().map(|node| node.size.cpus).min()?;
    let rest = cpus.checked_next_multiple_of(node_cpus)? - cpus;
    (rest > 0).then_some(Reservation { cpus: rest, start, end: start.saturating_add(1) })
}

pub(super) fn job(line: &str) -> Option<Job> {
    let [id, owner, partitions, cpus, limit, start, state, reason, name] = line.splitn(9, '|').collect::<Vec<_>>()[..]
    else {
        return None;
    };
    let is_any = |prefixes: &[&str]| prefixes.iter().any(|prefix| reason.replace('_', " ").starts_with(prefix));
    let state = match state.split(' ').next()? {
        "PENDING" if is_any(HOPELESS) => State::Stuck(format!("Slurm keeps it pending: {reason}")),
        "PENDING" if is_any(SIDELINED) => State::Aside,
        "PENDING" => State::Queued { expected_start: start.parse().ok() },
        "RUNNING" | "CONFIGURING" | "COMPLETING" | "STOPPED" | "SIGNALING" | "STAGE_OUT" | "RESIZING" => {
            State::Running { since: start.parse().ok() }
        }
        "SUSPENDED" | "REQUEUED" | "REQUEUE_FED" => State::Aside,
        "REQUEUE_HOLD" | "RESV_DEL_HOLD" | "SPECIAL_EXIT" => State::Stuck(format!("Slurm holds it as {state}")),
        "TIMEOUT" => State::Finished(Ending::Walltime),
        "OUT_OF_MEMORY" => State::Finished(Ending::OutOfMemory),
        "COMPLETED" | "FAILED" | "CANCELLED" | "NODE_FAIL" | "BOOT_FAIL" | "PREEMPTED" | "DEADLINE" | "REVOKED" => {
            State::Finished(Ending::Lost { message: format!("Slurm ended it as {state}") })
        }
        _ => State::unknown(id, state),
    };
    Some(Job {
        id: id.into(),
        owner: owner.into(),
        tag: name.parse().ok(),
        queues: partitions.split(',').map(String::from).collect(),
        cpus: cpus.parse().unwrap_or(1),
        walltime_s: units::seconds(limit),
        state,
    })
}

/// `nodes` has a line for each node of each partition.
pub(super) fn queues(nodes: &str, reservations: &str) -> Vec<Queue> {
    let mut survey = Survey::default();
    for line in nodes.lines() {
        let [partition, available, limit, _name, ref rest @ ..] =
            line.split('|').map(str::trim).collect::<Vec<_>>()[..]
        else {
            continue;
        };
        let Some(node) = node(rest) else { continue };
        let name = partition.trim_end_matches('*');
        let queue = survey.queue(name, || Queue {
            is_default: partition.ends_with('*'),
            max_walltime_s: time_limit(limit),
            reservations: reservations.lines().filter_map(|line| reservation(line, name)).collect(),
            ..Queue::default()
        });
        queue.nodes.push(Node { up: node.up && available == "up", ..node });
    }
    survey.queues
}

fn node(fields: &[&str]) -> Option<Node> {
    let [state, cpus, memory, used_memory, disk, gres, used_gres, features, ..] = *fields else { return None };
    let [busy, _idle, _other, total] = cpus.split('/').flat_map(str::parse).collect::<Vec<u32>>()[..] else {
        return None;
    };
    let megabytes = |text: &str| text.parse().unwrap_or(0);
    let is_usable = ["idle", "mixed", "allocated", "completing", "planned", "reserved"]
        .iter()
        .any(|usable| state.starts_with(usable));
    Some(Node {
        // Slurm's default for a node whose memory is not configured is 1 MB.
        size: Room {
            cpus: total,
            memory_mb: Some(megabytes(memory)).filter(|&memory| memory > 1).unwrap_or(0),
            disk_mb: megabytes(disk),
            gpus: gpus(gres),
        },
        used: Room { cpus: busy, memory_mb: megabytes(used_memory), disk_mb: 0, gpus: gpus(used_gres) },
        up: is_usable && !state.ends_with('*'),
        features: features.split(',').filter(|feature| !matches!(*feature, "" | "(null)")).map(String::from).collect(),
        arch: None,
    })
}

/// Adds up a list such as `gpu:a100:2(IDX:0,3),gpu:(null):1,mps:100`.
fn gpus(gres: &str) -> u32 {
    let outside_brackets: String = gres.split(['(', ')']).step_by(2).collect();
    let counts = outside_brackets.split(',').filter(|entry| entry.starts_with("gpu:"));
    counts.filter_map(|entry| entry.rsplit(':').next()?.parse::<u32>().ok()).fold(0, u32::saturating_add)
}

fn reservation(line: &str, partition: &str) -> Option<Reservation> {
    let value = |key: &str| line.split([' ', ',']).find_map(|word| word.strip_prefix(key));
    value("PartitionName=").filter(|name| *name == partition || *name == "(null)")?;
    let (start, end) = (value("StartTime=")?.parse().ok()?, value("EndTime=")?.parse().ok()?);
    Some(Reservation { cpus: value("TRES=cpu=")?.parse().ok()?, start, end })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_job_state_has_its_meaning() {
        let state =
            |state: &str, reason: &str| job(&format!("7|u|a,b|2|1-02:00:00|N/A|{state}|{reason}|x|y")).unwrap().state;
        assert_eq!(state("PENDING", "Resources"), State::Queued { expected_start: None });
        assert_eq!(state("PENDING", "Dependency"), State::Aside);
        assert_eq!(state("COMPLETING", "None"), State::Running { since: None });
        assert_eq!(state("TIMEOUT", "TimeLimit"), State::Finished(Ending::Walltime));
        assert_eq!(state("DOZING", "None"), State::Aside);
        assert!(matches!(state("PENDING", "PartitionNodeLimit"), State::Stuck(_)));
        assert!(matches!(state("CANCELLED by 0", "None"), State::Finished(Ending::Lost { .. })));
        assert_eq!(job("7|u|a|2|1-02:00:00|5|RUNNING|None|x").unwrap().walltime_s, Some(26 * 3600));
    }

    #[test]
    fn partitions_have_their_nodes_limits_and_reservations() {
        let nodes = "sinfo: a banner\n\
            main*|up|infinite|n1|mixed|3/13/0/16|64000|0|0|(null)|gpu:0|(null)|\n\
            main*|up|infinite|n2|idle*|0/0/16/16|64000|0|0|(null)|gpu:0|(null)|\n\
            gpu|up|30:00|g1|draining|1/0/7/8|1|0|0|gpu:a100:4(S:0,1)|gpu:a100:2(IDX:0,3)|ib,avx512|\n";
        let reservations =
            "ReservationName=r StartTime=10 EndTime=70 PartitionName=gpu Flags=MAINT,SPEC_NODES TRES=cpu=8\n";
        let [main, gpu] = &queues(nodes, reservations)[..] else { panic!() };
        assert!(main.is_default && main.max_walltime_s.is_none() && main.reservations.is_empty());
        assert_eq!(
            main.nodes.iter().map(|node| (node.used.cpus, node.up)).collect::<Vec<_>>(),
            [(3, true), (0, false)]
        );
        assert_eq!(
            (gpu.max_walltime_s, &gpu.reservations[..]),
            (Some(1800), &[Reservation { cpus: 8, start: 10, end: 70 }][..])
        );
        let node = &gpu.nodes[0];
        assert_eq!((node.size.gpus, node.used.gpus, node.size.memory_mb, node.up), (4, 2, 0, false));
        assert_eq!(node.features, ["ib", "avx512"]);
    }
}
