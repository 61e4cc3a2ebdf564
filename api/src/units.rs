//! Times and sizes as batch systems write them, in scripts, in their commands' output and in accounting records.

use crate::Seconds;

/// Reads `[[hours:]minutes:]seconds`, or Slurm's `days-hours[:minutes[:seconds]]`. Grid Engine lets a part be empty,
/// as in `26::`. Words such as `UNLIMITED` give `None`.
pub fn seconds(text: &str) -> Option<Seconds> {
    const UNITS: [Seconds; 3] = [3600, 60, 1];
    let whole = |digits: &str| digits.parse::<u32>().ok().map(Seconds::from);
    let unused = (UNITS.len() - 1).checked_sub(text.matches(':').count())?;
    let (days, clock, units) = match text.split_once('-') {
        Some((days, clock)) => (whole(days)?, clock, &UNITS[..]),
        None => (0, text, &UNITS[unused..]),
    };
    let parts = clock.split(':').zip(units).filter(|(part, _)| !part.is_empty());
    let within_day: Seconds = parts.map(|(part, unit)| Some(whole(part)? * unit)).sum::<Option<_>>()?;
    clock.contains(|letter| letter != ':').then_some(days * 86_400 + within_day)
}

/// Reads a size such as `23.5G` or `4096kb`. Units are powers of 1024, and a bare number is bytes.
pub fn bytes(text: &str) -> Option<u64> {
    // parse-size can overflow as it rounds off a 21st digit.
    let text = Some(text).filter(|text| text.bytes().filter(u8::is_ascii_digit).count() <= 20)?;
    parse_size::Config::new().with_binary().parse_size(text).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_counts_from_its_seconds_unless_it_has_days() {
        let cases = [("90", 90), ("30:00", 1800), ("49:00:05", 176_405), ("26::", 93_600), ("1-02", 93_600)];
        for (text, expected) in cases.into_iter().chain([("1-02:30", 95_400), ("2-01:00:05", 176_405)]) {
            assert_eq!(seconds(text), Some(expected), "{text}");
        }
        for text in ["", "::", "UNLIMITED", "-5", "1-", "1-2-3", "1:2:3:4", "1.5", "99999999999"] {
            assert_eq!(seconds(text), None, "{text}");
        }
    }

    #[test]
    fn sizes_are_binary() {
        assert_eq!(["1.5G", "4096kb", "100", "lots"].map(bytes), [Some(3 << 29), Some(4 << 20), Some(100), None]);
        assert_eq!(bytes("18446744073709551615.5G"), None);
    }
}
