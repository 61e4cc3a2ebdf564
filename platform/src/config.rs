//! Files of settings and of secrets.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;

/// Reads a TOML file. An error names the file and the line.
pub fn load<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let text = read_text(path)?;
    toml::from_str(&text).map_err(|error| {
        // The parser's own rendering quotes the line, which may hold a password.
        let line = error.span().map_or(1, |span| 1 + text[..span.start].matches('\n').count());
        anyhow::anyhow!("{}, line {line}: {}", path.display(), error.message())
    })
}

/// Reads a file that holds one secret and nothing else but white space.
pub fn read_secret(path: &Path) -> Result<String> {
    let secret = read_text(path)?.trim().to_owned();
    ensure!(!secret.is_empty(), "{} is empty", path.display());
    ensure!(!secret.contains(char::is_whitespace), "{} must hold the token alone", path.display());
    Ok(secret)
}

/// Replaces a file, whole and durably, with one that only this account can read.
pub fn write_secret(path: &Path, content: &str) -> Result<()> {
    let write = || -> std::io::Result<()> {
        let path = std::path::absolute(path)?;
        let folder = path.parent().unwrap_or(&path);
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(content.as_bytes())?;
        file.as_file().sync_all()?;
        file.persist(&path)?;
        std::fs::File::open(folder)?.sync_all()
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Reads UTF-8, or whatever a byte-order mark announces.
pub fn read_text(path: &Path) -> Result<String> {
    std::fs::File::open(path)
        .and_then(|file| {
            std::io::read_to_string(encoding_rs_io::DecodeReaderBytesBuilder::new().strip_bom(true).build(file))
        })
        .with_context(|| format!("cannot read {}", path.display()))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[derive(Debug, serde::Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Settings {
        port: u16,
    }

    #[test]
    fn a_wrong_setting_names_its_line_and_does_not_quote_it() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("site.toml");
        std::fs::write(&path, "\u{feff}# north\r\nport = 1\r\n").unwrap();
        assert_eq!(load::<Settings>(&path).unwrap().port, 1);

        std::fs::write(&path, "port = 1\n\npasword = 'hunter2'\n").unwrap();
        let error = load::<Settings>(&path).unwrap_err().to_string();
        assert!(error.contains("site.toml, line 3: unknown field `pasword`") && !error.contains("hunter2"), "{error}");
    }

    #[test]
    fn a_secret_is_private_and_reads_back_without_its_newline() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("token");
        write_secret(&path, "abc\n").unwrap();
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        assert_eq!(read_secret(&path).unwrap(), "abc");
    }
}
