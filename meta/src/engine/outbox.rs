//! The orders that one site has yet to act on. An order stays until a report settles it, so a site that has lost
//! its cursor can be sent them all again.

use std::collections::BTreeMap;

use gridmoot_api::id::AttemptId;
use gridmoot_api::sync::{Cursor, MAX_MESSAGES};
use rustc_hash::FxHashMap;
use uuid::Uuid;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Offer,
    Withdraw,
    Cancel,
}

pub struct Outbox {
    session: Uuid,
    orders: BTreeMap<u64, (AttemptId, Kind)>,
    /// An attempt has one order at a time: a recall replaces its offer, and a cancel its withdrawal.
    positions: FxHashMap<AttemptId, u64>,
    last: u64,
    /// No order past this has ever left for the site.
    sent: u64,
}

impl Default for Outbox {
    fn default() -> Self {
        Self { session: Uuid::new_v4(), orders: BTreeMap::new(), positions: FxHashMap::default(), last: 0, sent: 0 }
    }
}

impl Outbox {
    pub fn push(&mut self, attempt: AttemptId, kind: Kind) {
        if matches!(self.order_for(attempt), Some((_, earlier)) if earlier == kind || earlier == Kind::Cancel) {
            return;
        }
        self.settle(attempt);
        self.last += 1;
        self.orders.insert(self.last, (attempt, kind));
        self.positions.insert(attempt, self.last);
    }

    /// Whether the site cannot know of the attempt, so that it can be taken back without asking.
    pub fn was_never_sent(&self, attempt: AttemptId) -> bool {
        matches!(self.order_for(attempt), Some((position, Kind::Offer)) if position > self.sent)
    }

    /// The site has the attempt. A recall still stands.
    pub fn settle_offer(&mut self, attempt: AttemptId) {
        if let Some((_, Kind::Offer)) = self.order_for(attempt) {
            self.settle(attempt);
        }
    }

    pub fn settle(&mut self, attempt: AttemptId) {
        if let Some(position) = self.positions.remove(&attempt) {
            self.orders.remove(&position);
        }
    }

    /// Where a site's cursor stands, if it is one that this outbox gave out.
    pub fn position(&self, cursor: Option<Cursor>) -> Option<u64> {
        cursor.filter(|cursor| cursor.session == self.session && cursor.position <= self.last).map(|at| at.position)
    }

    /// As many of the orders after `position` as fit in one answer.
    pub fn after(&self, position: u64) -> impl Iterator<Item = (u64, AttemptId, Kind)> {
        self.orders.range(position + 1..).take(MAX_MESSAGES).map(|(&at, &(attempt, kind))| (at, attempt, kind))
    }

    /// Notes that the orders up to `position` are leaving, and gives the cursor that goes with them.
    pub fn send(&mut self, position: u64) -> Cursor {
        self.sent = self.sent.max(position);
        Cursor { session: self.session, position }
    }

    /// After a restart, any order may have left before it.
    pub fn presume_sent(&mut self) {
        self.sent = self.last;
    }

    fn order_for(&self, attempt: AttemptId) -> Option<(u64, Kind)> {
        let position = *self.positions.get(&attempt)?;
        Some((position, self.orders[&position].1))
    }
}

#[cfg(test)]
mod tests {
    use gridmoot_api::id::JobId;

    use super::*;

    fn attempt(job: u64) -> AttemptId {
        AttemptId { job: JobId::from_number(job), number: 1 }
    }

    #[test]
    fn a_cancel_replaces_the_offer_and_outlasts_acceptance_and_withdrawal() {
        let mut outbox = Outbox::default();
        outbox.push(attempt(1), Kind::Offer);
        outbox.push(attempt(2), Kind::Offer);
        outbox.send(1);
        assert!(!outbox.was_never_sent(attempt(1)) && outbox.was_never_sent(attempt(2)));

        outbox.push(attempt(1), Kind::Cancel);
        outbox.push(attempt(1), Kind::Withdraw);
        outbox.settle_offer(attempt(1));
        assert_eq!(Vec::from_iter(outbox.after(0)), [(2, attempt(2), Kind::Offer), (3, attempt(1), Kind::Cancel)]);
    }

    #[test]
    fn a_cursor_from_another_session_means_nothing() {
        let (mut old, new) = (Outbox::default(), Outbox::default());
        let cursor = Some(old.send(0));
        assert_eq!((old.position(cursor), new.position(cursor)), (Some(0), None));
    }
}
