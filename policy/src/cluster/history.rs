//! What past runs say of each app: its speed on each class of node, and how it scales.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::malleable::Scaling;
use crate::prediction::Label;

/// Apps remembered. Beyond that, the half that ran longest ago is forgotten.
const MOST_APPS: usize = 10_000;
/// A mean follows about this many of the latest runs.
const MEMORY: f64 = 20.0;
/// The serial fractions that a fit tries.
const SERIAL_FRACTIONS: [f64; 14] = [0.0, 0.005, 0.01, 0.02, 0.035, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.45, 0.7, 1.0];
/// A table presumes an app this much quicker than the benchmark says on a class that it has not tried, so that it does.
const OPTIMISM: f64 = 0.6;
/// A curve takes this off the logarithm of the time on such a class, and less with each run there, so that one
/// unlucky run does not condemn a class.
const HOPE: f64 = 0.7;

/// A job that succeeded.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    #[serde(with = "StoredLabel")]
    pub app: Label,
    #[serde(with = "StoredLabel")]
    pub class: Label,
    pub speed: f64,
    /// Over all of its nodes.
    pub cpus: u32,
    pub seconds: f64,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Label")]
struct StoredLabel(u64);

/// How run times at one width are carried over to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Model {
    /// Each width has its own entry. A missing one presumes a perfect speed-up.
    Table,
    /// One curve by Amdahl's law, fitted to all widths.
    Scaling,
}

#[derive(Default)]
pub struct History {
    apps: FxHashMap<Label, App>,
    runs: u64,
    /// By app and class, the jobs that are running.
    under_way: FxHashMap<(Label, Label), f64>,
}

#[derive(Default)]
struct App {
    cells: Vec<Cell>,
    scaling: Scaling,
    last_run: u64,
}

/// The runs of one app on one class at one width.
struct Cell {
    class: Label,
    speed: f64,
    cpus: u32,
    weight: f64,
    mean_log: f64,
}

impl Cell {
    /// The logarithm of the time on one CPU.
    fn log_work(&self, scaling: Scaling) -> f64 {
        self.mean_log + scaling.speedup(self.cpus).ln()
    }
}

impl History {
    pub fn learn(&mut self, run: Run) {
        self.runs += 1;
        if self.apps.len() >= MOST_APPS {
            let oldest_kept = self.runs - MOST_APPS as u64 / 2;
            self.apps.retain(|_, app| app.last_run >= oldest_kept);
        }
        let app = self.apps.entry(run.app).or_default();
        app.last_run = self.runs;
        let Run { class, speed, cpus, .. } = run;
        let index = app.cells.iter().position(|cell| cell.class == class && cell.cpus == cpus).unwrap_or_else(|| {
            app.cells.push(Cell { class, speed, cpus, weight: 0.0, mean_log: 0.0 });
            app.cells.len() - 1
        });
        let cell = &mut app.cells[index];
        cell.weight = (cell.weight + 1.0).min(MEMORY);
        cell.mean_log += (run.seconds.max(1.0).ln() - cell.mean_log) / cell.weight;
        app.fit();
    }

    /// Replaces the apps and classes of the running jobs. They count as tries, so that not all of an app's jobs go
    /// to an unknown class before the first is back.
    pub fn set_under_way(&mut self, jobs: impl Iterator<Item = (Label, Label)>) {
        self.under_way.clear();
        jobs.for_each(|job| *self.under_way.entry(job).or_default() += 1.0);
    }

    /// The seconds that `app` should take with `cpus` in all, if it has ever run.
    pub fn predict(&self, model: Model, app: Label, class: Label, speed: f64, cpus: u32) -> Option<f64> {
        let known = self.apps.get(&app)?;
        match model {
            Model::Table => known.by_table(class, speed, cpus),
            Model::Scaling => {
                let tries = known.runs_on(class) + self.under_way.get(&(app, class)).unwrap_or(&0.0);
                Some(known.by_curve(class, speed, cpus)? * (-HOPE / (1.0 + tries)).exp())
            }
        }
    }

    /// Perfect, until runs at two widths say otherwise.
    pub fn scaling(&self, app: Label) -> Scaling {
        self.apps.get(&app).map(|app| app.scaling).unwrap_or_default()
    }
}

impl App {
    fn by_table(&self, class: Label, speed: f64, cpus: u32) -> Option<f64> {
        if let Some(cell) = self.cells.iter().find(|cell| cell.class == class && cell.cpus == cpus) {
            return Some(cell.mean_log.exp());
        }
        let perfect = Scaling::default();
        let elsewhere = || Some(self.log_work_at_speed_one(perfect)? + (OPTIMISM / speed).ln());
        Some(self.log_work(class, perfect).or_else(elsewhere)?.exp() / perfect.speedup(cpus))
    }

    fn by_curve(&self, class: Label, speed: f64, cpus: u32) -> Option<f64> {
        let elsewhere = || Some(self.log_work_at_speed_one(self.scaling)? - speed.ln());
        Some(self.log_work(class, self.scaling).or_else(elsewhere)?.exp() / self.scaling.speedup(cpus))
    }

    fn runs_on(&self, class: Label) -> f64 {
        self.cells.iter().filter(|cell| cell.class == class).map(|cell| cell.weight).sum()
    }

    fn log_work_at_speed_one(&self, scaling: Scaling) -> Option<f64> {
        mean(self.cells.iter(), |cell| cell.log_work(scaling) + cell.speed.ln())
    }

    fn log_work(&self, class: Label, scaling: Scaling) -> Option<f64> {
        mean(self.cells.iter().filter(|cell| cell.class == class), |cell| cell.log_work(scaling))
    }

    /// Takes the serial fraction under which the widths of each class agree best.
    fn fit(&mut self) {
        if self.cells.iter().all(|cell| cell.cpus == self.cells[0].cpus) {
            return;
        }
        let mut least = f64::INFINITY;
        for scaling in SERIAL_FRACTIONS.map(|serial| Scaling { serial }) {
            let misfit = |cell: &Cell| cell.log_work(scaling) - self.log_work(cell.class, scaling).unwrap_or_default();
            let error = mean(self.cells.iter(), |cell| misfit(cell).powi(2)).unwrap_or_default();
            if error < least - 1e-9 {
                (least, self.scaling) = (error, scaling);
            }
        }
    }
}

fn mean<'a>(cells: impl Iterator<Item = &'a Cell>, value: impl Fn(&Cell) -> f64) -> Option<f64> {
    let (sum, weight) =
        cells.fold((0.0, 0.0), |(sum, weight), cell| (sum + cell.weight * value(cell), weight + cell.weight));
    (weight > 0.0).then(|| sum / weight)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scaling_seen_on_one_class_predicts_an_unseen_width_on_another() {
        let (app, slow, fast) = (Label(0), Label(1), Label(2));
        let mut history = History::default();
        for (class, cpus, seconds) in [(slow, 1, 1000.0), (slow, 4, 400.0), (fast, 1, 100.0)] {
            history.learn(Run { app, class, speed: 1.0, cpus, seconds });
        }
        let predict = |model| history.predict(model, app, fast, 1.0, 8).unwrap().round();
        assert_eq!(predict(Model::Scaling), (30.0 * (-HOPE / 2.0).exp()).round());
        assert_eq!(predict(Model::Table), 13.0);
        assert_eq!(history.predict(Model::Scaling, Label(9), fast, 1.0, 8), None);
    }
}
