//! The order in which one pass places jobs: the VO furthest below its share, its user whose turn is
//! earliest, and that user's best job. Every offer changes the standings, so the order is found as it goes.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use gridmoot_api::Time;
use gridmoot_api::id::JobId;

use super::entry::{Entry, rank, sortable};
use super::shares::Shares;
use crate::selection::{Ask, Expected, Strategy};

/// Empty between passes; it only keeps its memory.
#[derive(Default)]
pub struct Agenda {
    /// By user.
    lanes: Vec<BinaryHeap<Reverse<Item>>>,
    /// By VO: its users that have a lane, each with their turn.
    turns: Vec<BinaryHeap<Reverse<(i64, JobId, usize)>>>,
    vos: Vec<usize>,
    /// Users who have a lane and no turn yet.
    unranked: Vec<usize>,
}

/// A job that may be placed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Item {
    priority: Reverse<i32>,
    rank: Reverse<i64>,
    cost: i64,
    pub job: JobId,
    cost_bits: u64,
    pub expected: Expected,
    pub due: bool,
    /// It has yet to be weighed against every site, not only those that have changed.
    pub fresh: bool,
}

impl Agenda {
    pub fn push(&mut self, entry: &Entry, cost: f64, &Ask { expected, due, .. }: &Ask, fresh: bool) {
        if self.lanes.len() <= entry.user {
            self.lanes.resize_with(entry.user + 1, BinaryHeap::new);
        }
        let (lane, priority, rank) =
            (&mut self.lanes[entry.user], Reverse(entry.job.priority), Reverse(rank(&entry.job)));
        if lane.is_empty() {
            self.unranked.push(entry.user);
        }
        let (job, cost_bits) = (entry.job.id, cost.to_bits());
        lane.push(Reverse(Item { priority, rank, cost: sortable(cost), job, cost_bits, expected, due, fresh }));
    }

    pub fn pop(&mut self, now: Time, shares: &Shares, strategy: &dyn Strategy) -> Option<Item> {
        self.turns.resize_with(shares.vos.len(), BinaryHeap::new);
        for user in self.unranked.drain(..) {
            let Some(Reverse(first)) = self.lanes[user].peek() else { continue };
            let turn = strategy.turn(f64::from_bits(first.cost_bits), shares.user_usage(now, user));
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
