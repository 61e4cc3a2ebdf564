//! `easy`: the first blocked job holds a reservation, and any other may start that does not delay it.

use super::{Backfill, Key, Round};

pub struct Easy;

impl<K: Key> Backfill<K> for Easy {
    fn pass(&mut self, round: &mut Round<K>) {
        if let Some(head) = round.start_in_order()
            && round.has_room()
        {
            round.reserve(head);
            round.backfill();
        }
    }
}
