//! One direction of the link between a site and the meta-broker, and the outages that stop it.

use std::collections::VecDeque;

use gridmoot_api::{Seconds, Time};
use rand::RngExt;
use rand_distr::Exp1;
use rand_pcg::Pcg64Mcg;

use crate::scenario::{self, Failures};

const DAY: f64 = 86_400.0;

#[derive(Clone, Copy, Debug)]
pub struct Outage {
    pub start: Time,
    pub end: Time,
    /// The site stops, and does not merely go unheard.
    pub crash: bool,
}

/// The set outages and those drawn up to `horizon`, in order and without overlaps.
pub fn outages(set: &[scenario::Outage], failures: &Failures, horizon: Time, lot: &mut Pcg64Mcg) -> Vec<Outage> {
    let at = |it: &scenario::Outage| Outage {
        start: it.start_s.into(),
        end: Time::from(it.start_s) + Seconds::from(it.length_s),
        crash: !it.link_only,
    };
    let mut all: Vec<Outage> = set.iter().map(at).filter(|outage| outage.start < outage.end).collect();
    let repair = failures.repair_s.map_or(3600.0, |seconds| seconds.get().into());
    for (per_day, crash) in [(failures.crashes_per_day, true), (failures.cuts_per_day, false)] {
        let mut end = 0;
        loop {
            let start = end as f64 + lot.sample::<f64, _>(Exp1) * DAY / per_day;
            if start > horizon as f64 {
                break;
            }
            end = (start + lot.sample::<f64, _>(Exp1) * repair) as Time + 1;
            all.push(Outage { start: start as Time, end, crash });
        }
    }
    all.sort_by_key(|outage| outage.start);
    all.dedup_by(|next, kept| {
        let overlaps = next.start <= kept.end;
        if overlaps {
            (kept.end, kept.crash) = (kept.end.max(next.end), kept.crash || next.crash);
        }
        overlaps
    });
    all
}

/// The outage that is on at `time`, or else the next.
pub fn outage_from(outages: &[Outage], time: Time) -> Option<&Outage> {
    outages.get(outages.partition_point(|outage| outage.end <= time))
}

/// Messages arrive in order, after a delay, and wait out an outage.
pub struct Link<'a, M> {
    delay: Seconds,
    outages: &'a [Outage],
    messages: VecDeque<(Time, M)>,
}

impl<'a, M> Link<'a, M> {
    pub fn new(delay: Seconds, outages: &'a [Outage]) -> Self {
        Self { delay, outages, messages: VecDeque::new() }
    }

    pub fn send(&mut self, now: Time, message: M) {
        let due = now + self.delay;
        let outage = outage_from(self.outages, due).filter(|outage| outage.start <= due);
        self.messages.push_back((outage.map_or(due, |outage| outage.end), message));
    }

    pub fn receive(&mut self, now: Time) -> Option<M> {
        self.messages.pop_front_if(|(arrives, _)| *arrives <= now).map(|(_, message)| message)
    }

    pub fn next_arrival(&self) -> Option<Time> {
        self.messages.front().map(|(arrives, _)| *arrives)
    }

    /// Takes back a message that an outage has kept from leaving. Returns whether there was one.
    pub fn unsend(&mut self, now: Time, is_it: impl Fn(&M) -> bool) -> bool {
        let held = self.messages.iter().position(|(arrives, message)| *arrives > now + self.delay && is_it(message));
        held.and_then(|place| self.messages.remove(place)).is_some()
    }
}
