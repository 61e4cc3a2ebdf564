//! How much a figure varies: over seeds, or among those who share a federation.

use serde::Serialize;

use super::mean;

/// A mean over seeds, with half the width of its 95% confidence interval if there were several.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Spread {
    pub mean: f64,
    pub ci95: Option<f64>,
}

impl Spread {
    pub fn of(values: &[f64]) -> Self {
        let mean = mean(values.iter().copied());
        let count = values.len() as f64;
        let variance = values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (count - 1.0);
        Self { mean, ci95: (values.len() > 1).then(|| student_t(values.len() - 1) * (variance / count).sqrt()) }
    }
}

/// The 97.5th percentile of Student's t: from the table, then by Fisher's expansion, which is within 0.2%.
fn student_t(freedom: usize) -> f64 {
    let inverse = 1.0 / freedom as f64;
    let table = [12.706, 4.303, 3.182, 2.776, 2.571, 2.447];
    table.get(freedom - 1).copied().unwrap_or(1.96 + inverse * (2.372 + inverse * (2.823 + inverse * 2.556)))
}

/// Jain's fairness index: 1 when all values are equal, down to 1/n when one has everything.
pub fn jain_index(values: &[f64]) -> f64 {
    let squares = mean(values.iter().map(|value| value * value));
    if squares > 0.0 { mean(values.iter().copied()).powi(2) / squares } else { 1.0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn intervals_follow_students_t() {
        assert_eq!(Spread::of(&[4.0]), Spread { mean: 4.0, ci95: None });
        assert_eq!(Spread::of(&[1.0, 3.0]), Spread { mean: 2.0, ci95: Some(12.706) });
        assert!((student_t(9) - 2.262).abs() < 0.003 && (student_t(30) - 2.042).abs() < 0.003);
    }

    #[test]
    fn fairness_runs_from_one_over_n_to_one() {
        assert_eq!((jain_index(&[3.0, 3.0]), jain_index(&[8.0, 0.0, 0.0, 0.0])), (1.0, 0.25));
    }
}
