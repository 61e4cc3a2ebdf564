//! Amounts as people read them, on an axis, on a page, in a terminal or in a spreadsheet.

use std::borrow::Cow;
use std::time::Duration;

/// A length of time in its two largest units, as in `2h 5m`. The largest is the day, as months differ in length.
pub fn duration(duration: Duration) -> String {
    const DAY: u64 = 86_400;
    let rounded = match duration.as_secs() {
        0 => Duration::from_millis(duration.subsec_millis().into()),
        seconds @ ..DAY => Duration::from_secs(seconds),
        seconds if seconds % DAY < 3600 => return format!("{}d", seconds / DAY),
        seconds => return format!("{}d {}h", seconds / DAY, seconds % DAY / 3600),
    };
    humantime::format_duration(rounded).to_string().split(' ').take(2).collect::<Vec<_>>().join(" ")
}

/// As [`duration`]. What is negative counts as none.
pub fn seconds(seconds: f64) -> String {
    duration(Duration::try_from_secs_f64(seconds).unwrap_or_default())
}

/// A whole number with its thousands marked, as in `12,345`.
pub fn count(count: u64) -> String {
    match count {
        0..1000 => count.to_string(),
        _ => format!("{},{:03}", self::count(count / 1000), count % 1000),
    }
}

/// As in `1 job` and `2 jobs`.
pub fn plural(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

/// A size in MiB, in the unit that suits it.
pub fn mebibytes(mebibytes: u64) -> String {
    bytesize::ByteSize(mebibytes.saturating_mul(1 << 20)).to_string()
}

/// An amount to about three figures, as in `0.25`, `12.5` or `1.2M`.
pub fn amount(amount: f64) -> String {
    let unit = [(1e9, "G"), (1e6, "M"), (1e3, "k")].into_iter().find(|(size, _)| amount.abs() >= *size);
    let (size, suffix) = unit.unwrap_or((1.0, ""));
    let scaled = amount / size;
    let precision = 10f64.powf((2.0 - scaled.abs().log10().floor()).min(4.0));
    format!("{}{suffix}", (scaled * precision).round() / precision)
}

/// A cell of CSV. A spreadsheet takes one that starts like a formula for one, unless an apostrophe comes first.
pub fn csv_cell(text: &str) -> Cow<'_, str> {
    if text.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{text}").into() } else { text.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_are_short() {
        assert_eq!([0.012_345, 7512.9, -1.0].map(seconds), ["12ms", "2h 5m", "0s"]);
        assert_eq!([7_776_000.0, 93_659.0].map(seconds), ["90d", "1d 2h"]);
        assert_eq!([0, 999, 1_002_003].map(count), ["0", "999", "1,002,003"]);
        assert_eq!([0.0, 0.1 + 0.2, 12.549, 1_234_000.0].map(amount), ["0", "0.3", "12.5", "1.23M"]);
    }
}
