//! What a job says of its own progress, by writing one line to the file that `GRIDMOOT_PROGRESS` names.

use std::fmt;

use gridmoot_api::id::AttemptId;
use serde::{Deserialize, Serialize};

use super::{Part, Workplace};

/// A job may append its reports, so only the file's end is read.
const TAIL_BYTES: u64 = 256;

/// One report. Its text form is the line that a job writes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Headway {
    /// The share of its work that is done, from 0 to 1.
    pub done: f64,
    /// Its speed-up over the number of CPUs that it has.
    pub efficiency: Option<f64>,
}

impl Headway {
    /// The last whole line, if it is a report: a file that is being rewritten may hold half of one.
    fn last_in(text: &str) -> Option<Self> {
        let share = |word: &str| {
            let (number, scale) = word.strip_suffix('%').map_or((word, 1.0), |percent| (percent, 100.0));
            // Some locales print a decimal comma.
            Some(number.replace(',', ".").parse::<f64>().ok()? / scale)
                .filter(|share| (0.0..f64::INFINITY).contains(share))
        };
        let mut words = text.rsplit_once('\n')?.0.trim_end().lines().last()?.split_whitespace();
        let done = share(words.next()?).filter(|&done| done <= 1.0)?;
        Some(Self { done, efficiency: words.next().and_then(share) })
    }
}

impl fmt::Display for Headway {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.6}", self.done)?;
        self.efficiency.map_or(Ok(()), |efficiency| write!(f, " {efficiency:.6}"))
    }
}

impl Workplace {
    /// The attempt's latest report.
    pub fn headway(&self, attempt: AttemptId) -> Option<Headway> {
        let tail = self.read(attempt, Part::Progress, |length| length.saturating_sub(TAIL_BYTES), TAIL_BYTES).ok()?;
        Headway::last_in(&String::from_utf8_lossy(&tail))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_whole_line_counts_however_its_shares_are_spelt() {
        for text in ["0.25 0.5\n", "0.1\n25% 50%\r\n\n0.", " .25\t0,5 \n"] {
            assert_eq!(Headway::last_in(text), Some(Headway { done: 0.25, efficiency: Some(0.5) }), "{text:?}");
        }
        for text in ["", "0.2", "25\n", "-1\n", "nan\n", "half\n"] {
            assert_eq!(Headway::last_in(text), None, "{text:?}");
        }
    }
}
