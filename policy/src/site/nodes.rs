//! Guesses which nodes a job takes and frees, between two snapshots of the batch system.

use gridmoot_api::spec::Resources;
use gridmoot_api::summary::{NodeClass, Nodes, Room};

use crate::{Job, fit};

/// Whether the nodes have room for the job now.
pub fn have_room(classes: &[NodeClass], job: &Job) -> bool {
    let room_in = |class: &NodeClass| -> u64 {
        let slots =
            |nodes: &Nodes| fit::slots(&class.hardware, &fit::free_room(&class.hardware, nodes), &job.resources);
        class.nodes.iter().map(|nodes| u64::from(nodes.count) * slots(nodes)).sum()
    };
    let suited = classes.iter().filter(|class| fit::suits(&class.hardware, job).is_ok());
    suited.map(room_in).sum::<u64>() >= job.resources.nodes.into()
}

/// Marks the first nodes with room as used by the job.
pub fn occupy(classes: &mut [NodeClass], job: &Job) {
    let slots = |class: &NodeClass, nodes: &Nodes| {
        fit::slots(&class.hardware, &fit::free_room(&class.hardware, nodes), &job.resources)
    };
    spread(classes, job, slots, 1);
}

/// Frees the first nodes that the job could be on.
pub fn vacate(classes: &mut [NodeClass], job: &Job) {
    let cpus_alone = Resources { memory_mb: 0, disk_mb: 0, gpus: 0, ..job.resources };
    spread(classes, job, |class, nodes| fit::slots(&class.hardware, &nodes.used, &cpus_alone), -1);
}

/// Deals the job's nodes out, at most `slots` to a machine, and adds `sign` times their size to what is used.
fn spread(classes: &mut [NodeClass], job: &Job, slots: impl Fn(&NodeClass, &Nodes) -> u64, sign: i64) {
    let mut left = u64::from(job.resources.nodes);
    for class in classes.iter_mut().filter(|class| fit::suits(&class.hardware, job).is_ok()) {
        let mut place = 0;
        while left > 0 && place < class.nodes.len() {
            let group = class.nodes[place];
            let each = slots(class, &group).min(left);
            if each > 0 && group.count > 0 {
                let count = (left / each).min(group.count.into()) as u32;
                left -= each * u64::from(count);
                class.nodes[place] =
                    Nodes { count, used: plus(group.used, &job.resources, sign * each as i64), ..group };
                if count < group.count {
                    class.nodes.insert(place + 1, Nodes { count: group.count - count, ..group });
                }
            }
            place += 1;
        }
    }
}

fn plus(used: Room, each: &Resources, times: i64) -> Room {
    let sum = |used: u64, each: u64| used.saturating_add_signed((each as i64).saturating_mul(times));
    Room {
        cpus: sum(used.cpus.into(), each.cpus.into()) as u32,
        memory_mb: sum(used.memory_mb, each.memory_mb),
        disk_mb: sum(used.disk_mb, each.disk_mb),
        gpus: sum(used.gpus.into(), each.gpus.into()) as u32,
    }
}
