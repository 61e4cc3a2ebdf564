//! `fcfs`: jobs start in the order they came, and none overtakes.

use super::{Backfill, Key, Round};

pub struct Fcfs;

impl<K: Key> Backfill<K> for Fcfs {
    fn pass(&mut self, round: &mut Round<K>) {
        round.start_in_order();
    }

    fn protect(&self, round: &mut Round<K>) {
        if let Some(head) = round.head() {
            round.bar_until_start_of(head);
        }
    }
}
