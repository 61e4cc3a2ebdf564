//! Values as people type them on the command line.

use std::str::FromStr;

use chrono::NaiveDate;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use strum::VariantArray;
use url::Url;

/// A duration such as `90m`, `1h30m` or `01:30:00`, in whole seconds.
pub fn seconds(text: &str) -> Result<u32, String> {
    // Batch systems disagree on what a bare number means, and people on whether `1:30` starts with hours.
    let is_clock = text.matches(':').count() == 2 || text.contains('-');
    let seconds = match is_clock {
        true => gridmoot_api::units::seconds(text).map(|seconds| seconds as u128),
        // In capitals, `10M` would be ten months.
        false => humantime::parse_duration(&text.to_lowercase()).ok().map(|time| time.as_millis().div_ceil(1000)),
    };
    u32::try_from(seconds.ok_or("write it as 90s, 10m, 2h30m, 3d or 02:30:00")?).map_err(|_| "too long".into())
}

/// A size such as `8G` or `512MiB`, in MiB. Units are powers of 1024, as batch systems have them.
pub fn mebibytes(text: &str) -> Result<u64, String> {
    // Batch systems disagree on what a bare number means.
    if text != "0" && !text.ends_with(char::is_alphabetic) {
        return Err("give a unit, as in 512M or 8G".into());
    }
    let bytes = gridmoot_api::units::bytes(text).ok_or("write it as 512M or 8G")?;
    Ok(bytes.div_ceil(1 << 20))
}

/// `NAME=VALUE`.
pub fn pair<T: FromStr<Err: std::fmt::Display>>(text: &str) -> Result<(String, T), String> {
    let (name, value) = text.split_once('=').ok_or("write it as NAME=VALUE")?;
    Ok((name.to_owned(), value.parse().map_err(|error: T::Err| error.to_string())?))
}

pub fn date(text: &str) -> Result<NaiveDate, &'static str> {
    text.parse().or(Err("write a date as 2027-01-31"))
}

/// A broker's address.
pub fn url(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or("write it as https://HOST:PORT, or http://127.0.0.1:PORT")
}

/// One of an enum's names, which help and errors list.
pub fn named<T>() -> impl TypedValueParser<Value = T>
where
    T: VariantArray + ToString + FromStr<Err = strum::ParseError> + Clone + Send + Sync,
{
    let names = T::VARIANTS.iter().map(|variant| &*variant.to_string().leak());
    PossibleValuesParser::new(names).try_map(|name| name.parse())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_are_read_and_a_bare_number_is_refused() {
        assert_eq!(["90m", "90M", "1h30m", "1.5h", "01:30:00", "0-1:30"].map(seconds), [const { Ok(5400) }; 6]);
        assert_eq!(["8G", "8gb", "8 GiB", "8192M"].map(mebibytes), [Ok(8192), Ok(8192), Ok(8192), Ok(8192)]);
        assert!(seconds("90").is_err() && seconds("1:30").is_err() && mebibytes("8000").is_err());
    }
}
