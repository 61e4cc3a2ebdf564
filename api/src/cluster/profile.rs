//! What one run of a parallel program showed: each process's times, and the messages between them.

use std::collections::{HashMap, VecDeque};

use serde::{Deserialize, Serialize};

use crate::name::NodeName;

/// Processes in one profile.
pub const MAX_PROCESSES: usize = 16_384;
/// Steps in one profile.
pub const MAX_STEPS: usize = 100_000;

/// An application profile.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Profile {
    /// By rank.
    pub processes: Vec<ProcessTimes>,
    pub messages: Vec<Flow>,
    /// The whole run or stretches of it, if it was recorded. Each message is sent before it is received.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<Step>,
}

/// How one process spent the run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ProcessTimes {
    /// Where it ran.
    pub node: Option<NodeName>,
    pub compute_s: f64,
    /// Time spent waiting in communication.
    pub blocked_s: Option<f64>,
}

/// The messages from one rank to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Flow {
    pub from: usize,
    pub to: usize,
    pub count: u64,
    /// Over all of them.
    pub bytes: u64,
}

/// A process computes, and then sends a message or waits for one.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Step {
    pub rank: usize,
    pub compute_s: f64,
    pub peer: usize,
    /// The bytes that it sends. Without them, it receives the peer's next message.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sent: Option<u64>,
}

impl Step {
    /// The sender and the receiver.
    pub(super) fn way(&self) -> (usize, usize) {
        if self.sent.is_some() { (self.rank, self.peer) } else { (self.peer, self.rank) }
    }
}

/// For each step that receives, the earlier step that sent its message.
pub fn senders(steps: &[Step]) -> Vec<Option<usize>> {
    let mut under_way: HashMap<_, VecDeque<usize>> = HashMap::new();
    let sender = |(index, step): (usize, &Step)| {
        let queue = under_way.entry(step.way()).or_default();
        queue.extend(step.sent.map(|_| index));
        queue.pop_front_if(|_| step.sent.is_none())
    };
    steps.iter().enumerate().map(sender).collect()
}

/// Why a profile was refused.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidProfile {
    #[error("a profile has 1 to {MAX_PROCESSES} processes, not {0}")]
    Size(usize),
    #[error("messages name rank {rank}, but there are only {processes} processes")]
    NoSuchRank { rank: usize, processes: usize },
    #[error("the times of rank {0} must be from 0 to a year")]
    Time(usize),
    #[error("rank {0} has a blocked time, which means nothing unless every process names the node that it ran on")]
    BlockedNowhere(usize),
    #[error("a profile has at most {MAX_STEPS} steps, not {0}")]
    Steps(usize),
    #[error("step {0}, counting from 0, receives a message that has not been sent")]
    Unsent(usize),
}

impl Profile {
    pub fn validate(&self) -> Result<(), InvalidProfile> {
        let processes = self.processes.len();
        if !(1..=MAX_PROCESSES).contains(&processes) {
            return Err(InvalidProfile::Size(processes));
        }
        if self.steps.len() > MAX_STEPS {
            return Err(InvalidProfile::Steps(self.steps.len()));
        }
        let ways = self.messages.iter().map(|flow| (flow.from, flow.to)).chain(self.steps.iter().map(Step::way));
        if let Some(rank) = ways.map(|(from, to)| from.max(to)).find(|&rank| rank >= processes) {
            return Err(InvalidProfile::NoSuchRank { rank, processes });
        }
        let is_time = |seconds: f64| (0.0..=f64::from(crate::limits::WALLTIME_S)).contains(&seconds);
        let is_placed = self.processes.iter().all(|process| process.node.is_some());
        for (rank, process) in self.processes.iter().enumerate() {
            if !is_time(process.compute_s) || !process.blocked_s.is_none_or(is_time) {
                return Err(InvalidProfile::Time(rank));
            }
            if process.blocked_s.is_some() && !is_placed {
                return Err(InvalidProfile::BlockedNowhere(rank));
            }
        }
        for (index, (step, sender)) in self.steps.iter().zip(senders(&self.steps)).enumerate() {
            if !is_time(step.compute_s) {
                return Err(InvalidProfile::Time(step.rank));
            }
            if step.sent.is_none() && sender.is_none() {
                return Err(InvalidProfile::Unsent(index));
            }
        }
        Ok(())
    }
}

/// The messages in the output of Open MPI's monitoring, from any number of ranks. Other lines are passed over.
pub fn monitored_messages(text: &str) -> Vec<Flow> {
    // `E` lines count the program's own messages, and `I` lines those that carry out its collective calls.
    let flow = |line: &str| match line.split_whitespace().take(7).collect::<Vec<_>>()[..] {
        ["E" | "I", from, to, bytes, "bytes", count, "msgs"] => Some(Flow {
            from: from.parse().ok()?,
            to: to.parse().ok()?,
            count: count.parse().ok()?,
            bytes: bytes.parse().ok()?,
        }),
        _ => None,
    };
    text.lines().filter_map(flow).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn monitoring_output_is_read_from_among_a_programs_own() {
        let text = "E = mc2\n# POINT TO POINT\nE\t0\t1\t800 bytes\t100 msgs sent\t0,100,0\r\nI\t1\t0\t0 bytes\t2 msgs sent\n\
                    # COLLECTIVES\nC\t0\t1\t0 bytes\t2 msgs sent\n";
        let flows = [Flow { from: 0, to: 1, count: 100, bytes: 800 }, Flow { from: 1, to: 0, count: 2, bytes: 0 }];
        assert_eq!(monitored_messages(text), flows);
    }

    #[test]
    fn a_profile_cannot_name_a_rank_that_it_lacks() {
        let messages = vec![Flow { from: 0, to: 1, count: 1, bytes: 0 }];
        let profile = Profile { processes: vec![ProcessTimes::default()], messages, steps: Vec::new() };
        assert_eq!(profile.validate(), Err(InvalidProfile::NoSuchRank { rank: 1, processes: 1 }));
    }

    #[test]
    fn a_message_is_received_once() {
        let steps = [Some(8), None, None].map(|sent| Step { rank: 0, compute_s: 0.0, peer: 0, sent }).to_vec();
        let profile = Profile { processes: vec![ProcessTimes::default()], messages: Vec::new(), steps };
        assert_eq!(profile.validate(), Err(InvalidProfile::Unsent(2)));
    }
}
