//! An app's recent runs as points in the space of its parameters, for the predictors that learn from near ones.

use std::collections::VecDeque;

use super::memory::{Recent, remember};
use super::{Label, Query};

const HISTORY: usize = 100;
const SHORTEST_S: f64 = 0.01;
const MOST_PARAMS: usize = 12;

struct Sample {
    point: Vec<f64>,
    log_work: f64,
}

/// A past run, seen from the job to be predicted.
pub struct Neighbour {
    /// Along each coordinate that varies, in standard deviations.
    pub offset: Vec<f64>,
    pub distance: f64,
    /// The logarithm of its run time on the query's machine.
    pub log_run: f64,
}

#[derive(Default)]
pub struct Samples(Recent<Label, VecDeque<Sample>>);

impl Samples {
    pub fn add(&mut self, query: &Query, run: f64) {
        for family in families(query) {
            let sample = Sample { point: point(query), log_work: (run.max(SHORTEST_S) * query.speed).ln() };
            remember(self.0.entry(family), sample, HISTORY);
        }
    }

    /// Nearest first, and among equals the latest first.
    pub fn neighbours(&self, query: &Query) -> Vec<Neighbour> {
        let Some(samples) = families(query).find_map(|family| self.0.get(family)) else { return Vec::new() };
        let unplaced = |sample: &Sample| Neighbour {
            offset: Vec::new(),
            distance: 0.0,
            log_run: sample.log_work - query.speed.ln(),
        };
        let mut neighbours: Vec<_> = samples.iter().map(unplaced).collect();
        for (axis, origin) in point(query).into_iter().enumerate() {
            // Run times mostly follow powers of sizes, which logarithms make straight.
            let is_size = origin > 0.0 && samples.iter().all(|sample| sample.point[axis] > 0.0);
            let offset = |value: f64| if is_size { (value / origin).ln() } else { value - origin };
            let offsets: Vec<_> = samples.iter().map(|sample| offset(sample.point[axis])).collect();
            let deviation = deviation(&offsets);
            if deviation.is_finite() && deviation > 1e-9 {
                for (neighbour, offset) in neighbours.iter_mut().zip(offsets) {
                    neighbour.offset.push(offset / deviation);
                    neighbour.distance = neighbour.distance.hypot(offset / deviation);
                }
            }
        }
        neighbours.sort_by(|a, b| a.distance.total_cmp(&b.distance));
        neighbours
    }
}

/// Runs are comparable if they are of one app, or else of one user, and have the same coordinates.
fn families(query: &Query) -> impl Iterator<Item = Label> {
    let names: Vec<_> = query.params.keys().collect();
    let owners = query.app.map(Ok).into_iter().chain([Err(query.user)]);
    owners.map(move |owner| Label::of((owner, &names)))
}

/// With no parameters, the walltime asked for is the best sign of a job's size.
fn point(query: &Query) -> Vec<f64> {
    let params = query.params.values().take(MOST_PARAMS).copied();
    let walltime = query.params.is_empty().then_some(query.walltime as f64);
    params.chain([f64::from(query.cpus)]).chain(walltime).collect()
}

fn deviation(values: &[f64]) -> f64 {
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    (values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / values.len() as f64).sqrt()
}
