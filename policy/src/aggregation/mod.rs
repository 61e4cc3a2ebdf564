//! How a site condenses its clusters into the detail of a summary, and how a meta-broker reads that back.

mod categorized;
mod full;
mod openings;
mod plan;
mod simple;
#[cfg(test)]
mod tests;

use gridmoot_api::Time;
use gridmoot_api::summary::{Cluster, Detail, Openings};
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantArray, VariantNames};

pub(crate) use self::openings::shape_of;
pub(crate) use self::plan::Plan;

/// An aggregation algorithm, by the name that users type.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    Display,
    EnumString,
    VariantArray,
    VariantNames,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Aggregation {
    Full,
    Simple,
    Categorized,
    #[default]
    Openings,
}

impl Aggregation {
    /// `bands` are the loads at which `categorized` passes from low to medium, and on to high.
    pub(crate) fn build(self, bands: [f64; 2]) -> Box<dyn Aggregator> {
        match self {
            Self::Full => Box::new(full::Full),
            Self::Simple => Box::new(simple::Simple),
            Self::Categorized => Box::new(categorized::Categorized { bands }),
            Self::Openings => Box::new(openings::Staircase),
        }
    }
}

/// One way to describe a site.
pub(crate) trait Aggregator: Send + Sync {
    fn detail(&self, now: Time, clusters: &mut dyn Iterator<Item = (&Cluster, &Plan)>) -> Detail;
}

/// Any detail as a list of clusters, each with its exact plan if the detail is full enough to make one.
/// Where the detail is vague the list errs on the side of hope, so that it hides no site that can run a job.
pub(crate) fn read(now: Time, detail: &Detail) -> Vec<(Openings, Option<Plan>)> {
    match detail {
        Detail::Openings(clusters) => clusters.iter().map(|cluster| (cluster.clone(), None)).collect(),
        Detail::Aggregate(aggregate) => vec![(simple::read(aggregate), None)],
        Detail::Full(clusters) => clusters.iter().map(|cluster| full::read(now, cluster)).collect(),
    }
}
