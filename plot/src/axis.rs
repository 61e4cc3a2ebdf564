//! An axis: what it spans, where its ticks fall and how they read.

use std::ops::Range;

use chrono::DateTime;
use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, Ranged, ValueFormatter};
use plotters::coord::types::RangedCoordf64;

use crate::text;

const HOUR: f64 = 3600.0;
const DAY: f64 = 24.0 * HOUR;
/// The steps between ticks that measure time.
const ROUND_SECONDS: [f64; 16] = [
    1.0,
    5.0,
    15.0,
    30.0,
    60.0,
    120.0,
    300.0,
    600.0,
    900.0,
    1800.0,
    HOUR,
    2.0 * HOUR,
    3.0 * HOUR,
    6.0 * HOUR,
    12.0 * HOUR,
    DAY,
];
/// The ticks of a logarithmic axis of time.
const LANDMARK_SECONDS: [f64; 8] = [1.0, 10.0, 60.0, 600.0, HOUR, 6.0 * HOUR, DAY, 7.0 * DAY];

/// What an axis measures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Amount,
    /// Whole things, such as jobs.
    Count,
    /// From 0 to 100.
    Percent,
    Bytes,
    /// A length of time.
    Seconds,
    /// Unix seconds, shown in UTC.
    Clock,
}

/// How one coordinate is shown. It spans whatever the series hold.
#[derive(Clone, Copy, Debug)]
pub struct Axis<'a> {
    /// It may be empty.
    pub label: &'a str,
    pub unit: Unit,
    /// An axis of time then starts at a second, and draws what is shorter there.
    pub logarithmic: bool,
}

impl<'a> Axis<'a> {
    pub const fn linear(label: &'a str, unit: Unit) -> Self {
        Self { label, unit, logarithmic: false }
    }

    pub const fn logarithmic(label: &'a str, unit: Unit) -> Self {
        Self { label, unit, logarithmic: true }
    }

    /// `headroom` multiplies the largest value.
    pub(crate) fn spanning(self, values: impl Iterator<Item = f64> + Clone, headroom: f64) -> Scale {
        let finite = values.filter(|value| value.is_finite());
        let low = match self.unit {
            Unit::Seconds if self.logarithmic => 1.0,
            _ if self.logarithmic => {
                let least = finite.clone().filter(|&value| value > 0.0).reduce(f64::min).unwrap_or(1.0);
                decades(&[1.0, 2.0, 5.0]).take_while(|&tick| tick <= least).last().unwrap_or(least)
            }
            Unit::Clock => finite.clone().reduce(f64::min).unwrap_or_default(),
            _ => finite.clone().fold(0.0, f64::min),
        };
        let high = finite.fold(low, f64::max) * headroom;
        let high = match self.unit {
            _ if self.logarithmic => high.max(low * if self.unit == Unit::Seconds { 10.0 } else { 2.0 }),
            Unit::Amount if high > low => high,
            _ => high.max(low + 1.0),
        };
        Scale { unit: self.unit, logarithmic: self.logarithmic, low, high }
    }
}

/// The given multiples of each power of ten, rising.
fn decades(multiples: &[f64]) -> impl Iterator<Item = f64> {
    (-4..16).flat_map(move |power| multiples.iter().map(move |multiple| multiple * 10f64.powi(power)))
}

/// An axis that has been fitted to its values.
pub(crate) struct Scale {
    unit: Unit,
    logarithmic: bool,
    low: f64,
    high: f64,
}

impl Ranged for Scale {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, (start, end): (i32, i32)) -> i32 {
        let part = match self.logarithmic {
            true => (value.max(self.low) / self.low).ln() / (self.high / self.low).ln(),
            false => (value - self.low) / (self.high - self.low),
        };
        start + (part * f64::from(end - start)).round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        let most = hint.max_num_points();
        let mut ticks = match (self.unit, self.logarithmic) {
            _ if most == 0 => Vec::new(),
            (Unit::Seconds, true) => LANDMARK_SECONDS.to_vec(),
            (_, true) if self.high / self.low > 100.0 => decades(&[1.0]).collect(),
            (_, true) => decades(&[1.0, 2.0, 5.0]).collect(),
            (Unit::Seconds | Unit::Clock, false) => {
                let least = (self.high - self.low) / most as f64;
                let step = ROUND_SECONDS.into_iter().find(|&step| step >= least).unwrap_or((least / DAY).ceil() * DAY);
                (0..=most).map(|tick| ((self.low / step).ceil() + tick as f64) * step).collect()
            }
            (_, false) => RangedCoordf64::from(self.range()).key_points(most),
        };
        ticks.retain(|tick| (self.low..=self.high).contains(tick) && (self.unit != Unit::Count || tick.fract() == 0.0));
        ticks
    }

    fn range(&self) -> Range<f64> {
        self.low..self.high
    }
}

impl ValueFormatter<f64> for Scale {
    fn format_ext(&self, &value: &f64) -> String {
        match self.unit {
            Unit::Amount | Unit::Count => text::amount(value),
            Unit::Percent => format!("{}%", text::amount(value)),
            Unit::Bytes => format!("{}B", text::amount(value)),
            Unit::Seconds => text::seconds(value),
            Unit::Clock => {
                let pattern = match self.high - self.low {
                    _ if value % DAY == 0.0 => "%b %-d",
                    ..=180.0 => "%H:%M:%S",
                    _ => "%H:%M",
                };
                DateTime::from_timestamp(value as i64, 0).unwrap_or_default().format(pattern).to_string()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(axis: Axis<'_>, values: [f64; 2]) -> Vec<String> {
        let scale = axis.spanning(values.into_iter(), 1.0);
        scale.key_points(5).iter().map(|tick| scale.format_ext(tick)).collect()
    }

    #[test]
    fn ticks_fall_on_round_values() {
        assert_eq!(
            labels(Axis::linear("", Unit::Clock), [DAY - 1000.0, DAY + 1900.0]),
            ["23:50", "Jan 2", "00:10", "00:20", "00:30"]
        );
        assert_eq!(labels(Axis::logarithmic("", Unit::Seconds), [0.0, 700.0]), ["1s", "10s", "1m", "10m"]);
        assert_eq!(labels(Axis::logarithmic("", Unit::Percent), [0.03, 100.0]), ["0.1%", "1%", "10%", "100%"]);
        assert_eq!(labels(Axis::logarithmic("", Unit::Bytes), [700.0, 3000.0]), ["500B", "1kB", "2kB"]);
        assert_eq!(labels(Axis::linear("", Unit::Count), [0.0, f64::NAN]), ["0", "1"]);
    }
}
