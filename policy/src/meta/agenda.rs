//! The order in which one pass places jobs: the VO furthest below its share, its user whose turn is
//! earliest, and that user's best job. Every offer changes the standings, so the order is found as it goes.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use gridmoot_api::Time;
use gridmoot_api::id::JobId;

use super::entry::sortable;
use super::lineup::Item;
use super::shares::Shares;
use crate::selection::Strategy;

/// Empty between passes; it only keeps its memory.
#[derive(Default)]
pub struct Agenda {
    /// By user.
    lanes: Vec<BinaryHeap<Reverse<(Item, Scope)>>>,
    /// By VO: its users that have a lane, each with their turn.
    turns: Vec<BinaryHeap<Reverse<(i64, JobId, usize)>>>,
    vos: Vec<usize>,
    /// Users who have a lane and no turn yet.
    unranked: Vec<usize>,
}

/// Which sites an item is weighed against.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    /// It is new at the head of its bucket, or has been predicted afresh.
    AllSites,
    ChangedSites,
}

impl Agenda {
    pub fn push(&mut self, item: Item, scope: Scope) {
        if self.lanes.len() <= item.user {
            self.lanes.resize_with(item.user + 1, BinaryHeap::new);
        }
        if self.lanes[item.user].is_empty() {
            self.unranked.push(item.user);
        }
        self.lanes[item.user].push(Reverse((item, scope)));
    }

    pub fn pop(&mut self, now: Time, shares: &Shares, strategy: &dyn Strategy) -> Option<(Item, Scope)> {
        self.turns.resize_with(shares.vos.len(), BinaryHeap::new);
        for user in self.unranked.drain(..) {
            let Some(Reverse((first, _))) = self.lanes[user].peek() else { continue };
            let turn = strategy.turn(first.cost(), shares.user_usage(now, user));
            let vo = shares.users[user].vo;
            if self.turns[vo].is_empty() {
                self.vos.push(vo);
            }
            self.turns[vo].push(Reverse((sortable(turn), first.job, user)));
        }
        let standing = |place: &usize| {
            let (spare, usage) = shares.vo_standing(now, self.vos[*place]);
            (spare, sortable(usage))
        };
        let place = if self.vos.len() == 1 { 0 } else { (0..self.vos.len()).min_by_key(standing)? };
        let turns = &mut self.turns[self.vos[place]];
        let Reverse((_, _, user)) = turns.pop()?;
        if turns.is_empty() {
            self.vos.swap_remove(place);
        }
        let Reverse(item) = self.lanes[user].pop()?;
        if !self.lanes[user].is_empty() {
            self.unranked.push(user);
        }
        Some(item)
    }
}
