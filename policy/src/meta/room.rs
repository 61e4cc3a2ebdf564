//! Quick tests that rule out most pairs of a job and a site before the strategy is asked.

use std::cmp::Reverse;

use gridmoot_api::Time;

use super::MetaCore;
use super::lineup::Item;
use super::site::Site;
use crate::selection::Ask;
use crate::timeline::FOREVER;

/// The most that any of some sites could take.
#[derive(Default)]
pub struct Room {
    /// CPUs that are open, and until when, widest first.
    steps: Vec<(i64, Time)>,
    /// The CPUs of the largest cluster that has a queue place left.
    queue: u64,
    hungry: bool,
}

impl Room {
    pub fn is_empty(&self) -> bool {
        self.steps.is_empty() && self.queue == 0 && !self.hungry
    }

    #[inline]
    pub fn might_start(&self, now: Time, item: &Item) -> bool {
        let mut wide_enough = self.steps.iter().take_while(|(cpus, _)| *cpus >= item.cpus.into());
        wide_enough.any(|(_, until)| *until >= now + Time::from(item.walltime_s))
    }

    #[inline]
    pub fn might_queue(&self, now: Time, item: &Item) -> bool {
        self.hungry || (item.due <= now && u64::from(item.cpus) <= self.queue)
    }
}

impl MetaCore {
    pub(super) fn room_at(&self, now: Time, sites: &[usize]) -> Room {
        let mut room = Room::default();
        for site in sites.iter().map(|&site| &self.sites[site]) {
            room.hungry |= site.is_hungry(now);
            for cluster in site.taking(now).iter().flat_map(|view| &view.clusters) {
                if self.strategy.rebinds() {
                    room.steps.extend(cluster.openings());
                } else {
                    room.steps.push((cluster.free_cpus(), FOREVER));
                }
                if self.strategy.has_places(cluster, site.places.len()) {
                    room.queue = room.queue.max(cluster.cpus);
                }
            }
        }
        room.steps.retain(|(cpus, _)| *cpus > 0);
        room.steps.sort_unstable_by_key(|step| Reverse(*step));
        room.steps.dedup_by(|narrower, wider| narrower.1 <= wider.1);
        room
    }

    #[inline]
    pub(super) fn might_take(&self, site: &Site, ask: &Ask) -> bool {
        self.has_room(site, ask.now, ask.job.resources.total_cpus(), ask.due)
    }

    /// For a job of these CPUs that may, or may not, take a queue place.
    #[inline]
    pub(super) fn has_room(&self, site: &Site, now: Time, cpus: u32, due: bool) -> bool {
        let mut clusters = site.view.iter().flat_map(|view| &view.clusters);
        clusters.any(|it| it.free_cpus() >= cpus.into() || (due && self.strategy.has_places(it, site.places.len())))
            || site.is_hungry(now)
    }
}
