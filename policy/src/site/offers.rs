//! Answers offers, and moves accepted attempts from the grid queue to the batch system.

use std::mem;

use gridmoot_api::id::AttemptId;
use gridmoot_api::sync::{Refusal, Terms};
use gridmoot_api::{Seconds, Time};

use super::{Attempt, ClusterChoice, Partition, SiteAction, SiteCore, Stage, nodes};
use crate::aggregation::Plan;
use crate::backfill::Request;
use crate::misfit::Misses;
use crate::timeline::Amount;
use crate::{Job, fit};

/// A cluster for a job, and the wait there if it can be told.
type Berth = (usize, Option<Seconds>);

impl SiteCore {
    pub(super) fn answer(&mut self, now: Time, id: AttemptId, job: Job, terms: &Terms) {
        if self.attempts.contains_key(&id) {
            return;
        }
        match self.consider(now, &job, terms) {
            Err((cause, message)) => self.actions.push(SiteAction::Refuse { attempt: id, cause, message }),
            Ok((place, expected_wait_s)) => {
                self.actions.push(SiteAction::Accept { attempt: id, expected_wait_s });
                *self.held_cpus.entry(job.vo.clone()).or_default() += u64::from(job.resources.total_cpus());
                self.attempts.insert(
                    id,
                    Attempt { job, stage: Stage::Held, partition: None, on_nodes: false, seen: 0, projection: None },
                );
                self.assign(now, id, place, terms.predicted_run_s);
            }
        }
    }

    /// Finds a cluster for each attempt of the grid queue that has none, after a restart or a change of clusters.
    pub(super) fn adopt_strays(&mut self, now: Time) {
        if !mem::take(&mut self.strays) {
            return;
        }
        let strays = self.attempts.iter().filter(|(_, it)| it.stage == Stage::Held && it.partition.is_none());
        let mut strays: Vec<_> = strays.map(|(id, attempt)| (*id, attempt.job.clone())).collect();
        strays.sort_unstable_by_key(|(id, _)| *id);
        for (id, job) in strays {
            match self.choose_cluster(now, &job, false) {
                Ok((place, _)) => self.assign(now, id, place, None),
                Err((cause, message)) => {
                    self.close(id);
                    self.actions.push(SiteAction::Refuse { attempt: id, cause, message });
                }
            }
        }
    }

    /// Submits the held attempts that the backfilling policy would start now, then the oldest while there is room.
    pub(super) fn release_held(&mut self, now: Time) {
        let (max_queued, max_blocked) = (self.settings.max_queued.get(), self.max_blocked());
        for place in 0..self.partitions.as_ref().map_or(0, Vec::len) {
            let Some(partition) = self.partitions.as_mut().map(|all| &mut all[place]) else { return };
            if partition.held.waiting_count() == 0 || partition.submitted >= max_queued {
                continue;
            }
            let plan = partition.plan(now);
            let (capacity, mut spans) = (Amount::cpus(plan.cpus), plan.promises.clone());
            spans.extend(Plan::running(now, &partition.cluster));
            partition.held.set_capacity(capacity);
            partition.held.set_reservations(spans);
            let mut chosen = Vec::new();
            partition.held.pass_with(now, |id, _| {
                let has_nodes =
                    self.attempts.get(id).is_some_and(|it| nodes::have_room(&partition.cluster.classes, &it.job));
                let admitted = has_nodes && partition.submitted + chosen.len() < max_queued;
                chosen.extend(admitted.then_some(*id));
                admitted
            });
            let room = max_blocked.saturating_sub(partition.submitted + chosen.len());
            chosen.extend(partition.held.waiting().take(room).map(|(id, _)| *id));
            for id in &chosen {
                partition.held.hand_over(id);
            }
            chosen.into_iter().for_each(|id| self.submit(now, id));
        }
    }

    /// Jobs that cannot start yet may fill only this much of the cap, so that others can backfill past them.
    fn max_blocked(&self) -> usize {
        let cap = self.settings.max_queued.get();
        (cap - cap.div_ceil(4)).max(1)
    }

    fn consider(&mut self, now: Time, job: &Job, terms: &Terms) -> Result<Berth, (Refusal, String)> {
        let Some((_, quota)) = self.vos.iter().find(|(vo, _)| *vo == job.vo) else {
            return Err((Refusal::Unfit, format!("the site does not accept VO {}", job.vo)));
        };
        if self.draining {
            return Err((Refusal::Busy, "the site is draining".into()));
        }
        let held = || self.held_cpus.get(&job.vo).copied().unwrap_or(0);
        if let Some(limit) = quota.filter(|limit| held() + u64::from(job.resources.total_cpus()) > *limit) {
            return Err((Refusal::Busy, format!("VO {} may hold only {limit} CPUs at the site", job.vo)));
        }
        self.choose_cluster(now, job, terms.start_now)
    }

    fn choose_cluster(&mut self, now: Time, job: &Job, start_now: bool) -> Result<Berth, (Refusal, String)> {
        let partitions = self.partitions.as_deref_mut().unwrap_or_default();
        let (mut able, mut best): (bool, Option<([f64; 3], Berth)>) = (false, None);
        for (place, partition) in partitions.iter_mut().enumerate() {
            if fit::could_run(&partition.shape, job).is_err() {
                continue;
            }
            able = true;
            if start_now && !partition.is_open(now, job) {
                continue;
            }
            let wait = partition.expected_wait(now, job);
            let cost = cost(self.settings.cluster_choice, now, partition, job, wait);
            if best.is_none_or(|(least, _)| cost < least) {
                best = Some((cost, (place, wait)));
            }
        }
        match best {
            Some((_, berth)) => Ok(berth),
            None if able => Err((Refusal::Busy, "the opening is gone".into())),
            None => {
                let mut misses = Misses::new(job);
                partitions.iter().for_each(|partition| misses.note_cluster(&partition.shape));
                Err((Refusal::Unfit, misses.misfit().to_string()))
            }
        }
    }

    fn assign(&mut self, now: Time, id: AttemptId, place: usize, predicted: Option<Seconds>) {
        let max_blocked = self.max_blocked();
        let (Some(attempt), Some(partitions)) = (self.attempts.get_mut(&id), &mut self.partitions) else { return };
        attempt.partition = Some(place);
        let partition = &mut partitions[place];
        if partition.held.waiting_count() == 0 && partition.submitted < max_blocked {
            return self.submit(now, id);
        }
        let request = partition.request(now, &attempt.job);
        let predicted = predicted.unwrap_or(request.walltime).min(request.walltime).max(1);
        partition.held.submit(id, Request { predicted, ..request });
    }

    fn submit(&mut self, now: Time, id: AttemptId) {
        let Some(attempt) = self.attempts.get_mut(&id) else { return };
        let Some(partition) = attempt.partition.and_then(|place| self.partitions.as_mut()?.get_mut(place)) else {
            return;
        };
        let cluster = partition.cluster.name.clone();
        attempt.on_nodes = partition.is_open(now, &attempt.job);
        attempt.stage = Stage::Submitted { cluster: cluster.clone() };
        partition.submitted += 1;
        partition.enqueue(id, &attempt.job, attempt.on_nodes);
        self.actions.push(SiteAction::Submit { attempt: id, cluster });
    }
}

/// The cluster with the least cost gets the job.
fn cost(choice: ClusterChoice, now: Time, partition: &mut Partition, job: &Job, wait: Option<Seconds>) -> [f64; 3] {
    let wait = wait.map_or(f64::INFINITY, |wait| wait as f64);
    let free = partition.plan(now).committed.free_now().cpus as f64;
    match choice {
        ClusterChoice::EarliestStart => [wait, -fit::speed(&partition.shape, job), free],
        ClusterChoice::BestRankSlow => [partition.record.slowdown.into(), wait, free],
    }
}
