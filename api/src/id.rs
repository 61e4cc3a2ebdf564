//! Identifiers of jobs and of the attempts to run them.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

/// Identifies a job. Ids are version 7 UUIDs, so they sort by submission.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
#[serde(transparent)]
pub struct JobId(pub Uuid);

impl JobId {
    /// An id that sorts as `number` does, for jobs that come from a trace.
    pub const fn from_number(number: u64) -> Self {
        Self(Uuid::from_u128(number as u128))
    }

    /// The inverse of [`JobId::from_number`].
    pub const fn number(self) -> u64 {
        self.0.as_u128() as u64
    }
}

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The text is not the id of a job or a workflow.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("give the whole id, as in 01a2d614-0016-7273-816f-f64c159b3050")]
pub struct NotAnId;

impl FromStr for JobId {
    type Err = NotAnId;

    fn from_str(text: &str) -> Result<Self, NotAnId> {
        text.parse().map(Self).map_err(|_| NotAnId)
    }
}

/// Identifies a federation to its peers. It is made once, with the meta-broker's store.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(transparent)]
pub struct FederationId(pub Uuid);

/// One offer of a job to one site. A job's attempts are numbered from 1, and only the latest counts.
///
/// Its text form is the tag of the batch job and the name of the attempt's folder. It starts with a letter
/// because Grid Engine refuses names that start with a digit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
pub struct AttemptId {
    pub job: JobId,
    pub number: u32,
}

impl fmt::Display for AttemptId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "gm-{}-{}", self.job.0.simple(), self.number)
    }
}

/// The text is not an attempt's tag.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("not a Gridmoot attempt tag")]
pub struct NotATag;

impl FromStr for AttemptId {
    type Err = NotATag;

    fn from_str(tag: &str) -> Result<Self, NotATag> {
        let (job, number) = tag.strip_prefix("gm-").and_then(|rest| rest.split_once('-')).ok_or(NotATag)?;
        Ok(Self { job: job.parse().map_err(|_| NotATag)?, number: number.parse().map_err(|_| NotATag)? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tag_reads_back_and_other_names_do_not() {
        let attempt = AttemptId { job: JobId::from_number(77), number: 3 };
        assert_eq!(attempt.to_string().parse(), Ok(attempt));
        for name in ["", "gm-", "gm-77-3", "relax.sh", &format!("{attempt}x")] {
            assert_eq!(name.parse::<AttemptId>(), Err(NotATag), "{name}");
        }
    }
}
