//! `sjbf`: `easy`, trying the shortest jobs first when it backfills.

use super::easy::Easy;
use super::{Backfill, Key, Request, Round};

pub struct Sjbf;

impl<K: Key> Backfill<K> for Sjbf {
    fn rank(&self, request: &Request) -> i64 {
        request.walltime
    }

    fn pass(&mut self, round: &mut Round<K>) {
        Easy.pass(round);
    }
}
