//! Seeded workloads after Lublin and Feitelson (2003): sizes, run times and arrivals with a daily cycle.
//! Their model has no users or estimates. Here users tend to repeat their last job, and ask for round walltimes.

use gridmoot_api::{Seconds, Time};
use rand::{RngExt, SeedableRng};
use rand_distr::{Distribution, Gamma, StandardNormal};
use rand_pcg::Pcg64Mcg;

use crate::trace::{Trace, TraceJob};

const DAY: f64 = 86_400.0;
const SLOTS: usize = 48;
const MOST_JOBS: usize = 10_000_000;
const WALLTIME_MINUTES: [Seconds; 12] = [5, 10, 15, 30, 60, 120, 240, 480, 720, 1080, 1440, 2880];
const REPEAT_CHANCE: f64 = 0.6;

/// The workload of one site.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Workload {
    pub cpus: u32,
    /// The most CPUs that one job asks for.
    pub widest: u32,
    /// The work submitted, as a share of what the CPUs could do in `days`.
    pub load: f64,
    pub days: f64,
    pub users: u32,
    pub seed: u64,
}

impl Workload {
    /// Jobs numbered from 1, submitted from time 0; at most ten million.
    pub fn generate(&self) -> Trace {
        let mut model = Model { rng: Pcg64Mcg::seed_from_u64(self.seed), widest: self.widest.min(self.cpus).max(1) };
        let mut habits: rustc_hash::FxHashMap<u32, TraceJob> = Default::default();
        let (mut jobs, mut arrivals) = (Vec::new(), Vec::new());
        let (mut clock, mut work_left) = (0.0, self.load * f64::from(self.cpus) * self.days * DAY);
        while work_left > 0.0 && jobs.len() < MOST_JOBS {
            // Log-uniform, so that a few users submit most of the jobs.
            let user = (f64::from(self.users.max(1)) + 1.0).powf(model.rng.random()) as u32;
            let job = match habits.get(&user).filter(|_| model.rng.random_bool(REPEAT_CHANCE)) {
                Some(habit) => model.rerun(habit),
                None => *habits.entry(user).insert_entry(model.new_job(user)).get(),
            };
            work_left -= job.run as f64 * f64::from(job.cpus);
            jobs.push(TraceJob { id: (jobs.len() as u64 + 1).into(), ..job });
            arrivals.push(clock);
            clock += model.log_gamma(10.2303 * 1.0225, 0.4871, 13.0);
        }
        let cycle = DailyCycle::new();
        for (job, arrival) in jobs.iter_mut().zip(arrivals) {
            job.submit = cycle.time_of(arrival / clock * self.days);
        }
        Trace { jobs, stated_cpus: Some(self.cpus), ..Trace::default() }
    }
}

/// The published distributions, with the parameters fitted to all job types together.
struct Model {
    rng: Pcg64Mcg,
    widest: u32,
}

impl Model {
    fn new_job(&mut self, user: u32) -> TraceJob {
        let cpus = self.size();
        // Wider jobs are more often of the long kind.
        let is_short = self.rng.random_bool((0.78 - 0.0054 * f64::from(cpus)).clamp(0.0, 1.0));
        let run = if is_short { self.log_gamma(4.2, 0.94, 12.0) } else { self.log_gamma(312.0, 0.03, 12.0) };
        let padded = run * 10f64.powf(self.rng.random());
        let mut walltimes = WALLTIME_MINUTES.iter().map(|minutes| minutes * 60);
        let walltime = walltimes.find(|walltime| *walltime as f64 >= padded).unwrap_or(2 * DAY as Seconds);
        TraceJob { run: run as Seconds, walltime, cpus, user, ..TraceJob::default() }
    }

    fn rerun(&mut self, habit: &TraceJob) -> TraceJob {
        let noise = (0.2 * self.rng.sample::<f64, _>(StandardNormal)).exp();
        TraceJob { run: ((habit.run as f64 * noise) as Seconds).clamp(1, habit.walltime), ..*habit }
    }

    /// Serial, or two-stage uniform in its logarithm and most often a power of two.
    fn size(&mut self) -> u32 {
        let kind: f64 = self.rng.random();
        if kind < 0.244 {
            return 1;
        }
        let high = f64::from(self.widest).log2();
        let low = high.min(0.8);
        let middle = (high - 2.5).max(low);
        let exponent = if self.rng.random_bool(0.86) { low..=middle } else { middle..=high };
        let exponent = self.rng.random_range(exponent);
        let exponent = if kind < 0.244 + 0.576 { exponent.round() } else { exponent };
        (exponent.exp2().round() as u32).min(self.widest)
    }

    /// A value whose logarithm is gamma distributed, up to `most`.
    fn log_gamma(&mut self, shape: f64, scale: f64, most: f64) -> f64 {
        let gamma = Gamma::new(shape, scale).expect("the model's parameters are positive");
        gamma.sample_iter(&mut self.rng).find(|value| *value <= most).unwrap_or(most).exp()
    }
}

/// The share of a day's arrivals that come before the end of each half hour.
struct DailyCycle([f64; SLOTS]);

impl DailyCycle {
    fn new() -> Self {
        // A gamma density over the half hours from 5 in the morning, the quietest time.
        let weight = |slot: usize| {
            let x = ((slot + SLOTS - 10) % SLOTS + 11) as f64;
            x.powf(8.1737 - 1.0) * (-x / 3.9631).exp()
        };
        let total: f64 = (0..SLOTS).map(weight).sum();
        Self(std::array::from_fn(|slot| (0..=slot).map(weight).sum::<f64>() / total))
    }

    /// The time by which `days` worth of arrivals have come.
    fn time_of(&self, days: f64) -> Time {
        let slot = self.0.partition_point(|share| *share <= days.fract()).min(SLOTS - 1);
        let before = slot.checked_sub(1).map_or(0.0, |earlier| self.0[earlier]);
        let slots = slot as f64 + (days.fract() - before) / (self.0[slot] - before);
        ((days.trunc() + slots / SLOTS as f64) * DAY) as Time
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WORKLOAD: Workload = Workload { cpus: 128, widest: 128, load: 0.7, days: 200.0, users: 50, seed: 1 };

    #[test]
    fn a_seed_fixes_the_workload() {
        assert_eq!(WORKLOAD.generate(), WORKLOAD.generate());
        assert_ne!(WORKLOAD.generate(), Workload { seed: 2, ..WORKLOAD }.generate());
    }

    #[test]
    fn it_has_the_load_sizes_and_daily_cycle_of_the_model() {
        let jobs = WORKLOAD.generate().jobs;
        let share = |is: fn(&&TraceJob) -> bool| jobs.iter().filter(is).count() as f64 / jobs.len() as f64;
        let work: f64 = jobs.iter().map(|job| job.run as f64 * f64::from(job.cpus)).sum();
        assert!((work / (128.0 * 200.0 * DAY) - 0.7).abs() < 0.01);
        assert!(jobs.is_sorted_by_key(|job| job.submit));
        assert_eq!(share(|job| (1..=job.walltime).contains(&job.run) && job.submit < 200 * 86_400), 1.0);
        assert!((share(|job| job.cpus == 1) - 0.244).abs() < 0.03);
        assert!(share(|job| job.cpus.is_power_of_two()) > 0.8);
        assert!(share(|job| (8..20).contains(&(job.submit / 3600 % 24))) > 0.65);
    }
}
