//! Amounts as people type them.

/// A duration such as `90m`, `1h30m` or `2days`, in whole seconds.
pub fn seconds(text: &str) -> Result<u32, String> {
    let duration =
        humantime::parse_duration(text).map_err(|error| format!("{error}; write it as 90s, 10m or 2h30m"))?;
    u32::try_from(duration.as_millis().div_ceil(1000)).map_err(|_| "too long".into())
}

/// A size such as `8G` or `512MiB`, in MiB. Units are powers of 1024, as batch systems have them.
pub fn mebibytes(text: &str) -> Result<u64, String> {
    // Batch systems disagree on what a bare number means.
    if text != "0" && !text.ends_with(char::is_alphabetic) {
        return Err("give a unit, as in 512M or 8G".into());
    }
    let bytes = parse_size::Config::new().with_binary().parse_size(text);
    bytes.map(|bytes| bytes.div_ceil(1 << 20)).map_err(|error| format!("{error}; write it as 512M or 8G"))
}

/// `NAME=VALUE`.
pub fn pair<T: std::str::FromStr<Err: std::fmt::Display>>(text: &str) -> Result<(String, T), String> {
    let (name, value) = text.split_once('=').ok_or("write it as NAME=VALUE")?;
    Ok((name.to_owned(), value.parse().map_err(|error: T::Err| error.to_string())?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_are_read_and_a_bare_number_is_refused() {
        assert_eq!(["90m", "1h30m", "1.5h"].map(seconds), [Ok(5400), Ok(5400), Ok(5400)]);
        assert_eq!(["8G", "8gb", "8 GiB", "8192M"].map(mebibytes), [Ok(8192), Ok(8192), Ok(8192), Ok(8192)]);
        assert!(seconds("90").is_err() && mebibytes("8000").is_err());
    }
}
