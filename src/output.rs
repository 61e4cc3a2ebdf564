//! How commands print: tables for people, JSON for programs, and causes on standard error.

use std::fmt::Display;
use std::fs::File;
use std::io::{ErrorKind, IsTerminal, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::process::ExitCode;

use anyhow::Result;
use comfy_table::{Attribute, Cell, ContentArrangement, Table, presets};
use gridmoot_api::client::ClientError;
pub use gridmoot_plot::text::{duration, mebibytes, plural, seconds};
use serde::Serialize;

/// The `--json` flag of a command that reports.
#[derive(clap::Args, Clone, Copy)]
pub struct Format {
    /// Print only JSON on standard output
    #[arg(long, global = true, display_order = 100)]
    pub json: bool,
}

impl Format {
    /// Prints `value` as JSON, or else whatever `for_people` makes of it.
    pub fn print<T: Serialize, D: Display>(self, value: &T, for_people: impl FnOnce(&T) -> D) -> Result<()> {
        if self.json { line(serde_json::to_string_pretty(value)?) } else { line(for_people(value)) }
    }

    /// The same for a token. A file that it is sent to is first closed to other accounts, where its owner may do that.
    pub fn print_secret<T: Serialize, D: Display>(self, value: &T, for_people: impl FnOnce(&T) -> D) -> Result<()> {
        let stdout = File::from(std::io::stdout().as_fd().try_clone_to_owned()?);
        if stdout.metadata()?.is_file() && stdout.set_permissions(PermissionsExt::from_mode(0o600)).is_err() {
            note("other accounts may be able to read the file that this token goes to");
        }
        self.print(value, for_people)
    }
}

/// Unlike `println!`, this does not panic when the reader has gone.
pub fn line(text: impl Display) -> Result<()> {
    bytes(format!("{text}\n").as_bytes())
}

pub fn bytes(bytes: &[u8]) -> Result<()> {
    let mut stdout = std::io::stdout().lock();
    stdout.write_all(bytes)?;
    Ok(stdout.flush()?)
}

/// A remark for people, kept off standard output.
pub fn note(text: impl Display) {
    writeln!(std::io::stderr(), "{}", console::style(text).for_stderr().dim()).ok();
}

/// Reports a command's error. A reader that has gone, as `head` does, is not one.
pub fn failure(error: anyhow::Error) -> ExitCode {
    if error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    writeln!(std::io::stderr(), "{} {}", console::style("error:").for_stderr().red().bold(), cause(&error)).ok();
    ExitCode::FAILURE
}

/// An error with its causes, less the layers of the HTTP client between a failed call and its root.
pub fn cause(error: &anyhow::Error) -> String {
    let mut causes = Vec::new();
    for layer in error.chain() {
        if let Some(ClientError::Transport(call)) = layer.downcast_ref() {
            let place = call.url().map(|url| format!(" at {}", url.origin().ascii_serialization()));
            causes.extend([format!("{layer}{}", place.unwrap_or_default()), error.root_cause().to_string()]);
            break;
        }
        causes.push(layer.to_string());
    }
    causes.join(": ")
}

/// A table without rules. Rows stay on one line each, so that `grep` and `awk` can read them.
pub fn table<C: Into<Cell>>(header: &[&str], rows: impl IntoIterator<Item = impl IntoIterator<Item = C>>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_content_arrangement(ContentArrangement::Disabled);
    if !header.is_empty() {
        table.set_header(header.iter().map(|title| Cell::new(title).add_attribute(Attribute::Bold)));
    }
    if !std::io::stdout().is_terminal() || !console::colors_enabled() {
        table.force_no_tty();
    }
    table.add_rows(rows.into_iter().map(|row| row.into_iter().map(Into::into).collect::<Vec<Cell>>()));
    table.column_iter_mut().for_each(|column| {
        column.set_padding((0, 2));
    });
    table.trim_fmt()
}

/// Users' text with its control characters escaped, so that it cannot drive a terminal.
pub fn inert(text: &str) -> String {
    let escaped = |letter: char| if letter.is_control() { letter.escape_default().to_string() } else { letter.into() };
    text.chars().map(escaped).collect()
}

/// A value, or a dash for none.
pub fn or_dash(value: Option<impl Display>) -> String {
    value.map_or_else(|| "-".into(), |value| value.to_string())
}

/// A moment in UTC, to the second.
pub fn moment(at: gridmoot_api::Timestamp) -> String {
    at.to_rfc3339_opts(chrono::SecondsFormat::Secs, true)
}

/// The time from one moment to another, or to now.
pub fn elapsed(from: gridmoot_api::Timestamp, to: Option<gridmoot_api::Timestamp>) -> String {
    duration((to.unwrap_or_else(chrono::Utc::now) - from).to_std().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_drive_a_terminal() {
        assert_eq!(inert("é\u{1b}[2J\n"), "é\\u{1b}[2J\\n");
    }
}
