//! `categorized`: `simple`, with each record split into bands of low, medium and high load.

use gridmoot_api::Time;
use gridmoot_api::summary::{Band, Cluster, Detail};

use super::{Aggregator, Plan, simple};

pub struct Categorized {
    pub bands: [f64; 2],
}

impl Aggregator for Categorized {
    fn detail(&self, _now: Time, clusters: &mut dyn Iterator<Item = (&Cluster, &Plan)>) -> Detail {
        let band_of = |load: f64| match load {
            load if load < self.bands[0] => Some(Band::Low),
            load if load < self.bands[1] => Some(Band::Medium),
            _ => Some(Band::High),
        };
        Detail::Aggregate(simple::aggregate(clusters, band_of))
    }
}
