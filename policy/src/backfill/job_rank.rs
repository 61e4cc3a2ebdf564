//! `jr`, after Rodero's job-rank backfilling: a job overtakes the head only if it asks for fewer CPUs.
//! Nothing is reserved, so a wide job can wait without end.

use super::{Backfill, Key, Round};

pub struct JobRank;

impl<K: Key> Backfill<K> for JobRank {
    fn pass(&mut self, round: &mut Round<K>) {
        if let Some(head) = round.start_in_order().and_then(|head| round.waiting.get(head)) {
            let rank = head.size.need.cpus;
            round.backfill_if(|size, _| size.need.cpus < rank);
        }
    }

    fn protect(&self, _round: &mut Round<K>) {}
}
