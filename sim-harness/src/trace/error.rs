//! Why a trace could not be read, and where.

use std::io;
use std::path::PathBuf;

/// A fault, with the file and line at which it was met.
#[derive(Debug, thiserror::Error)]
#[error("{}{}: {fault}", path.display(), line.map(|line| format!(", line {line}")).unwrap_or_default())]
pub struct TraceError {
    pub path: PathBuf,
    pub line: Option<u64>,
    pub fault: Fault,
}

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Csv(#[from] csv::Error),
    #[error("this is not a record of SWF, GWF, `sacct --parsable2`, or PBS or Grid Engine accounting")]
    UnknownFormat,
    #[error("found no jobs in SWF, GWF, `sacct --parsable2`, or PBS or Grid Engine accounting")]
    NoJobs,
    #[error("the line is longer than {0} bytes")]
    LineTooLong(u64),
    #[error("the file has more than {0} lines")]
    TooManyLines(u64),
    #[error("expected {expected} fields, found {found}")]
    FieldCount { expected: usize, found: usize },
    #[error("{field} is {value:?}, which is not {expected}")]
    Value { field: &'static str, value: String, expected: &'static str },
    #[error("the header has no {0} column; run `sacct -aXP -o JobID,User,Submit,Start,End,Timelimit,NCPUS`")]
    MissingColumn(&'static str),
}

impl Fault {
    pub(super) fn value(field: &'static str, value: &str, expected: &'static str) -> Self {
        Self::Value { field, value: value.chars().take(60).collect(), expected }
    }
}
