//! A schedule boiled down to the few hundred points that a report plots.

use gridmoot_api::Time;

use super::Outcome;

const TAIL_POINTS: usize = 120;
const PERIODS: usize = 60;
const DAY: f64 = 86_400.0;

/// Points (x, y) in order of x.
pub type Curve = Vec<(f64, f64)>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Curves {
    /// The share of jobs whose bounded slowdown is at least x.
    pub slowdown: Curve,
    /// The share of jobs that waited at least x seconds.
    pub wait: Curve,
    /// The share of CPUs that were busy round day x, up to the last submission.
    pub utilization: Curve,
}

impl Curves {
    /// The distributions are of the `judged` jobs; utilization counts `all` that ran on the `cpus`.
    pub fn of(judged: &[Outcome], all: &[Outcome], cpus: u64) -> Self {
        Self {
            slowdown: tail(judged.iter().map(Outcome::bsld).collect()),
            wait: tail(judged.iter().map(|outcome| outcome.wait() as f64).collect()),
            utilization: utilization(all, cpus),
        }
    }
}

/// Sampled evenly on a logarithmic axis, from 1 to the largest value.
fn tail(mut values: Vec<f64>) -> Curve {
    values.sort_unstable_by(f64::total_cmp);
    let Some(&largest) = values.last().filter(|largest| **largest >= 1.0) else { return Curve::new() };
    let share_from = |x| 1.0 - values.partition_point(|value| *value < x) as f64 / values.len() as f64;
    let xs = (0..=TAIL_POINTS).map(|step| largest.powf(step as f64 / TAIL_POINTS as f64).min(largest));
    xs.map(|x| (x, share_from(x))).collect()
}

fn utilization(outcomes: &[Outcome], cpus: u64) -> Curve {
    let submits = || outcomes.iter().map(|outcome| outcome.submit);
    let (Some(first), Some(last)) = (submits().min(), submits().max()) else { return Curve::new() };
    let period = ((last - first) / PERIODS as Time).max(1);
    let mut work = [0.0; PERIODS];
    for outcome in outcomes {
        let (start, end) = (outcome.start - first, outcome.end() - first);
        for index in start / period..=(end / period).min(PERIODS as Time - 1) {
            let overlap = end.min((index + 1) * period) - start.max(index * period);
            work[index as usize] += overlap as f64 * f64::from(outcome.cpus);
        }
    }
    let (period, cpus) = (period as f64, cpus.max(1) as f64);
    (0..).zip(work).map(|(index, work)| ((f64::from(index) + 0.5) * period / DAY, work / (period * cpus))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn curves_show_tails_and_busy_periods() {
        let outcomes =
            [Outcome { submit: 0, start: 0, run: 305, cpus: 4 }, Outcome { submit: 600, start: 700, run: 50, cpus: 1 }];
        let curves = Curves::of(&outcomes, &outcomes, 8);
        assert_eq!((curves.slowdown[0], curves.slowdown[TAIL_POINTS]), ((1.0, 1.0), (3.0, 0.5)));
        assert_eq!(curves.wait[TAIL_POINTS], (100.0, 0.5));
        assert_eq!([29, 30, 31].map(|index| curves.utilization[index].1), [0.5, 0.25, 0.0]);
    }
}
