//! A simulated site: the production `SiteCore` between its link and its modelled batch systems.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;
use std::time::Instant;

use gridmoot_api::ending::{Ending, Usage};
use gridmoot_api::id::AttemptId;
use gridmoot_api::sync::{Refusal, Report, Terms};
use gridmoot_api::{Seconds, Time};
use gridmoot_policy::Job;
use gridmoot_policy::meta::MetaEvent;
use gridmoot_policy::prediction::Label;
use gridmoot_policy::site::{SiteAction, SiteCore, SiteEvent};
use rand::{RngExt, SeedableRng};
use rand_distr::Exp1;
use rand_pcg::Pcg64Mcg;

use super::batch::{Batch, Tag};
use super::clock::Ledger;
use super::link::{self, Link};
use super::world::{JobModel, SiteModel, World};
use crate::workflow::Stager;

/// One summary in this many is timed and measured.
const SAMPLE_EVERY: u64 = 64;
/// How long a site that has no outage ahead promises to stay in touch.
const FOR_GOOD: Seconds = 1 << 50;

pub enum Order {
    Offer(AttemptId, Terms),
    Withdraw(AttemptId),
    Cancel(AttemptId),
}

pub struct SimSite<'a> {
    pub orders: Link<'a, Order>,
    pub news: Link<'a, MetaEvent>,
    world: &'a World,
    place: usize,
    model: &'a SiteModel,
    core: SiteCore,
    batches: Vec<Batch<'a>>,
    stager: Stager<'a>,
    /// By end: the job's cluster, its start, and how it ends then.
    running: BTreeMap<(Time, Tag), (usize, Time, Ending)>,
    /// Tasks that have succeeded, by when their outputs are up, with how long each held its CPUs.
    delivering: BTreeMap<(Time, Tag), (Seconds, Usage)>,
    /// The core's snapshot misses something that the core cannot know.
    stale: bool,
    /// Something has changed since the last summary.
    unpublished: bool,
    next_summary: Time,
    /// The next start or end of an outage.
    turn: Option<Time>,
    down: bool,
}

impl<'a> SimSite<'a> {
    pub fn new(world: &'a World, place: usize) -> Self {
        let (model, delay) = (&world.sites[place], world.scenario.message_delay_s.into());
        let mut core = SiteCore::new(world.scenario.site_policy.clone());
        core.handle(0, SiteEvent::Vos(vec![(world.vo.clone(), None)]));
        Self {
            orders: Link::new(delay, &model.outages),
            news: Link::new(delay, &model.outages),
            world,
            place,
            model,
            core,
            batches: model
                .machines
                .iter()
                .enumerate()
                .map(|(number, it)| Batch::new(number, it, model.scheduler))
                .collect(),
            stager: Stager::new(model.link_bytes_per_s, &model.outages),
            running: BTreeMap::new(),
            delivering: BTreeMap::new(),
            stale: true,
            unpublished: true,
            next_summary: 0,
            turn: Some(0),
            down: false,
        }
    }

    /// A local user submits to the least loaded cluster that can run the job.
    pub fn submit_local(&mut self, now: Time, job: &Job) {
        let able = self.batches.iter_mut().filter(|batch| batch.machine.could_run(job));
        if let Some(batch) = able.min_by(|one, other| one.load().total_cmp(&other.load())) {
            batch.submit(now, Tag { job: job.id, number: 0 }, job);
            (self.stale, self.unpublished) = (true, true);
        }
    }

    /// Does all that is due by `now`.
    pub fn step(&mut self, now: Time, ledger: &mut Ledger) {
        while let Some(entry) = self.running.first_entry().filter(|entry| entry.key().0 <= now) {
            let ((_, tag), (batch, start, ending)) = entry.remove_entry();
            self.end(now, tag, (batch, start), ending, ledger);
        }
        if self.turn.is_some_and(|turn| turn <= now) {
            self.pass_turn(now, ledger);
        }
        if self.down {
            return;
        }
        let mut offers = Vec::new();
        while let Some(order) = self.orders.receive(now) {
            match order {
                Order::Offer(attempt, terms) => offers.push((attempt, terms)),
                Order::Withdraw(attempt) | Order::Cancel(attempt) if offers.iter().any(|(id, ..)| *id == attempt) => {
                    offers.retain(|(id, ..)| *id != attempt);
                    self.report(now, attempt, Report::Withdrawn);
                }
                Order::Withdraw(attempt) => self.recall(now, attempt),
                Order::Cancel(attempt) => self.cancel(now, attempt, ledger),
            }
        }
        while let Some(entry) = self.delivering.first_entry().filter(|entry| entry.key().0 <= now) {
            let ((_, tag), (held_s, usage)) = entry.remove_entry();
            self.close(now, tag, held_s, Ending::SUCCESS, usage, ledger);
        }
        self.start_jobs(now);
        if !offers.is_empty() {
            self.refresh(now);
        }
        for (attempt, terms) in offers {
            let job = self.world.jobs[attempt.job.number() as usize].job.clone();
            self.core.handle(now, SiteEvent::Offer { attempt, job, terms });
        }
        while self.act(now, ledger) {
            self.start_jobs(now);
        }
        if self.unpublished && now >= self.next_summary {
            self.publish(now, ledger);
        }
    }

    /// When `step` next has something to do.
    pub fn next_wake(&self) -> Option<Time> {
        if self.down {
            return self.turn;
        }
        let end = self.running.first_key_value().map(|((end, _), _)| *end);
        let delivery = self.delivering.first_key_value().map(|((end, _), _)| *end);
        let summary = self.unpublished.then_some(self.next_summary);
        let passes = self.batches.iter().filter_map(|batch| batch.queue.next_wake());
        [end, delivery, summary, self.turn, self.orders.next_arrival(), self.core.next_wake()]
            .into_iter()
            .flatten()
            .chain(passes)
            .min()
    }

    /// Carries out the core's decisions, and returns whether there were any.
    fn act(&mut self, now: Time, ledger: &mut Ledger) -> bool {
        let actions = self.core.poll_actions(now);
        let acted = !actions.is_empty();
        for action in actions {
            self.unpublished = true;
            match action {
                SiteAction::Accept { attempt, expected_wait_s } => {
                    self.report(now, attempt, Report::Accepted { expected_wait_s })
                }
                SiteAction::Refuse { attempt, cause, message } => {
                    let traffic = &mut ledger.traffic;
                    *if cause == Refusal::Unfit { &mut traffic.false_matches } else { &mut traffic.missed_openings } +=
                        1;
                    self.report(now, attempt, Report::Refused { cause, message });
                }
                SiteAction::Submit { attempt, cluster } => {
                    if let Some(batch) = self.batches.iter_mut().find(|batch| batch.name == cluster) {
                        let JobModel { job, files, .. } = &self.world.jobs[attempt.job.number() as usize];
                        batch.submit(now, attempt, job);
                        files.iter().for_each(|files| self.stager.fetch(now, attempt, files));
                        self.stale |= !batch.is_plain();
                    }
                }
                SiteAction::Expect { attempt, run_s } => {
                    self.report(now, attempt, Report::Progress { expected_run_s: run_s })
                }
                SiteAction::Drop { attempt } => self.report(now, attempt, Report::Withdrawn),
            }
        }
        acted
    }

    fn start_jobs(&mut self, now: Time) {
        for place in 0..self.batches.len() {
            let batch = &mut self.batches[place];
            if !mem::take(&mut batch.stirred) && batch.queue.next_wake().is_none_or(|wake| wake > now) {
                continue;
            }
            for tag in batch.queue.pass(now) {
                let model = &self.world.jobs[tag.job.number() as usize];
                let (run, walltime) = (self.batches[place].run_time(model.run), model.job.resources.walltime_s.into());
                let needed = run.min(walltime) + self.stager.wait_s(tag, now);
                let (held_s, ending) = match self.lost_after(tag, needed.min(walltime)) {
                    Some(after) => (after, lost_to("a node failed")),
                    None if needed > walltime => (walltime, Ending::Walltime),
                    None => (needed, Ending::SUCCESS),
                };
                self.running.insert((now + held_s, tag), (place, now, ending));
                self.note_change(tag, place);
                if tag.number > 0 {
                    self.core.handle(now, SiteEvent::Started { attempt: tag, at: now });
                    self.report(now, tag, Report::Started);
                }
            }
        }
    }

    /// Whether an attempt fails depends on the seed, the attempt and the site, not on the order of events.
    fn lost_after(&self, tag: Tag, run: Seconds) -> Option<Seconds> {
        let failures = &self.model.failures;
        let may_fail = tag.number > 0 && failures.jobs + failures.losses_per_hour > 0.0;
        let mut lot =
            may_fail.then(|| Pcg64Mcg::seed_from_u64(Label::of((self.world.scenario.seed, tag, self.place)).0))?;
        let by_share = lot.random_bool(failures.jobs).then(|| lot.random_range(1..=run));
        let by_rate = (lot.sample::<f64, _>(Exp1) * 3600.0 / failures.losses_per_hour).ceil() as Seconds;
        by_share.into_iter().chain((by_rate <= run).then_some(by_rate.max(1))).min()
    }

    fn end(&mut self, now: Time, tag: Tag, (batch, start): (usize, Time), ending: Ending, ledger: &mut Ledger) {
        let JobModel { job, files, .. } = &self.world.jobs[tag.job.number() as usize];
        self.batches[batch].queue.remove(&tag);
        self.batches[batch].stirred = true;
        self.note_change(tag, batch);
        let held_s = now - start;
        if ending == Ending::SUCCESS {
            ledger.ran(tag, self.place, start, held_s);
        }
        if tag.number == 0 {
            if ending != Ending::SUCCESS {
                self.batches[batch].submit(now, tag, job);
            }
            return;
        }
        self.core.handle(now, SiteEvent::Ended { attempt: tag, at: now, ending: ending.clone() });
        let wall_s = (held_s - self.stager.wait_s(tag, start)).max(0) as f64;
        let mut usage = Usage { wall_s, ..self.stager.close(now, tag) };
        match files.as_ref().filter(|_| ending == Ending::SUCCESS) {
            Some(files) => {
                let end = self.stager.deliver(now, files, &mut usage);
                self.delivering.insert((end, tag), (held_s, usage));
            }
            None => self.close(now, tag, held_s, ending, usage, ledger),
        }
    }

    /// Reports an attempt's end, and counts its CPU time as useful or lost.
    fn close(&mut self, now: Time, tag: Tag, held_s: Seconds, ending: Ending, usage: Usage, ledger: &mut Ledger) {
        let JobModel { job, files, .. } = &self.world.jobs[tag.job.number() as usize];
        let cpu_s = held_s as u64 * u64::from(job.resources.total_cpus());
        if let Some(run) = files.as_ref().map(|files| &mut ledger.workflows[files.submission]) {
            *if ending == Ending::SUCCESS { &mut run.useful_cpu_s } else { &mut run.lost_cpu_s } += cpu_s;
        }
        if ending != Ending::SUCCESS {
            ledger.traffic.lost_attempts += 1;
            ledger.traffic.lost_cpu_s += cpu_s;
        }
        self.report(now, tag, Report::Ended { ending, usage });
    }

    fn recall(&mut self, now: Time, attempt: AttemptId) {
        self.core.handle(now, SiteEvent::Recall { attempt });
        if let Some(place) = self.batches.iter().position(|batch| batch.queue.is_waiting(&attempt)) {
            self.batches[place].queue.remove(&attempt);
            self.batches[place].stirred = true;
            self.note_change(attempt, place);
            self.stager.close(now, attempt);
            self.core.handle(now, SiteEvent::Gone { attempt });
            self.report(now, attempt, Report::Withdrawn);
        }
    }

    fn cancel(&mut self, now: Time, attempt: AttemptId, ledger: &mut Ledger) {
        self.recall(now, attempt);
        let found = self.running.keys().find(|(_, tag)| *tag == attempt).copied();
        if let Some((batch, start, _)) = found.and_then(|key| self.running.remove(&key)) {
            self.end(now, attempt, (batch, start), Ending::Cancelled, ledger);
        }
        let found = self.delivering.extract_if(.., |(_, tag), _| *tag == attempt).next();
        if let Some((_, (held_s, usage))) = found {
            self.close(now, attempt, held_s, Ending::Cancelled, usage, ledger);
        }
    }

    /// An outage starts or ends.
    fn pass_turn(&mut self, now: Time, ledger: &mut Ledger) {
        let outage = link::outage_from(&self.model.outages, now);
        let current = outage.filter(|outage| outage.start <= now);
        self.turn = current.map(|outage| outage.end).or(outage.map(|outage| outage.start));
        self.down = current.is_some_and(|outage| outage.crash);
        if self.down {
            for ((_, tag), (batch, start, _)) in mem::take(&mut self.running) {
                self.end(now, tag, (batch, start), lost_to("the site went down"), ledger);
            }
        } else if current.is_none() {
            // One long call stands for the many that a live site makes until its next outage.
            let held_s = outage.map_or(FOR_GOOD, |outage| outage.start - now);
            self.news.send(now, MetaEvent::SiteHeard { site: self.model.name.clone(), held_s });
            self.unpublished = true;
        }
    }

    fn note_change(&mut self, tag: Tag, batch: usize) {
        self.unpublished = true;
        self.stale |= tag.number == 0 || !self.batches[batch].is_plain();
    }

    fn refresh(&mut self, now: Time) {
        if mem::take(&mut self.stale) {
            self.core
                .handle(now, SiteEvent::Snapshot(self.batches.iter_mut().map(|batch| batch.snapshot(now)).collect()));
        }
    }

    fn publish(&mut self, now: Time, ledger: &mut Ledger) {
        if let Some(outage) = link::outage_from(&self.model.outages, now).filter(|outage| outage.start <= now) {
            self.next_summary = outage.end;
            return;
        }
        self.refresh(now);
        let began = ledger.traffic.summaries.is_multiple_of(SAMPLE_EVERY).then(Instant::now);
        let Some(summary) = self.core.summary(now) else { return };
        if let Some(began) = began {
            ledger.sample(began.elapsed(), &summary);
        }
        ledger.traffic.summaries += 1;
        (self.unpublished, self.next_summary) = (false, now + Seconds::from(self.world.scenario.summary_period_s));
        self.news.send(now, MetaEvent::Summary { site: self.model.name.clone(), summary: Arc::new(summary) });
    }

    fn report(&mut self, now: Time, attempt: AttemptId, report: Report) {
        self.news.send(now, MetaEvent::Report { site: self.model.name.clone(), attempt, at: now, report });
    }
}

fn lost_to(cause: &str) -> Ending {
    Ending::Lost { message: cause.into() }
}
