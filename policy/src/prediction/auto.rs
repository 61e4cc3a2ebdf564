//! `auto`: for each user and app, whichever method has predicted best lately.

use gridmoot_api::Seconds;

use super::knn::Knn;
use super::lwr::Lwr;
use super::memory::Recent;
use super::similar::Similar;
use super::{Arrival, Label, Predictor, Query, RunTime, accuracy};

/// The share of a method's score that survives each further run.
const MEMORY: f64 = 0.85;
/// Beyond the sizes seen so far, which only `lwr` can reach, its score counts this many times.
const REACH: f64 = 1.5;

#[derive(Default)]
pub struct Auto {
    similar: Similar,
    /// These two need parameters, and see only the jobs that have them.
    knn: Knn,
    lwr: Lwr,
    scores: Recent<(Label, Option<Label>), [f64; 3]>,
}

impl Auto {
    /// The last wins a tie, as it is the only one that can reach beyond the sizes seen so far.
    fn methods(&self) -> [&dyn Predictor; 3] {
        [&self.similar, &self.knn, &self.lwr]
    }
}

impl Predictor for Auto {
    fn predict(&self, query: &Query) -> RunTime {
        if query.params.is_empty() {
            return self.similar.predict(query);
        }
        let mut scores = self.scores.get((query.user, query.app)).copied().unwrap_or_default();
        scores[2] *= if self.lwr.is_beyond(query) { REACH } else { 1.0 };
        let best = self.methods().into_iter().zip(scores).max_by(|a, b| a.1.total_cmp(&b.1));
        let informed = best.map(|(method, _)| method.predict(query)).filter(|time| *time != RunTime::unknown(query));
        informed.unwrap_or_else(|| self.similar.predict(query))
    }

    fn mean(&self, query: &Query) -> Seconds {
        if query.params.is_empty() { self.similar.mean(query) } else { self.predict(query).likely }
    }

    fn submitted(&mut self, query: &Query) -> Option<Arrival> {
        self.similar.submitted(query)
    }

    fn started(&mut self, query: &Query) {
        self.similar.started(query);
    }

    fn stopped(&mut self, query: &Query) {
        self.similar.stopped(query);
    }

    fn learn(&mut self, query: &Query, run: f64) {
        if !query.params.is_empty() {
            let earned = self.methods().map(|method| accuracy(method.predict(query).likely, run.round() as Seconds));
            let scores = self.scores.entry((query.user, query.app));
            *scores = std::array::from_fn(|method| scores[method] * MEMORY + earned[method]);
            self.knn.learn(query, run);
            self.lwr.learn(query, run);
        }
        self.similar.learn(query, run);
    }
}
