//! Plays a program's recorded steps on a mapping, so that overlapping messages and chains of waiting count as they do.

use gridmoot_api::cluster::profile::{Profile, Step, senders};

use super::{Host, Network};
use crate::cluster::NodeIndex;

pub struct Replay {
    /// Their computing is at speed 1.
    steps: Vec<Step>,
    senders: Vec<Option<usize>>,
    /// The whole run's time over that of these steps.
    scale: f64,
}

/// When a process, and each direction of its way to the network, is next free.
#[derive(Clone, Copy, Default)]
struct Clocks {
    process: f64,
    sending: f64,
    receiving: f64,
}

impl Replay {
    /// `work` is each process's computing at speed 1. `None` for a profile without steps.
    pub fn new(profile: &Profile, work: &[f64]) -> Option<Self> {
        let sampled = profile.steps.iter().filter(|step| step.sent.is_some()).count();
        if sampled == 0 {
            return None;
        }
        let scale = (profile.messages.iter().map(|flow| flow.count as f64).sum::<f64>() / sampled as f64).max(1.0);
        // A sample may miss long computations, or hold too many, so each process's steps are given its true share.
        let mut sums = vec![0.0; work.len()];
        profile.steps.iter().for_each(|step| sums[step.rank] += step.compute_s);
        let share = |step: &Step| if step.compute_s > 0.0 { step.compute_s / sums[step.rank] } else { 0.0 };
        let steps = profile.steps.iter().map(|step| Step { compute_s: share(step) * work[step.rank] / scale, ..*step });
        Some(Self { steps: steps.collect(), senders: senders(&profile.steps), scale })
    }

    /// Takes in what calibration does not see, such as MPI's own costs, by making the profiled run come out right.
    pub fn anchor(&mut self, network: &Network, hosts: &[Host], profiled_on: &[NodeIndex], elapsed_s: f64) {
        let idle: Vec<Host> = hosts.iter().map(|host| Host::idle(host.speed, 0)).collect();
        let replayed = self.time(network, &idle, profiled_on);
        if replayed > 0.0 {
            self.scale *= elapsed_s / replayed;
        }
    }

    pub fn len(&self) -> usize {
        self.steps.len()
    }

    pub fn time(&self, network: &Network, hosts: &[Host], mapping: &[NodeIndex]) -> f64 {
        let paces: Vec<f64> = mapping.iter().map(|&node| 1.0 / hosts[node].rate()).collect();
        let mut clocks = vec![Clocks::default(); mapping.len()];
        // By step, when its message's last byte arrives, and how long its bytes take to pass.
        let mut messages = vec![(0.0, 0.0); self.steps.len()];
        for (index, (step, sender)) in self.steps.iter().zip(&self.senders).enumerate() {
            let own = &mut clocks[step.rank];
            own.process += step.compute_s * paces[step.rank];
            if let Some(bytes) = step.sent {
                let (from, to) = (mapping[step.rank], mapping[step.peer]);
                let link = network.link(from, to);
                let passing = link.time(0.0, bytes as f64, Host::traffic_between(hosts, from, to));
                own.sending = own.sending.max(own.process) + passing;
                messages[index] = (own.sending + f64::from(link.latency_s), passing);
            } else if let &Some(sender) = sender {
                let (arrival, passing) = messages[sender];
                own.receiving = f64::max(own.receiving + passing, arrival);
                own.process = own.process.max(own.receiving);
            }
        }
        self.scale * clocks.iter().map(|clocks| clocks.process).fold(0.0, f64::max)
    }
}
