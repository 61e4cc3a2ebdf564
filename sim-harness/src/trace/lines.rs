//! A file as numbered lines of text, whether gzipped or not, and whatever its line endings.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;

use super::{Fault, TraceError};

const LONGEST_LINE: u64 = 4 << 20;
const MOST_LINES: u64 = 50_000_000;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

pub struct Lines {
    source: BufReader<Box<dyn Read>>,
    bytes: Vec<u8>,
    text: String,
    /// Of the line in `text`; `None` at the end of the file.
    number: Option<u64>,
    peeked: bool,
}

/// A file's text, unpacked if it is gzipped.
pub fn open(path: &Path) -> io::Result<Box<dyn Read>> {
    let mut file = BufReader::with_capacity(1 << 16, File::open(path)?);
    let is_gzipped = file.fill_buf()?.starts_with(&GZIP_MAGIC);
    let bytes: Box<dyn Read> = if is_gzipped { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
    Ok(Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)))
}

impl Lines {
    /// Gives a file's lines to `parse`, and pins its fault on the line that it read last.
    pub fn read<T>(path: &Path, parse: impl FnOnce(&mut Self) -> Result<T, Fault>) -> Result<T, TraceError> {
        let located = |line, fault| TraceError { path: path.into(), line, fault };
        let mut lines = Self::open(path).map_err(|error| located(None, error.into()))?;
        parse(&mut lines).map_err(|fault| located(lines.number, fault))
    }

    /// The next line that holds anything but separators, trimmed.
    pub fn next(&mut self) -> Result<Option<&str>, Fault> {
        self.peek()?;
        self.peeked = false;
        Ok(self.current())
    }

    pub fn peek(&mut self) -> Result<Option<&str>, Fault> {
        while !self.peeked {
            self.advance()?;
            self.peeked = self.number.is_none() || self.text.bytes().any(|byte| !b" \t,;|:\"".contains(&byte));
        }
        Ok(self.current())
    }

    fn current(&self) -> Option<&str> {
        self.number.map(|_| self.text.trim_matches(' '))
    }

    fn open(path: &Path) -> io::Result<Self> {
        let source = BufReader::with_capacity(1 << 16, open(path)?);
        Ok(Self { source, bytes: Vec::new(), text: String::new(), number: Some(0), peeked: false })
    }

    /// Up to and including a CR or an LF. CRLF is one ending.
    fn read_line(&mut self) -> io::Result<()> {
        self.bytes.clear();
        while self.bytes.len() as u64 <= LONGEST_LINE {
            let buffer = self.source.fill_buf()?;
            let ending = memchr::memchr2(b'\r', b'\n', buffer);
            let length = ending.map_or(buffer.len(), |ending| ending + 1);
            self.bytes.extend_from_slice(&buffer[..length]);
            self.source.consume(length);
            if ending.is_some() || length == 0 {
                break;
            }
        }
        if self.bytes.ends_with(b"\r") && self.source.fill_buf()?.starts_with(b"\n") {
            self.source.consume(1);
        }
        Ok(())
    }

    fn advance(&mut self) -> Result<(), Fault> {
        self.number = self.number.map(|number| number + 1);
        self.read_line()?;
        match self.number {
            _ if self.bytes.is_empty() => self.number = None,
            _ if self.bytes.len() as u64 > LONGEST_LINE => return Err(Fault::LineTooLong(LONGEST_LINE)),
            Some(number) if number > MOST_LINES => return Err(Fault::TooManyLines(MOST_LINES)),
            _ => {}
        }
        self.text.clear();
        // The strict check is several times faster, and nearly every line passes it.
        let text = str::from_utf8(&self.bytes).map_or_else(|_| String::from_utf8_lossy(&self.bytes), Into::into);
        self.text.push_str(text.trim_end_matches(['\r', '\n']));
        Ok(())
    }
}
