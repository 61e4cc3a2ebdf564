//! `easy++` (Tsafrir, Etsion and Feitelson): `sjbf` planned with predictions in place of walltimes.

use gridmoot_api::Seconds;

use super::easy::Easy;
use super::{Backfill, Key, Request, Round};

pub struct EasyPlusPlus;

impl<K: Key> Backfill<K> for EasyPlusPlus {
    fn duration(&self, request: &Request) -> Seconds {
        request.predicted
    }

    fn rank(&self, request: &Request) -> i64 {
        request.predicted
    }

    fn pass(&mut self, round: &mut Round<K>) {
        Easy.pass(round);
    }
}
