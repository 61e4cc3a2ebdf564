//! What is kept of one combination's runs.

use std::collections::BTreeMap;

use gridmoot_api::name::SiteName;
use gridmoot_policy::aggregation::Aggregation;
use gridmoot_policy::selection::Selection;
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use super::Figure;
use crate::federation::Run;
use crate::metrics::{Curves, Metrics, Outcome, Spread};
use crate::scenario::Scenario;
use crate::trace::Notes;

/// Figures are means over the seeds. Sites and curves are those of the first seed.
#[derive(Clone, Debug)]
pub struct Row {
    pub selection: Selection,
    pub aggregation: Aggregation,
    /// The other keys that were varied, with this row's values.
    pub swept: Vec<(String, String)>,
    pub figures: BTreeMap<Figure, Spread>,
    pub sites: Vec<SiteRow>,
    pub curves: Curves,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct SiteRow {
    pub name: SiteName,
    pub cpus: u64,
    /// Of the whole run's length.
    pub utilization: f64,
    /// Of the grid jobs whose home it is.
    #[serde(flatten)]
    pub metrics: Metrics,
    /// How many of those each site ran.
    pub ran_at: BTreeMap<SiteName, usize>,
    #[serde(flatten)]
    pub notes: Notes,
}

impl Row {
    pub(super) fn of(scenario: &Scenario, swept: Vec<(String, String)>, run: &Run) -> Self {
        let all: Vec<_> = run.jobs.iter().map(|job| job.outcome).collect();
        let grid: Vec<_> = run.jobs.iter().filter(|job| job.is_grid()).map(|job| job.outcome).collect();
        Self {
            selection: scenario.policy.selection,
            aggregation: scenario.site_policy.aggregation,
            swept,
            figures: Figure::measure(run).into_iter().map(|(figure, value)| (figure, Spread::of(&[value]))).collect(),
            sites: site_rows(run),
            curves: Curves::of(&grid, &all, run.sites.iter().map(|site| site.cpus).sum()),
        }
    }

    /// Of at least one row.
    pub(super) fn mean(mut seeds: Vec<Self>) -> Self {
        let spread = |figure| Spread::of(&seeds.iter().filter_map(|row| row.get(figure)).collect::<Vec<_>>());
        let figures = seeds[0].figures.keys().map(|&figure| (figure, spread(figure))).collect();
        Self { figures, ..seeds.swap_remove(0) }
    }

    pub fn get(&self, figure: Figure) -> Option<f64> {
        self.figures.get(&figure).map(|spread| spread.mean)
    }

    /// A figure for people. Only the slowdown shows its confidence interval, to keep tables narrow.
    pub fn show(&self, figure: Figure) -> String {
        let show = |value| figure.unit().show(value);
        match self.figures.get(&figure) {
            Some(&Spread { mean, ci95: Some(half) }) if figure == Figure::MeanBsld => {
                format!("{} ± {}", show(mean), show(half))
            }
            Some(spread) => show(spread.mean),
            None => "-".into(),
        }
    }

    /// What tells this row from the others, as (key, value).
    pub fn settings(&self) -> impl Iterator<Item = (&str, String)> {
        let policies = [("selection", self.selection.to_string()), ("aggregation", self.aggregation.to_string())];
        policies.into_iter().chain(self.swept.iter().map(|(key, value)| (key.as_str(), value.clone())))
    }
}

/// Flat, with each figure a number under its own name.
impl Serialize for Row {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("selection", &self.selection)?;
        map.serialize_entry("aggregation", &self.aggregation)?;
        map.serialize_entry("swept", &self.swept.iter().cloned().collect::<BTreeMap<_, _>>())?;
        for (figure, Spread { mean, .. }) in &self.figures {
            match figure {
                Figure::Jobs | Figure::FailedJobs | Figure::MaxWaitS => {
                    map.serialize_entry(figure, &(mean.round() as i64))?
                }
                _ => map.serialize_entry(figure, mean)?,
            }
        }
        let intervals = self.figures.iter().filter_map(|(figure, spread)| Some((figure, spread.ci95?)));
        map.serialize_entry("ci95", &intervals.collect::<BTreeMap<_, _>>())?;
        map.serialize_entry("sites", &self.sites)?;
        map.end()
    }
}

fn site_rows(run: &Run) -> Vec<SiteRow> {
    let mut own: Vec<(Vec<Outcome>, BTreeMap<usize, usize>)> = vec![Default::default(); run.sites.len()];
    let mut work = vec![0.0; run.sites.len()];
    for job in &run.jobs {
        work[job.site] += job.outcome.run as f64 * f64::from(job.outcome.cpus);
        if job.is_grid() {
            own[job.home].0.push(job.outcome);
            *own[job.home].1.entry(job.site).or_default() += 1;
        }
    }
    let length = run.jobs.iter().map(|job| job.outcome.end()).max().unwrap_or(1) as f64;
    let rows = run.sites.iter().zip(own).zip(work).map(|((site, (outcomes, hosts)), work)| SiteRow {
        name: site.name.clone(),
        cpus: site.cpus,
        utilization: work / (length * site.cpus as f64),
        metrics: Metrics::of(outcomes),
        ran_at: hosts.into_iter().map(|(host, jobs)| (run.sites[host].name.clone(), jobs)).collect(),
        notes: site.notes.clone(),
    });
    rows.collect()
}
