//! Peers' attempts. Each runs here as an ordinary job without retries, and what becomes of that job is reported
//! in the same commit. [`crate::peering`] carries the orders and the reports.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use gridmoot_api::ending::{Ending, Usage};
use gridmoot_api::id::{AttemptId, JobId};
use gridmoot_api::name::{SiteName, UserName, VoName};
use gridmoot_api::spec::JobSpec;
use gridmoot_api::summary::Summary;
use gridmoot_api::sync::{Event, Offer, Order, Refusal, Report};
use rustc_hash::FxHashMap;
use uuid::Uuid;

use super::Engine;
use super::calls::{PeerOrders, Rejection};
use super::outbox::Kind;
use crate::store::Stored;
use crate::store::attempts::Attempt;
use crate::store::peering::{Guest, Letter, Position};
use crate::store::records::Records;
use crate::store::submissions::NewJob;

#[derive(Default)]
pub struct Guests {
    positions: BTreeMap<SiteName, Position>,
    /// By the job that runs each here.
    pub open: FxHashMap<JobId, Guest>,
    /// Those that their peers want back unless they have started. A peer repeats the order after a restart.
    withdrawing: BTreeSet<JobId>,
    /// Those whose end, if they never start, is their peer's own wish.
    recalled: BTreeSet<JobId>,
}

impl Guests {
    pub async fn restore(records: &mut dyn Records) -> Stored<Self> {
        let open = records.open_guests().await?.into_iter().filter_map(|guest| Some((guest.job?, guest))).collect();
        Ok(Self { positions: records.positions().await?, open, ..Self::default() })
    }
}

impl Engine {
    pub(super) async fn obey(&mut self, PeerOrders { peer, orders }: &PeerOrders) -> Stored<()> {
        let origin = |order: &Order| match order {
            Order::Offer(offer) => offer.attempt,
            Order::Withdraw { attempt } | Order::Cancel { attempt } => *attempt,
        };
        let jobs: Vec<Uuid> = orders.iter().map(|order| origin(order).job.0).collect();
        let seen = self.records.seen_guests(peer, &jobs).await?;
        for order in orders {
            let origin = origin(order);
            let unstored = self.batch.peering.guests.get(&(peer.clone(), origin)).map(|guest| guest.job);
            match (order, unstored.or(seen.get(&origin).copied())) {
                (Order::Offer(offer), None) => self.receive(peer, offer),
                (_, None) => self.turn_away(peer, origin, Report::Withdrawn),
                (Order::Withdraw { .. }, Some(Some(job))) if self.guests.open.contains_key(&job) => {
                    self.guests.withdrawing.insert(job);
                }
                (Order::Cancel { .. }, Some(Some(job))) if self.guests.open.contains_key(&job) => self.send_home(job),
                _ => {}
            }
        }
        Ok(())
    }

    /// This federation as one site, and the number of the last event that the summary reflects.
    pub(super) fn show_to(&mut self, peer: &SiteName) -> Result<(Position, Box<Summary>), Rejection> {
        let position = *self.guests.positions.get(peer).ok_or(Rejection::Interrupted)?;
        let granted = self.granted(peer);
        Ok((position, Box::new(self.core.fold(self.now.timestamp(), &granted))))
    }

    /// Gives each newly configured peer a store, and has the links catch up.
    pub(super) fn greet_peers(&mut self) {
        for peer in self.host.config.peers.keys() {
            self.guests.positions.entry(peer.clone()).or_insert_with(|| {
                let position = Position { store: Uuid::new_v4(), last_event: 0 };
                self.batch.peering.positions.insert(peer.clone(), position);
                position
            });
        }
        // What a peer had of each log before the restart is unknown.
        let running =
            self.guests.open.keys().filter_map(|job| self.open.get(job).filter(|open| open.started_at.is_some()));
        running.for_each(|attempt| self.guest_printed(attempt.id));
    }

    fn granted(&self, peer: &SiteName) -> Vec<VoName> {
        let granted = self.host.config.peers.get(peer).into_iter().flat_map(|peer| &peer.vos);
        granted.filter(|vo| self.shares.contains_key(*vo)).cloned().collect()
    }

    fn receive(&mut self, peer: &SiteName, offer: &Offer) {
        match self.admit_guest(peer, offer) {
            Ok(guest) => {
                self.report(&guest, Report::Accepted { expected_wait_s: None }, None);
                self.batch.peering.guests.insert((peer.clone(), guest.origin), guest.clone());
                self.guests.open.extend(guest.job.map(|job| (job, guest)));
            }
            Err((cause, message)) => self.turn_away(peer, offer.attempt, Report::Refused { cause, message }),
        }
    }

    fn admit_guest(&mut self, peer: &SiteName, offer: &Offer) -> Result<Guest, (Refusal, String)> {
        if !self.granted(peer).contains(&offer.vo) {
            return Err((Refusal::Unfit, format!("the VO {} is not granted to this peer", offer.vo)));
        }
        if let Some(need) = offer.spec.needs().first() {
            return Err((Refusal::Unfit, format!("a peer's job may not {need}")));
        }
        // Retries are the business of the job's own federation, and the sites that it names are that one's.
        let mut spec = JobSpec { retries: 0, ..offer.spec.clone() };
        spec.requires.sites.clear();
        spec.validate_offer().map_err(|error| (Refusal::Unfit, error.to_string()))?;
        let new = NewJob::new(offer.vo.clone(), visitor(&offer.user, peer), spec);
        let (id, traceparent) =
            (JobId(self.host.new_id()), offer.traceparent.clone().filter(|text| !text.contains('\0')));
        let new = Arc::new(NewJob { id, submitted_at: self.now, traceparent, ..new });
        let route = Arc::<[_]>::from(&offer.terms.route[..]);
        let job = gridmoot_policy::Job { route: Some(route.clone()), ..new.for_policy() };
        match self.admit(new, job, &self.core.admission()) {
            Ok(()) => Ok(Guest { peer: peer.clone(), origin: offer.attempt, job: Some(id), route, closed_at: None }),
            Err(unfit @ Rejection::Unrunnable(_)) => Err((Refusal::Unfit, unfit.to_string())),
            Err(busy) => Err((Refusal::Busy, busy.to_string())),
        }
    }

    fn turn_away(&mut self, peer: &SiteName, origin: AttemptId, report: Report) {
        self.part_with(
            Guest { peer: peer.clone(), origin, job: None, route: [].into(), closed_at: None },
            report,
            None,
        );
    }

    fn send_home(&mut self, job: JobId) {
        self.guests.withdrawing.remove(&job);
        self.guests.recalled.insert(job);
        self.cancel(job);
    }

    /// Cancelling a guest that a site holds could kill it just after its start, so the site is asked to hand it
    /// back first. Call this before each poll of the core, which would otherwise offer the job again.
    pub(super) fn withdraw_guests(&mut self) {
        for job in self.guests.withdrawing.clone() {
            match self.open.get(&job).cloned() {
                Some(Attempt { started_at: Some(_), .. }) => _ = self.guests.withdrawing.remove(&job),
                Some(Attempt { closed_at: None, site, id, .. }) => {
                    let is_back = self.recall(site, id, Kind::Withdraw);
                    if is_back {
                        self.send_home(job);
                    }
                }
                _ => self.send_home(job),
            }
        }
    }

    pub(super) fn guest_started(&mut self, job: JobId) {
        if let Some(guest) = self.guests.open.get(&job).cloned() {
            self.report(&guest, Report::Started, None);
        }
    }

    /// `ran` is the attempt that ended with the job, unless it is known never to have started.
    pub(super) fn guest_ended(&mut self, job: JobId, ran: Option<AttemptId>, ending: Ending, usage: Option<Usage>) {
        let Some(guest) = self.guests.open.remove(&job) else { return };
        self.guests.withdrawing.remove(&job);
        let recalled = self.guests.recalled.remove(&job);
        let report = match ran {
            Some(_) => Report::Ended { ending, usage: usage.unwrap_or_default() },
            None if recalled => Report::Withdrawn,
            None => Report::Refused { cause: Refusal::Unfit, message: ending.to_string() },
        };
        self.part_with(guest, report, ran);
    }

    /// An attempt here has printed. If it runs a guest, the link to that peer has logs to pass on.
    pub(super) fn guest_printed(&self, local: AttemptId) {
        if let Some(guest) = self.guests.open.get(&local.job)
            && self.open.get(&local.job).is_some_and(|open| open.id == local)
        {
            self.host.peers.printed(&guest.peer, guest.origin, local);
        }
    }

    fn part_with(&mut self, guest: Guest, report: Report, after_logs_of: Option<AttemptId>) {
        self.report(&guest, report, after_logs_of);
        self.batch
            .peering
            .guests
            .insert((guest.peer.clone(), guest.origin), Guest { closed_at: Some(self.now), ..guest });
    }

    fn report(&mut self, Guest { peer, origin, .. }: &Guest, report: Report, after_logs_of: Option<AttemptId>) {
        let Some(position) = self.guests.positions.get_mut(peer) else { return };
        position.last_event += 1;
        let event = Event { number: position.last_event, attempt: *origin, at: self.now, report };
        self.batch.peering.positions.insert(peer.clone(), *position);
        self.batch.peering.letters.push((peer.clone(), Letter { event, after_logs_of }));
    }
}

/// A peer's user, told apart from a local one of the same name. A name that would grow too long stands for the peer.
fn visitor(user: &UserName, peer: &SiteName) -> UserName {
    format!("{user}@{peer}").parse().or_else(|_| format!("@{peer}").parse()).expect("a site's name is short and plain")
}
