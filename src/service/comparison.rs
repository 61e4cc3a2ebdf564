//! Hands the simulator to the meta-broker, for the dashboard's comparison of policies.

use std::num::NonZeroU32;

use anyhow::Result;
use gridmoot_api::job::Job;
use gridmoot_api::site::Site;
use gridmoot_meta::Score;
use gridmoot_policy::aggregation::Aggregation;
use gridmoot_policy::selection::Selection;
use gridmoot_sim_harness::export::Export;
use gridmoot_sim_harness::study::{AGGREGATION, Axis, Figure, Row, SELECTION, Study};
use strum::VariantNames;

/// What `gridmoot admin export` and then `gridmoot sim compare` would give, on one thread.
pub fn simulate(sites: &[Site], jobs: &[Job]) -> Result<Vec<Score>> {
    let (mut export, folder) = (Export::new(sites)?, tempfile::tempdir()?);
    jobs.iter().for_each(|job| export.add(job));
    let axes = [(SELECTION, Selection::VARIANTS), (AGGREGATION, Aggregation::VARIANTS)]
        .map(|(key, names)| Axis { key: key.into(), values: names.iter().map(ToString::to_string).collect() });
    let study = Study::plan(Some(&export.write(folder.path())?), &[], &axes, NonZeroU32::MIN)?;
    let rows = rayon::ThreadPoolBuilder::new().num_threads(1).build()?.install(|| study.run(&|_| {}))?;
    Ok(rows.iter().map(score).collect())
}

fn score(row: &Row) -> Score {
    let figure = |figure| row.get(figure).unwrap_or_default();
    Score {
        selection: row.selection,
        aggregation: row.aggregation,
        jobs: figure(Figure::Jobs) as u64,
        failed_jobs: figure(Figure::FailedJobs) as u64,
        mean_bsld: figure(Figure::MeanBsld),
        mean_wait_s: figure(Figure::MeanWaitS),
        max_wait_s: figure(Figure::MaxWaitS),
        summary_bytes: figure(Figure::SummaryBytes),
        false_match_rate: figure(Figure::FalseMatchRate),
    }
}
