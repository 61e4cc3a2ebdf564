//! The numbers, dates, durations and sizes that accounting records are made of.

use chrono::{DateTime, NaiveDateTime};
use csv::StringRecord;
use gridmoot_api::{Seconds, Time, units};

use super::{Fault, TraceId};

/// Above any time or count in a real record, and low enough that sums of them cannot overflow.
const LARGEST: i64 = 10_000_000_000_000;

/// A line of words above the data, as against a record that is damaged.
pub fn is_title(line: &str) -> bool {
    line.split(|letter: char| !letter.is_ascii_digit()).filter(|digits| !digits.is_empty()).count() < 10
}

/// Splits one line as a spreadsheet would. Batch systems quote nothing, so a `"` in their own output is plain text.
pub fn split(line: &str, separator: u8) -> Result<StringRecord, Fault> {
    if !line.contains('"') || (b"|:".contains(&separator) && !line.starts_with('"')) {
        return Ok(line.split(char::from(separator)).map(str::trim).collect());
    }
    let mut builder = csv::ReaderBuilder::new();
    builder.delimiter(separator).trim(csv::Trim::All);
    Ok(builder.from_reader(line.as_bytes()).headers()?.clone())
}

/// A number, rounded. One that is negative or left out is unknown.
#[inline]
pub fn number(field: &'static str, text: &str) -> Result<Option<i64>, Fault> {
    let decimal = || text.parse::<f64>().ok().filter(|value| value.is_finite()).map(|value| value.round() as i64);
    match text.parse().ok().or_else(decimal) {
        Some(value) if value <= LARGEST => Ok((value >= 0).then_some(value)),
        Some(_) => Err(Fault::value(field, text, "below 10^13")),
        None if text.is_empty() => Ok(None),
        None => Err(Fault::value(field, text, "a number")),
    }
}

/// A count of CPUs or the like; 0 if unknown.
#[inline]
pub fn count(field: &'static str, text: &str) -> Result<u32, Fault> {
    u32::try_from(number(field, text)?.unwrap_or(0)).map_err(|_| Fault::value(field, text, "below 2^32"))
}

/// `17`, Slurm's `17_3` and `17+3`, or PBS's `17[3].server`.
pub fn job_id(text: &str) -> Result<TraceId, Fault> {
    if let Ok(number) = text.parse::<u64>() {
        return Ok(number.into());
    }
    let local = text.split('.').next().unwrap_or(text);
    let (number, element) = local.split_once(['_', '+', '[']).unwrap_or((local, ""));
    let number = number.parse().map_err(|_| Fault::value("the job id", text, "a job number"))?;
    Ok(TraceId { number, element: element.trim_end_matches(']').parse().ok() })
}

/// Unix time or a date that can be read only one way. Slurm's words for "not yet" are unknown.
pub fn moment(field: &'static str, text: &str) -> Result<Option<Time>, Fault> {
    const SPELLINGS: [&str; 6] = [
        "%Y-%m-%dT%H:%M:%S%.f",
        "%Y-%m-%d %H:%M:%S%.f",
        "%Y/%m/%d %H:%M:%S",
        "%d.%m.%Y %H:%M:%S",
        "%d %b %Y %H:%M:%S",
        "%c",
    ];
    if is_one_of(text, &["", "Unknown", "None"]) {
        return Ok(None);
    }
    let local = SPELLINGS.iter().find_map(|spelling| NaiveDateTime::parse_from_str(text, spelling).ok());
    (local.map(|time| time.and_utc().timestamp()))
        .or_else(|| DateTime::parse_from_rfc3339(text).ok().map(|time| time.timestamp()))
        .or_else(|| text.parse::<u32>().ok().map(Time::from))
        .map(Some)
        .ok_or_else(|| Fault::value(field, text, "a time such as 2024-01-31T09:30:00, or Unix seconds"))
}

/// `[DD-][HH:]MM:SS`, or plain seconds. Words for "no limit" are unknown.
pub fn duration(field: &'static str, text: &str) -> Result<Option<Seconds>, Fault> {
    if is_one_of(text, &["", "UNLIMITED", "INFINITY", "Partition_Limit", "INVALID"]) {
        return Ok(None);
    }
    units::seconds(text).map(Some).ok_or_else(|| Fault::value(field, text, "a duration such as 1-02:30:00"))
}

/// A size such as `62.5G` or `1993mb`, in MiB. One that makes no sense is 0, as a job can be replayed without it.
pub fn megabytes(text: &str) -> u32 {
    units::bytes(text).and_then(|bytes| u32::try_from(bytes >> 20).ok()).unwrap_or(0)
}

/// The value of the first `key=value` among `pairs`.
pub fn value_of<'a>(key: &str, mut pairs: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    pairs.find_map(|pair| pair.strip_prefix(key)?.strip_prefix('='))
}

fn is_one_of(text: &str, words: &[&str]) -> bool {
    words.iter().any(|word| word.eq_ignore_ascii_case(text))
}
